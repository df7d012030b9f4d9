"""Slow a declared agent, by holding back the word that the server is ready for its next request.

No request is held, so a cancel finds its query where it would have. Nothing waits in a transaction
or a COPY: those hold locks, and to keep them waiting would slow everyone else.
"""

import asyncio
from collections.abc import Callable

from doorsign import pgwire

Receiver = Callable[[bytes], None]


class Pacer:
    """It stands between the server and `pass_on`, and changes only the timing."""

    def __init__(self, delay: Callable[[], float], pass_on: Receiver) -> None:
        self._delay, self._pass_on = delay, pass_on
        self._timer: asyncio.TimerHandle | None = None

    def feed(self, data: bytes) -> None:
        self.release()  # more has come, so the client wasn't waiting for it
        # A row could end in the same bytes, which would cost one delay.
        if data.endswith(pgwire.IDLE) and (delay := self._delay()):
            data = data.removesuffix(pgwire.IDLE)
            self._timer = asyncio.get_running_loop().call_later(delay, self.release)
        self._pass_on(data)

    def release(self, drop: bool = False) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
            if not drop:
                self._pass_on(pgwire.IDLE)
