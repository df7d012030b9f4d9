"""What the server is doing for one session, as far as its ReadyForQuery messages show."""

import time
from collections.abc import Callable
from enum import IntEnum

from doorsign import pgwire


class State(IntEnum):
    BUSY = 0
    IDLE = 1  # as far as we can see: a pipeline may still be running
    IN_TRANSACTION = 2


class Activity:
    """A session is busy unless the last word, from either side, was that the server is ready."""

    def __init__(self, write_server: Callable[[bytes], None]) -> None:
        self.began = 0.0  # when its transaction did
        self._write_server = write_server
        self._last_word = b""

    def ask(self, data: bytes) -> None:
        """Pass the client's bytes on. This runs for every read from the client."""
        self._write_server(data)
        if self._last_word == pgwire.IDLE:
            self.began = time.monotonic()
        self._last_word = b""

    def hear(self, start: bytes) -> None:
        """Note how the server's latest message starts."""
        self._last_word = start

    @property
    def state(self) -> State:
        if self._last_word == pgwire.IDLE:
            return State.IDLE
        return State.IN_TRANSACTION if self._last_word.startswith(pgwire.READY) else State.BUSY
