"""Slow a declared agent: each request waits its turn, but none in a transaction or a COPY.

Those hold locks, and to keep them waiting would slow everyone else.
"""

import asyncio
from collections.abc import Callable

from doorsign import pgwire

_IDLE = pgwire.message(b"Z", b"I")

Receiver = Callable[[bytes], None]


class Pacer:
    def __init__(
        self, delay: Callable[[], float], client: asyncio.Transport, released: Callable[[], None]
    ) -> None:
        self._delay, self._client, self._released = delay, client, released
        self._idle = True
        self.waiting = b""

    def around(self, to_server: Receiver, to_client: Receiver) -> tuple[Receiver, Receiver]:
        self._to_server, self._to_client = to_server, to_client
        return self._from_client, self._from_server

    def _from_client(self, data: bytes) -> None:
        starts = self._idle and not self.waiting and not data.startswith(pgwire.TERMINATE)
        self._idle = False
        if starts and (delay := self._delay()):
            asyncio.get_running_loop().call_later(delay, self._release)
        elif not self.waiting:
            self._to_server(data)
            return
        self.waiting += data
        self._client.pause_reading()

    def _from_server(self, data: bytes) -> None:
        self._idle = data.endswith(_IDLE)  # a row could end so too, which would cost one delay
        self._to_client(data)

    def _release(self) -> None:
        data, self.waiting = self.waiting, b""
        if not self._client.is_closing():
            self._client.resume_reading()
            self._to_server(data)
            self._released()
