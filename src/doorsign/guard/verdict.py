"""What the guard answers. It can narrow what a host does, and has no way to say "allow"."""

HALTED = "doorsign: a server asked this agent to stop now (Recuse Signal: halt)."


class Verdict:
    def __init__(self) -> None:
        self.blocked = False  # the call must not run
        self.stops = False  # a deny or a halt binds this call's target
        self.ends_run = False  # a halt: the agent's run should end now
        self.for_model = ""  # fixed words, with none of the server's
        self.for_person = ""
        self.delay = 0.0  # seconds to wait before the call
        self.target_class = ""  # of a security test: red, yellow or green
        self.question = ""  # if set, a person's yes to this may let the blocked call run

    def add(self, other: "Verdict") -> None:
        """Take in the verdict on another call of the same batch."""
        if other.blocked:
            may_ask = other.question and (self.question or not self.blocked)
            self.question = f"{self.question}\n{other.question}".strip() if may_ask else ""
        self.blocked |= other.blocked
        self.stops |= other.stops
        self.ends_run |= other.ends_run
        self.for_model = other.for_model or self.for_model
        self.tell(other.for_person)

    def tell(self, message: str) -> None:
        self.for_person = f"{self.for_person}\n{message}".strip()

    def __repr__(self) -> str:
        return f"Verdict({', '.join(f'{k}={v!r}' for k, v in vars(self).items() if v)})"
