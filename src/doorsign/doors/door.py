"""What all doors share: ask the policy, give the signal an id, and record what follows."""

import secrets
import time
from pathlib import Path

from doorsign import policy
from doorsign.audit import AuditLog, Event, Record
from doorsign.doors.reloading import Reloading
from doorsign.policy import Policy, Rule, Visit
from doorsign.policy.rules import ID_LENGTH, REFUSAL

TICK = 0.25  # seconds between looks at the policy file


def new_id() -> str:
    return secrets.token_hex(ID_LENGTH // 2)


class Door:
    def __init__(self, policy_file: Path, state_dir: Path, fallback: Policy | None = None) -> None:
        self.policy = Reloading(lambda: policy.load(policy_file), policy_file, fallback=fallback)
        self.log = AuditLog(state_dir)

    def tick(self) -> bool:
        """To be called every TICK. Returns whether the policy changed."""
        self.log.catch_up()
        return self.policy.refresh()

    def meet(self, visit: Visit, connection: str | None = None) -> "Session | None":
        """The session of a client that is to be shown a signal. Nothing is recorded yet."""
        rule = self.policy.value.match(visit)
        return Session(self.log, visit, rule, connection) if rule and rule.signal else None

    def turn_away(self, visit: Visit, cause: str) -> None:
        """Record a refusal that is the door's own, and no rule's."""
        self.log.write(_record("refused", visit, id=new_id(), cause=cause))


class Session:
    """One signal, shown to one client."""

    def __init__(self, log: AuditLog, visit: Visit, rule: Rule, connection: str | None) -> None:
        self.id = new_id()
        self.visit, self.rule = visit, rule
        self._log, self._connection = log, connection
        self._started = time.monotonic()

    @property
    def refuses(self) -> bool:
        return self.rule.refuses(self.visit)

    @property
    def sentinel(self) -> str:
        return self.rule.sentinel(self.id)

    @property
    def notice(self) -> str:
        return f"{self.rule.notice}\n{REFUSAL}" if self.refuses else self.rule.notice

    @property
    def text(self) -> str:
        return f"{self.sentinel}\n{self.notice}\n"

    def signalled(self, via: str) -> None:
        self._record("signalled", via=via)

    def went_on(self) -> None:
        self._record("went_on")

    def refused(self) -> None:
        self._record("refused", cause="agent")

    def closed(self, cause: str | None = None) -> None:
        self._record("closed", cause=cause, seconds=round(time.monotonic() - self._started, 3))

    def _record(self, event: Event, **fields: object) -> None:
        signal = self.rule.signal
        assert signal
        fields |= {"directive": signal.directive, "reason": signal.params.get("reason")}
        fields |= {"id": self.id, "rule": self.rule.number, "connection": self._connection}
        self._log.write(_record(event, self.visit, **fields))


def _record(event: Event, visit: Visit, **fields: object) -> Record:
    return Record.now(
        event,
        protocol=visit.protocol,
        user=visit.user,
        client=str(visit.address) if visit.address else None,
        database=visit.database,
        application=visit.application,
        agent=visit.agent,
        **fields,
    )
