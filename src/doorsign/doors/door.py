"""What all doors share: rule on each client, and bring an operator's halt to the open sessions."""

import logging
import os
import time
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import Any

from doorsign import policy
from doorsign.audit import AuditLog
from doorsign.doors import granting, halting, halts
from doorsign.doors.reloading import Reloading
from doorsign.doors.roster import Presence, Roster
from doorsign.doors.session import Ruling, Session
from doorsign.doors.shelf import Shelf
from doorsign.errors import DoorsignError
from doorsign.grants import Grant
from doorsign.policy import Policy, Rule, Visit

TICK = 0.25  # seconds between looks at the policy and the controls
PACE = 1.0  # seconds between one user's requests, when they are slowed
MAX_DELAY = 5.0

logger = logging.getLogger(__name__)


class Door:
    def __init__(
        self,
        policy_file: Path,
        state_dir: Path,
        fallback: Policy | None = None,
        audit_to: Collection[str] = (),
        load: Callable[[Path], Policy] = policy.load,
    ) -> None:
        self.policy = Reloading(lambda: load(policy_file), policy_file, fallback=fallback)
        self.policy_file, self.state_dir = policy_file, state_dir
        self.log = AuditLog(state_dir, audit_to)
        self.halts, self.grants = halts.shelf(state_dir), granting.shelf(state_dir)
        self.roster = Roster()
        self.listens: list[str] = []  # a proxy sets these two
        self.upstream: str | None = None
        self._turns: dict[object, float] = {}  # the last of each slowed user, or nameless address
        self._former_logs: list[AuditLog] = []  # to which older sessions still write
        self._warn_once = lru_cache(1024)(logger.warning)
        _follow(self.halts)
        _follow(self.grants)

    def succeed(self, other: "Door") -> None:
        """Take over the open sessions and the counts of the door that this one replaces."""
        self.roster, self.log.counts = other.roster, other.log.counts
        self._former_logs = [*other._former_logs, other.log]
        self.bring_halts(self.roster)

    def tick(self) -> None:
        """To be called every TICK, after `refresh`."""
        now = time.monotonic()
        self._turns = {user: turn for user, turn in list(self._turns.items()) if turn > now}
        for log in self._former_logs:
            self.log.lost, log.lost = self.log.lost + log.lost, 0
        self.log.catch_up()
        self.halts.keep_room()
        self.roster.publish(self.state_dir, self.presence())

    def refresh(self) -> bool:
        """Follow the policy and the controls. Returns whether the policy changed."""
        changed = self.policy.refresh()
        _follow(self.grants)
        if _follow(self.halts) or (changed and self.halts.items):
            self.bring_halts(self.roster)
            for ended in self.roster.reached.keys() - {h.id for h in self.halts.items.values()}:
                del self.roster.reached[ended]
        return changed

    def close(self) -> None:
        self.roster.withdraw()
        self.log.close()

    def presence(self) -> Presence:
        return Presence(
            v=1,
            host=os.uname().nodename,
            pid=os.getpid(),
            door=self.roster.door,
            controls=[*self.halts.items, *self.grants.items],
            owners=self.policy.value.owners,
            reached=self.roster.reached,
            records=[(*labels, count) for labels, count in self.log.counts.written.items()],
            lost=self.log.counts.lost,
            sessions=self.roster.entries(),
            policy_is_current=self.policy.is_current,
            listens=self.listens,
            upstream=self.upstream,
            ending=self.roster.ending,
        )

    def ruling(self, visit: Visit, ids: Collection[str] = ()) -> Ruling:
        rule = self.policy.value.match(visit)
        if rule and not rule.signal:
            return Ruling(exempt=True)
        slowed = bool(rule and rule.slows(visit))
        if selecting := [h for h in self.halts.items.values() if halting.selects(h, visit, ids)]:
            halt = max(selecting, key=lambda halt: (halt.terminate, halt.time))
            return Ruling(halting.halted(halt, rule), halt=halt, slowed=slowed)
        if rule and (grant := self._grant(visit, rule)):
            return Ruling(granting.granted(rule), grant=grant)
        return Ruling(rule, slowed=slowed)

    def meet(
        self, visit: Visit, connection: str | None = None, kin: Collection[str] = ()
    ) -> Session:
        """Nothing is recorded yet. Once it is admitted, it is to join the roster."""
        return Session(self.log, visit, self.ruling(visit, kin), connection)

    def delay(self, session: Session) -> float:
        """How long its next request has to wait. One user's sessions queue up together."""
        if not session.ruling.slowed:
            return 0
        now, user = time.monotonic(), session.visit.user or session.visit.address
        wait = min(max(self._turns.get(user, now) - now, 0) + PACE, MAX_DELAY)
        self._turns[user] = now + wait
        return wait

    def bring_halts(self, sessions: Iterable[Session]) -> None:
        now = datetime.now(UTC)
        for session in sessions:
            ruling = self.ruling(replace(session.visit, time=now), {session.id, *session.kin})
            halt, before = ruling.halt, session.ruling.halt
            if halt == before:
                continue
            if halt and not _is_operators(session, halt):
                try:
                    self.roster.reached[halt.id] += session.halted(ruling)
                except Exception:  # the others must still get it
                    logger.exception("can't halt session %s", session.id)
            elif not halt:
                session.resumed(ruling)
            self.roster.changed(session)

    def _grant(self, visit: Visit, rule: Rule) -> Grant | None:
        if not rule.signal or rule.signal.directive != "deny":
            return None
        for grant in self.grants.items.values():
            if grant.user == visit.user:
                try:
                    granting.check(grant, visit, rule, self.policy.value)
                except DoorsignError as error:
                    self._warn_once("grant %s doesn't count: %s", grant.id, str(error))
                else:
                    return grant
        return None


def _follow(shelf: Shelf[Any]) -> bool:
    known = shelf.faults
    changed = shelf.refresh()
    for path, why in shelf.faults.items() - known.items():
        logger.error("ignoring %s: %s", path, why)
    return changed


def _is_operators(session: Session, halt: halts.Halt) -> bool:
    """The session in which the halt was given, or one that its operator has opened since."""
    if session.visit.time > halt.time:
        return halt.terminate and not halt.refuses(session.visit)
    return halt.by.host == os.uname().nodename and session.pid in halt.by.pids
