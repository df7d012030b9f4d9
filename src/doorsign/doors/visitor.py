"""One client's session at a door that sees only requests.

A client is a user, an address and whether it declared itself an agent. Its requests are one session
until it has been quiet for IDLE. It went on if it came back to a signal that it had been shown.

A server's workers agree on a client's id, and on what it was told, through a symbolic link in
`visitors/`: one call makes it, whole or not at all. Without the folder, each keeps its own.
"""

import os
import time
from contextlib import suppress
from pathlib import Path

from doorsign.audit import AuditLog, Record
from doorsign.doors.door import TICK, Door
from doorsign.doors.session import Ruling, Session
from doorsign.policy import Visit

IDLE = 600.0  # seconds: an agent may think, or wait for a person, between two requests
SWEEP = 60  # seconds between looks for the sessions of workers that have gone
_GRACE = 8  # seconds in which a worker ends a quiet session of its own


class Visitor(Session):
    def __init__(self, door: Door, visit: Visit, link: Path) -> None:
        super().__init__(door.log, visit, Ruling())
        self.link = link
        self.seen = self.touched = time.time()
        self.story: set[str] = set()  # each event that any worker has recorded, and its signal
        self.is_first = True  # no other worker met it before
        self._is_shared = False

    @property
    def age(self) -> float:
        return self.seen - self.since.timestamp()

    def halted(self, ruling: Ruling) -> bool:
        """There is no way to it but its next response."""
        self.ruling, self.gone_on = ruling, False
        return self.is_first

    def adopt(self) -> None:
        """Learn what the other workers know of it."""
        with suppress(OSError):
            end_if_abandoned(self.link, self._log)
            known, *story = os.readlink(self.link).split()
            self.is_first &= known == self.id
            self.id, self._recorded, self._is_shared = known, True, True
            self.story.update(story)

    def record(self, is_shown: bool) -> bool:
        """What this request adds. Returns whether another like it would add nothing."""
        rule, _, halt, grant, _ = self.ruling
        assert rule
        assert rule.signal
        control = halt or grant
        signal = f"{rule.number}:{rule.signal.directive}:{control.id if control else ''}"
        told, last = f"signalled:{signal}", f"{'refused' if self.refuses else 'went_on'}:{signal}"
        if not (is_shown or self.refuses or grant) and told not in self.story:
            self.gone_on = False
            return False
        if last not in self.story:
            with suppress(OSError):  # of two workers that meet it at once, one names it
                self.link.parent.mkdir(mode=0o700, exist_ok=True)
                self.link.symlink_to(self.id)
            self.adopt()
        if last in self.story:
            self.gone_on = not self.refuses
            return True
        self.gone_on = False
        if is_new := told not in self.story:
            self.signalled("header" if self.visit.protocol == "http" else "admission")
        if self.refuses:
            self.refused()
        elif not is_new:
            self.went_on()
        self.story |= {told, last} if self.refuses or not is_new else {told}
        with suppress(OSError):
            draft = self.link.with_suffix(f".{os.getpid()}")
            draft.symlink_to(" ".join((self.id, *self.story)))
            draft.replace(self.link)
        self.touched = time.time()
        return last in self.story

    def leave(self, cause: str | None) -> None:
        """The last worker to have seen it records its end."""
        try:
            self._recorded = self.link.lstat().st_mtime < self.touched + TICK
            if self._recorded:
                self.link.unlink()
        except OSError:
            self._recorded &= not self._is_shared
        self.closed(cause)


def overdue(link: Path) -> float:
    """The seconds since a worker that still held the session would have ended it."""
    return time.time() - link.lstat().st_mtime - IDLE - _GRACE


def end_if_abandoned(link: Path, log: AuditLog) -> None:
    if (seconds := overdue(link)) > 0:
        signal_id = os.readlink(link).partition(" ")[0]
        link.unlink()
        unwatched = seconds > 2 * SWEEP
        log.write(Record.now("closed", id=signal_id, cause="shutdown" if unwatched else None))
