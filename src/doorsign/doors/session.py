"""One client at a door: the signal that it gets, and what is recorded of it."""

import secrets
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from doorsign.audit import AuditLog, Event, Record
from doorsign.doors.halts import Halt
from doorsign.grants import Grant
from doorsign.policy import Rule, Visit
from doorsign.policy.rules import ID_LENGTH, REFUSAL

if TYPE_CHECKING:
    from doorsign.doors.roster import Roster

ENDED = "The operator is ending this client's sessions."


def new_id() -> str:
    return secrets.token_hex(ID_LENGTH // 2)


class Ruling(NamedTuple):
    """What the policy says of a client, once halts and grants have had their say."""

    rule: Rule | None = None  # None where there is no signal
    exempt: bool = False
    halt: Halt | None = None
    grant: Grant | None = None
    slowed: bool = False


class Session:
    """Nothing is recorded of one that never gets a signal."""

    def __init__(
        self, log: AuditLog, visit: Visit, ruling: Ruling, connection: str | None = None
    ) -> None:
        self.id = new_id()
        self.visit, self.ruling = visit, ruling
        self.since = visit.time  # a visitor's visit moves on, to its latest request
        self.kin: set[str] = set()  # the ids of its SSH connection's sessions
        self.pid: int | None = None  # of the process that it runs in, on this machine
        self.gone_on = False  # since its last signal
        self.roster: Roster | None = None
        # Carries a halt to the client, and names the channel. None if there is no channel to it.
        self.deliver: Callable[[], str | None] = lambda: None
        self._log, self._connection = log, connection
        self._started = time.monotonic()
        self._recorded = self._ever_went_on = False
        self._interrupted = self._terminated = False  # by a halt, once it was open

    @property
    def age(self) -> float:
        return time.monotonic() - self._started

    @property
    def refuses(self) -> bool:
        rule, halt = self.ruling.rule, self.ruling.halt
        return bool(halt and halt.refuses(self.visit)) or bool(rule and rule.refuses(self.visit))

    @property
    def sentinel(self) -> str:
        return self.ruling.rule.sentinel(self.id) if self.ruling.rule else ""

    @property
    def notice(self) -> str:
        rule, halt = self.ruling.rule, self.ruling.halt
        assert rule
        if halt and (self._terminated or halt.refuses(self.visit)):
            return f"{rule.notice}\n{ENDED}"
        is_turned_away = self.refuses and not self._interrupted
        return f"{rule.notice}\n{REFUSAL}" if is_turned_away else rule.notice

    @property
    def text(self) -> str:
        return f"{self.sentinel}\n{self.notice}\n" if self.ruling.rule else ""

    def signalled(self, via: str | None) -> None:
        self._record("signalled", via=via)
        if grant := self.ruling.grant:
            self._record("granted", why=grant.why)

    def continues(self, earlier: "Session") -> None:
        """In place of `signalled`, where the same signal has been recorded under its id."""
        self._recorded = earlier._recorded

    def went_on(self) -> None:
        if not self.gone_on:
            self.gone_on = self._ever_went_on = True
            self._record("went_on")

    def refused(self) -> None:
        halt = self.ruling.halt
        self._record("refused", cause="halt" if halt and halt.refuses(self.visit) else "agent")

    def halted(self, ruling: Ruling) -> bool:
        """While it is open. Returns whether the halt reached it."""
        assert ruling.halt
        self.ruling, self.gone_on = ruling, False
        self._interrupted, self._terminated = True, ruling.halt.terminate
        if reached := bool((via := self.deliver()) or self._terminated):
            self.signalled(via)
        return reached

    def resumed(self, ruling: Ruling) -> None:
        self.ruling, self.gone_on = ruling, self._ever_went_on

    def closed(self, cause: str | None = None) -> None:
        if self.roster:
            self.roster.leave(self)
        if self._recorded:
            self._record(
                "closed", cause="halt" if self._terminated else cause, seconds=round(self.age, 3)
            )

    def _record(self, event: Event, **fields: object) -> None:
        rule, _, halt, grant, _ = self.ruling
        if rule and rule.signal:
            fields |= {"directive": rule.signal.directive, "rule": rule.number or None}
            fields |= {"reason": rule.signal.params.get("reason")}
        elif event != "closed":
            return
        if halt:
            fields |= {"halt": halt.id, "by": halt.by.name}
        elif grant:
            fields |= {"grant": grant.id, "by": grant.owner}
        self._log.write(
            record(event, self.visit, id=self.id, connection=self._connection, **fields)
        )
        self._recorded = True
        if self.roster:
            self.roster.changed(self)


def record(event: Event, visit: Visit, **fields: object) -> Record:
    return Record.now(
        event,
        protocol=visit.protocol,
        user=visit.alias or visit.user,
        client=str(visit.address) if visit.address else None,
        database=visit.database,
        application=visit.application,
        agent=visit.agent,
        **fields,
    )
