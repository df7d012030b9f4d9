"""Records of the proxy's own refusals. Anyone who can connect can cause one, so they are capped."""

import time
from collections import Counter

from doorsign.audit import AuditLog, Record
from doorsign.doors.session import new_id, record
from doorsign.policy import Visit

MAX_RECORDS = 20  # for each cause, so that a flood of one kind hides no other
PERIOD = 60  # seconds


class Refusals:
    def __init__(self, log: AuditLog) -> None:
        self._log = log
        self._counts: Counter[str] = Counter()
        self._since = time.monotonic()

    def add(self, visit: Visit, cause: str) -> None:
        self._counts[cause] += 1
        if self._counts[cause] <= MAX_RECORDS:
            self._log.write(record("refused", visit, id=new_id(), cause=cause))

    def tick(self) -> None:
        if time.monotonic() >= self._since + PERIOD:
            self.settle()

    def settle(self) -> None:
        """Say how many went unrecorded, and start a new period."""
        for cause, count in self._counts.items():
            if (over := count - MAX_RECORDS) > 0:
                self._log.write(Record.now("lost", protocol="postgres", cause=cause, count=over))
        self._counts.clear()
        self._since = time.monotonic()
