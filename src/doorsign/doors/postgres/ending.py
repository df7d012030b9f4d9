"""End the server's side of terminated sessions, in an order that lets as little finish as it can.

Ending a session frees its locks, and a statement that was waiting for them would then run to its
commit. So running queries are cancelled first, the youngest transaction first. Sessions that
look idle are cancelled next, as a pipeline may be running. Those in a transaction hold locks: they
go last.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from doorsign.doors.postgres.activity import State
from doorsign.errors import DoorsignError

AT_ONCE = 24  # cancel requests. The server forks for each, and each takes a spare descriptor.
HEAD_START = 0.6  # seconds, for other workers' cancels, and for sessions that were in mid-row

logger = logging.getLogger(__name__)


class Backend(NamedTuple):
    state: State
    began: float  # when its transaction did
    key: bytes
    reset: Callable[[], None]  # its connection


class Ender:
    def __init__(self, cancel: Callable[[bytes], Awaitable[None]]) -> None:
        self._cancel = cancel
        self._turns = asyncio.Semaphore(AT_ONCE)
        self._waiting: list[Backend] = []
        self.unfinished = 0

    def add(self, backend: Backend) -> bool:
        """Returns whether `run` has to be started."""
        self._waiting.append(backend)
        self.unfinished += 1
        return self.unfinished == 1

    async def run(self) -> None:
        clock = asyncio.get_running_loop().time
        idle_from = clock() + HEAD_START
        while self._waiting:
            state = min(backend.state for backend in self._waiting)
            if state is not State.BUSY and clock() < idle_from:
                await asyncio.sleep(0.02)
                continue
            wave = sorted((b for b in self._waiting if b.state is state), key=lambda b: -b.began)
            self._waiting = [backend for backend in self._waiting if backend.state is not state]
            await asyncio.gather(*map(self._end, wave))
            self.unfinished -= len(wave)

    async def _end(self, backend: Backend) -> None:
        """After a reset, the server can't report the cancelled query, and so it exits. Otherwise it
        would go on to whatever the client had sent behind that query."""
        async with self._turns:
            backend.reset()
            try:
                if backend.key:
                    await self._cancel(backend.key)
            except (DoorsignError, OSError) as error:
                logger.error("a terminated session's query may still be running: %s", error)
