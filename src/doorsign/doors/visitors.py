"""Sessions, for doors that see only requests: one process's open ones, and their upkeep."""

import atexit
import hashlib
import logging
import math
import os
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from doorsign.doors.door import TICK, Door
from doorsign.doors.session import Ruling, Session
from doorsign.doors.visitor import IDLE, SWEEP, Visitor, end_if_abandoned, overdue
from doorsign.policy import Visit

MAX_SESSIONS = 10_000  # in one process. Further clients get the signal, and count as lost records
_MAX_KEPT = 8192  # bytes of a request's path and groups that its session may hold on to
_ROUND = 8  # ticks between looks for quiet clients

logger = logging.getLogger(__name__)


class Answer(NamedTuple):
    ruling: Ruling
    id: str | None = None
    sentinel: str = ""  # empty where there is no signal
    refusal: str = ""  # the whole text, if the request is to be turned away
    delay: float = 0  # seconds
    is_settled: bool = True  # the same request again would get this answer, and leave no record


class Visitors:
    """Safe to share between threads. A thread of its own keeps the door up to date."""

    def __init__(
        self,
        door: Door,
        on_tick: Callable[[], None] = lambda: None,
        on_stop: Callable[[], None] = lambda: None,
    ) -> None:
        """`on_stop` is also called in the child of a fork, which has no thread."""
        self.door, self._on_tick, self._on_stop = door, on_tick, on_stop
        self._folder = door.state_dir / "visitors"
        self._reset()

    def _reset(self) -> None:
        self._open: dict[tuple[object, ...], Visitor] = {}
        self._unkept = 0  # requests of clients past MAX_SESSIONS, since the last sweep
        self._lock = threading.Lock()
        self._stopping: threading.Event | None = None
        self.door.roster.forget()
        self._on_stop()

    def start(self) -> None:
        """Not before the server has forked its workers. `meet` calls it too."""
        with self._lock:
            if self._stopping is None:
                self._stopping = threading.Event()
                self._refresh()
                threading.Thread(target=self._keep, args=[self._stopping], daemon=True).start()
                _started.add(self)

    def stop(self) -> None:
        """Its sessions go on, for the other workers or the next."""
        with self._lock:
            if self._stopping:
                self._stopping.set()
                self._stopping = None
                self._end_quiet(0)
                self._count_unkept()
                self.door.close()
                _started.discard(self)
                self._on_stop()

    def close(self) -> None:
        """Its sessions end with it, which is not to withdraw."""
        with self._lock:
            self._end_quiet(math.inf, "shutdown")
        self.stop()

    def meet(self, visit: Visit, is_shown: bool = True) -> Answer:
        """Rule on one request, and record what is new.

        Unless `is_shown`, its client drops a signal that comes with no refusal. That is then not
        recorded as given, though the use of a grant always is.
        """
        self.start()
        client = _client(visit)
        with self._lock:
            visitor = self._open.get(client) or self._newcomer(visit)
            ruling = self.door.ruling(visit, [visitor.id])
            if not ruling.rule:
                return Answer(ruling)
            visitor.visit, visitor.ruling, visitor.seen = _kept(visit), ruling, time.time()
            if client in self._open or len(self._open) < MAX_SESSIONS:
                if not visitor.roster:
                    self._open[client] = visitor
                    self.door.roster.join(visitor)
                is_settled = visitor.record(is_shown) and not ruling.slowed
                self.door.roster.changed(visitor)
            else:
                self._unkept += 1
                is_settled = not ruling.slowed
            sentinel, refusal = visitor.sentinel, _refusal(visitor, visitor.sentinel)
            delay = 0 if refusal else self.door.delay(visitor)
            return Answer(ruling, visitor.id, sentinel, refusal, delay, is_settled)

    def foretell(self, visit: Visit) -> Answer:
        """What `meet` would say, with no id and no delay. It opens no session, and changes none."""
        self.start()
        with self._lock:
            visitor = self._open.get(_client(visit)) or self._newcomer(visit)
            session = self.door.meet(visit, kin=[visitor.id])
        sentinel = session.ruling.rule.sentinel() if session.ruling.rule else ""
        return Answer(session.ruling, None, sentinel, _refusal(session, sentinel))

    def _newcomer(self, visit: Visit) -> Visitor:
        """To this process. Another may know it."""
        digest = hashlib.sha256(ascii((self.door.policy_file, _client(visit))).encode())
        visitor = Visitor(self.door, visit, self._folder / digest.hexdigest()[:32])
        visitor.adopt()
        return visitor

    def _keep(self, stopping: threading.Event) -> None:
        ticks = 0
        while True:
            try:
                if not ticks % int(SWEEP / TICK):
                    self._sweep()
                with self._lock:
                    if stopping.is_set():
                        return
                    self._refresh()
                    if not ticks % _ROUND:
                        self._end_quiet(time.time() - IDLE)
                    self.door.tick()
            except Exception:  # the next tick may do better
                logger.exception("can't follow the policy and the controls")
            ticks += 1
            stopping.wait(TICK)

    def _refresh(self) -> None:
        self.door.refresh()
        self._on_tick()

    def _end_quiet(self, since: float, cause: str | None = None) -> None:
        for client, visitor in list(self._open.items()):
            if visitor.seen < since:
                del self._open[client]
                visitor.leave(cause)
            elif visitor.seen > visitor.touched:
                visitor.touched = time.time()
                with suppress(OSError):
                    os.utime(visitor.link, follow_symlinks=False)

    def _sweep(self) -> None:
        """It looks at every worker's sessions, so it holds the lock only to record."""
        for link in self._folder.glob("*"):
            with suppress(OSError):
                if overdue(link) > 0:
                    with self._lock:
                        end_if_abandoned(link, self.door.log)
        with self._lock:
            self._count_unkept()

    def _count_unkept(self) -> None:
        """Seldom, so that a flood of clients is no flood of lines."""
        if self._unkept:
            logger.warning("clients past the limit of %d sessions leave no records", MAX_SESSIONS)
        for _ in range(self._unkept):
            self.door.log.lose()
        self._unkept = 0


_started: set[Visitors] = set()


def _each_started(act: Callable[[Visitors], None]) -> None:
    while _started:
        act(_started.pop())


atexit.register(_each_started, Visitors.stop)
os.register_at_fork(after_in_child=lambda: _each_started(Visitors._reset))


def _kept(visit: Visit) -> Visit:
    size = sum(map(sys.getsizeof, (visit.path, *visit.groups)))
    return visit if size <= _MAX_KEPT else replace(visit, path=None, groups=())


def _client(visit: Visit) -> tuple[object, ...]:
    return visit.protocol, visit.user, visit.address, visit.agent


def _refusal(session: Session, sentinel: str) -> str:
    return f"{sentinel}\n{session.notice}\n" if session.refuses else ""
