"""Which signal each session of an SSH connection gets, and what is recorded of it.

The first session takes over the id of the banner's record, so a plain `ssh HOST COMMAND` is one
story in the log. Until a session opens, the connection stands in for it on the roster: a halt must
also find a tunnel, or a user whose own rc file hides their sessions.
"""

from dataclasses import replace
from datetime import UTC, datetime

from doorsign.doors.door import Door
from doorsign.doors.session import Ruling, Session, new_id
from doorsign.policy import Rule, Visit


class Connection:
    def __init__(self, door: Door, visit: Visit, banner: Rule | None) -> None:
        """A client has logged in, after seeing the banner of that rule."""
        self._visit, self._id = visit, new_id()
        shown = self._shown = banner if banner and banner.signal else None
        exempt = door.ruling(visit).exempt
        self.login = Session(door.log, visit, Ruling(shown, exempt), self._id)
        self.login.signalled("banner")
        self._ids = self.login.kin = {self.login.id}
        self._ran = self._merged = False

    def open(self, door: Door, agent: bool, server: tuple[str, int] | None) -> Session:
        """A new session. Once its signal has been sent, call `opened`."""
        visit = replace(self._visit, agent=agent, server=server, time=datetime.now(UTC))
        session = door.meet(visit, self._id, self._ids)
        if self._shown and session.ruling.rule and not self.has_had_a_session:
            session.id = self.login.id
        session.kin = self._ids
        return session

    def opened(self, session: Session) -> None:
        merges, rule = session.id == self.login.id, session.ruling.rule
        if merges and rule and self._shown and rule.signal == self._shown.signal:
            session.continues(self.login)
        else:
            session.signalled("stderr")
        self._merged |= merges
        self._ids.add(session.id)
        if self.login.roster:
            self.login.roster.leave(self.login)
        if session.refuses:
            session.refused()
            return
        if not (self._ran or self._merged):
            self.login.went_on()
        session.went_on()
        self._ran = True

    @property
    def has_had_a_session(self) -> bool:
        return len(self._ids) > 1 or self._merged

    def close(self, cause: str | None = None) -> None:
        if not self._merged:
            self.login.closed(cause)
