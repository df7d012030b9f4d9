"""Copies of the records, for a collector. One that is slow or gone never holds a door up."""

import os
import queue
import syslog
import threading
from collections.abc import Collection
from contextlib import suppress

MAX_WAITING = 10_000


class Copies:
    def __init__(self, places: Collection[str]) -> None:
        self._places = places
        self._pid: int | None = None  # a thread doesn't outlive a fork

    def send(self, line: bytes) -> bool:
        """False if it was dropped."""
        if self._pid != os.getpid():
            self._pid, self._waiting = os.getpid(), queue.Queue[bytes | None](MAX_WAITING)
            self._thread = threading.Thread(target=self._carry, daemon=True)
            self._thread.start()
        try:
            self._waiting.put_nowait(line)
        except queue.Full:
            return False
        return True

    def close(self) -> None:
        if self._pid == os.getpid():
            with suppress(queue.Full):
                self._waiting.put_nowait(None)
            self._thread.join(timeout=1)
            self._pid = None

    def _carry(self) -> None:
        syslog.openlog("doorsign-audit", syslog.LOG_PID, syslog.LOG_AUTHPRIV)
        while line := self._waiting.get():
            if "syslog" in self._places:
                syslog.syslog(syslog.LOG_INFO, line.decode().rstrip())
            if "stdout" in self._places:
                with suppress(OSError):
                    os.write(1, line)  # one write, so that workers' lines don't mix
