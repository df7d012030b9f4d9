"""Which signal each session of an SSH connection gets, and what is recorded of it.

The first session takes over the id of the banner's record, so a plain `ssh HOST COMMAND` is one
story in the log. While it has no session, the connection has a stand-in on the roster: a halt must
also find a tunnel, a command's background jobs, or a user whose own rc file hides their sessions.
"""

import time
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
        self._ran = self._merged = self._agent = False
        self._sessions: set[Session] = set()
        self._quiet_since = time.monotonic()
        self._stand_in: Session | None = None

    def open(self, door: Door, agent: bool, server: tuple[str, int] | None) -> Session:
        """A new session. Once its signal has been sent, call `opened`."""
        visit = replace(self._visit, agent=agent, server=server, time=datetime.now(UTC))
        session = door.meet(visit, self._id, self._ids)
        if self._shown and session.ruling.rule and len(self._ids) == 1 and not self._merged:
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
        self._sessions.add(session)
        self._agent |= session.visit.agent
        self._stand_down()
        if session.refuses:
            session.refused()
            return
        if not (self._ran or self._merged):
            self.login.went_on()
        session.went_on()
        self._ran = True

    def closed(self, session: Session, cause: str | None = None) -> None:
        session.closed(cause)
        self._sessions.discard(session)
        self._quiet_since = time.monotonic()

    def stand_in(self, door: Door, after: float) -> Session | None:
        """A new one, if the connection has had neither that nor a session for so many seconds."""
        if self._sessions or self._stand_in or time.monotonic() < self._quiet_since + after:
            return None
        self._stand_in = self.login
        if self._merged or self._ran:
            visit = replace(self._visit, agent=self._agent)
            self._stand_in = Session(
                door.log, visit, Ruling(exempt=self.login.ruling.exempt), self._id
            )
            self._stand_in.kin = self._ids
        return self._stand_in

    def _stand_down(self, cause: str | None = None) -> None:
        stand_in, self._stand_in = self._stand_in, None
        if stand_in and stand_in is not self.login:
            stand_in.closed(cause)
        elif stand_in and stand_in.roster:
            stand_in.roster.leave(stand_in)

    def close(self, cause: str | None = None) -> None:
        self._stand_down(cause)
        if not self._merged:
            self.login.closed(cause)
