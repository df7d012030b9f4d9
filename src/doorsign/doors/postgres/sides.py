"""One side of a relay: its decryption, its back-pressure, and its end."""

import asyncio
import logging
from collections.abc import Callable
from typing import TYPE_CHECKING

from doorsign.pgstream import Stream

if TYPE_CHECKING:
    from doorsign.doors.postgres.relay import Relay

GOODBYE_GRACE = 1  # seconds


def is_news(record: logging.LogRecord) -> bool:
    """A filter for asyncio's log. When one side resets, a read from the other may still be passed
    to it before we hear of that. uvloop complains, and both then close as they should."""
    error = record.exc_info[1] if record.exc_info else None
    return not (isinstance(error, RuntimeError) and "the handler is closed" in str(error))


class End(asyncio.Protocol):
    """The protocol on one of the two connections."""

    def __init__(self, relay: "Relay", stream: Stream, other: Stream) -> None:
        self.stream, self._other, self._relay = stream, other.transport, relay

    def deliver_to(self, receive: Callable[[bytes], None]) -> None:
        transport, tls = self.stream.transport, self.stream.tls

        def decrypting(data: bytes) -> None:
            assert tls
            was_open = not tls.ended
            if plain := tls.decrypt(data):
                receive(plain)
            if was_open and tls.ended:
                # TCP's own end nearly always follows, and tells a half-close from a dead client.
                asyncio.get_running_loop().call_later(GOODBYE_GRACE, self.eof_received)

        self.data_received = decrypting if tls else receive  # type: ignore[method-assign,assignment]
        if not transport.is_closing():
            transport.set_protocol(self)  # uvloop looks `data_received` up only here

    def pause_writing(self) -> None:
        if not self._other.is_closing():
            self._other.pause_reading()

    def resume_writing(self) -> None:
        if not self._other.is_closing():
            self._other.resume_reading()

    def eof_received(self) -> bool:
        self._relay.eof(self)
        return True

    def connection_lost(self, exc: Exception | None) -> None:
        self._relay.lost(self)
