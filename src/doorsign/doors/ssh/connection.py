"""Which signal each session of an SSH connection gets, and what is recorded of it.

The first session takes over the id of the banner's record, unless its signal is another. So a plain
`ssh HOST COMMAND` is one story in the log.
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
        self._ran = False

    def open(self, door: Door, agent: bool) -> Session | None:
        """The signal for a new session. Once it has been sent, call `opened`."""
        session = door.meet(replace(self._visit, agent=agent, time=datetime.now(UTC)), self._id)
        banner = None if self._ran else self._banner
        if session and banner and session.rule.signal == banner.rule.signal:
            session.id = banner.id
        return session

    def opened(self, session: Session | None) -> None:
        if session and self._banner and session.id == self._banner.id:
            self._banner = None
        elif session:
            session.signalled("stderr")
        if session and session.refuses:
            session.refused()
            return
        for each in filter(None, (None if self._ran else self._banner, session)):
            each.went_on()
        self._ran = True

    def close(self, cause: str | None = None) -> None:
        if self._banner:
            self._banner.closed(cause)
