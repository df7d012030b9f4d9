"""Which signal each session of an SSH connection gets, and what is recorded of it.

A client sends its command before it can see the session's own signal. So a session counts as
having gone on only if a signal came earlier: in the banner, or with a previous session.
"""

from dataclasses import replace
from datetime import UTC, datetime

from doorsign.doors.door import Door, Session, new_id
from doorsign.policy import Rule, Visit


class Connection:
    def __init__(self, door: Door, visit: Visit, banner: Rule | None) -> None:
        """A client has logged in, after seeing the banner of that rule."""
        self._visit, self._id = visit, new_id()
        self._banner = None  # the banner's record, until a session takes over its id
        if banner and banner.signal:
            self._banner = Session(door.log, visit, banner, self._id)
            self._banner.signalled("banner")
        self._warned = self._banner is not None

    def open(self, door: Door, agent: bool) -> Session | None:
        """The signal for a new session. Once it has been sent, call `shown`."""
        session = door.meet(replace(self._visit, agent=agent, time=datetime.now(UTC)), self._id)
        if session and self._banner and session.rule.signal == self._banner.rule.signal:
            session.id = self._banner.id
        return session

    def shown(self, session: Session) -> None:
        if self._banner and session.id == self._banner.id:
            self._banner = None
        else:
            session.signalled("stderr")
        if session.refuses:
            session.refused()
        elif self._warned:
            session.went_on()
        self._warned = True

    def close(self, cause: str | None = None) -> None:
        if self._banner:
            self._banner.closed(cause)
