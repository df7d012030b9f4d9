"""One side of a relay: its decryption, its back-pressure, and its end."""

import asyncio
import logging
from collections.abc import Callable

from doorsign.pgstream import Stream

GOODBYE_GRACE = 1  # seconds


def is_news(record: logging.LogRecord) -> bool:
    """A filter for asyncio's log. When one side resets, a read from the other may still be passed
    to it before we hear of that. uvloop complains, and both then close as they should."""
    error = record.exc_info[1] if record.exc_info else None
    return not (isinstance(error, RuntimeError) and "the handler is closed" in str(error))


def ignore(_: object) -> None:
    pass


class Side(asyncio.Protocol):
    """The protocol on one of the two connections."""

    def __init__(
        self,
        stream: Stream,
        other: Stream,
        on_eof: Callable[["Side"], None],
        on_lost: Callable[["Side"], None],
    ) -> None:
        self.stream, self._other = stream, other.transport
        self._on_eof, self._on_lost = on_eof, on_lost
        self._goodbye: asyncio.TimerHandle | None = None

    def deliver_to(self, receive: Callable[[bytes], None]) -> None:
        transport, tls = self.stream.transport, self.stream.tls

        def decrypting(data: bytes) -> None:
            assert tls
            if plain := tls.decrypt(data):
                receive(plain)
            if tls.ended and not self._goodbye:
                # TCP's own end nearly always follows, and tells a half-close from a dead client.
                loop = asyncio.get_running_loop()
                self._goodbye = loop.call_later(GOODBYE_GRACE, self.eof_received)

        self.data_received = decrypting if tls else receive  # type: ignore[method-assign,assignment]
        if not transport.is_closing():
            transport.set_protocol(self)  # uvloop looks `data_received` up only here

    def let_go(self) -> None:
        """Leave no cycle. The collector can't see TLS's buffers, and would let them pile up."""
        self._on_eof = self._on_lost = self.data_received = ignore  # type: ignore[method-assign,assignment]
        if self._goodbye:
            self._goodbye.cancel()

    def pause_writing(self) -> None:
        if not self._other.is_closing():
            self._other.pause_reading()

    def resume_writing(self) -> None:
        if not self._other.is_closing():
            self._other.resume_reading()

    def eof_received(self) -> bool:
        self._on_eof(self)
        return True

    def connection_lost(self, exc: Exception | None) -> None:
        self._on_lost(self)
