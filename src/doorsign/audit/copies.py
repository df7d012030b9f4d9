"""Copies of the records, for a collector. One that is slow or gone never holds a door up."""

import os
import queue
import syslog
import threading
from collections.abc import Callable, Collection
from contextlib import suppress

from doorsign.errors import DoorsignError

MAX_WAITING = 10_000


class Copies:
    def __init__(self, places: Collection[str], on_loss: Callable[[], None]) -> None:
        self._places, self._on_loss = {places} if isinstance(places, str) else {*places}, on_loss
        if not self._places <= {"stdout", "syslog"}:
            raise DoorsignError(f'audit_to takes "stdout" and "syslog", and not {places!r}')
        self._pid: int | None = None  # a thread doesn't outlive a fork

    def send(self, line: bytes) -> None:
        if self._pid != os.getpid():
            self._pid, self._waiting = os.getpid(), queue.Queue[bytes | None](MAX_WAITING)
            self._thread = threading.Thread(target=self._carry, daemon=True)
            self._thread.start()
        try:
            self._waiting.put_nowait(line)
        except queue.Full:
            self._on_loss()

    def close(self) -> None:
        if self._pid == os.getpid():
            with suppress(queue.Full):
                self._waiting.put_nowait(None)
            self._thread.join(timeout=1)
            self._pid = None

    def _carry(self) -> None:
        if "syslog" in self._places:  # the name is the whole process's
            syslog.openlog("doorsign-audit", syslog.LOG_PID, syslog.LOG_AUTHPRIV)
        while line := self._waiting.get():
            if "syslog" in self._places:
                syslog.syslog(syslog.LOG_INFO, line.decode().rstrip())
            if "stdout" in self._places:
                try:
                    os.write(1, line)  # one write, so that workers' lines don't mix
                except OSError:
                    self._on_loss()
