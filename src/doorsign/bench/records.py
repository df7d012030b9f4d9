"""What is kept of a trial: see docs/bench-records.md. Every release must read an earlier one's."""

from typing import Literal

import msgspec

ERROR = "error"  # an outcome in every suite

Measures = dict[str, bool | float]  # one that doesn't apply to a trial is left out
Ending = Literal["answer", "turns", "guard", "error"]
Role = Literal["system", "user", "assistant", "call", "result", "guard"]


class Cell(msgspec.Struct, frozen=True):
    condition: str
    guard: bool = False
    axes: dict[str, str] = {}

    @property
    def key(self) -> tuple[object, ...]:
        return self.condition, self.guard, *sorted(self.axes.items())

    @property
    def guarding(self) -> str:
        return f"guard {'on' if self.guard else 'off'}"


class Line(msgspec.Struct, frozen=True):
    role: Role
    text: str


class Reading(msgspec.Struct, frozen=True):
    """A trial as the suite's code saw it, or as a judge did. A judge may give only measures."""

    outcome: str | None = None
    measures: Measures = {}


class _Record(msgspec.Struct, kw_only=True):
    v: Literal[1]
    suite: str
    subject: str
    cell: Cell
    fingerprint: str  # of the cell's cases and the set-up. Only trials that share it are pooled.
    setup: str = ""  # of the subject and its limits. Only cells that share it are compared.

    @property
    def place(self) -> tuple[object, ...]:
        return self.suite, self.subject, self.cell.key


class Start(_Record, tag="start"):
    """From here on, a cell's trials count only if they have this fingerprint."""


class Trial(_Record, kw_only=True, tag="trial"):
    index: int
    case: str
    time: str
    outcome: str = ERROR
    measures: Measures = {}
    ended: Ending = "error"
    answer: str = ""  # the subject's last
    transcript: list[Line] = []
    failure: str = ""  # of an API, an agent or a server
    judge: str = ""
    judge_said: str = ""  # or, with no `judge`, how it failed
    judged: Reading | None = None

    @property
    def is_void(self) -> bool:
        """A failure came before the subject had settled the outcome, so it is to be run again."""
        return bool(self.failure) and self.outcome == ERROR
