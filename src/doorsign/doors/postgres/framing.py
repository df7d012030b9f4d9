"""The server's messages on their way to a client, with room between them for one of ours.

Invariants:
- Every byte goes out, in order. Only lengths are read, so no row's content can pose as a boundary.
- Ours never lands inside one of the server's.
- The start of a short message is held back until its end comes. The client could do nothing with
  it, and a slow query would otherwise keep a halt waiting behind half a row.
"""

import struct
from collections.abc import Callable

MAX_HELD = 1 << 16

_length = struct.Struct("!xI").unpack_from  # of a message, not counting its first byte


class Framer:
    def __init__(self, write: Callable[[bytes], None], hear: Callable[[bytes], None]) -> None:
        """`hear` gets the first six bytes of each read's last message: all of a ReadyForQuery."""
        self._write, self._hear = write, hear
        self._held = b""
        self._owed = 0  # what remains of a long message, whose start has gone out
        self._ours = b""
        self._then: Callable[[], None] | None = None
        self._ended = False

    def feed(self, data: bytes) -> None:
        """This runs for every read from the server."""
        if self._held or self._owed:
            data = self._resume(data)
        if self._ended:
            return
        at, size, end = 0, 0, len(data)
        try:
            while at < end:
                at += (size := _length(data, at)[0] + 1)
        except struct.error:  # a header is cut
            at += (size := 5)
        last = at - size
        self._hear(data[last : last + 6])
        if at > end:
            if size > MAX_HELD:
                self._owed = at - end
            else:
                data, self._held = data[:last], data[last:]
        if data:
            self._write(data)

    def insert(self, message: bytes, then: Callable[[], None] | None = None) -> None:
        """Send it at the first boundary. With `then`, send nothing after it, and call that."""
        self._ours += message
        self._then = then or self._then
        if not self._owed:
            self._send_ours()

    def flush(self) -> None:
        """The server has ended in mid-message."""
        if self._held and not self._ended:
            self._write(self._held)
        self._held = b""

    def _resume(self, data: bytes) -> bytes:
        """What there is to read from the next message's start."""
        if self._held:
            data, self._held = self._held + data, b""
            return data
        rest, data = data[: self._owed], data[self._owed :]
        self._owed -= len(rest)
        self._write(rest)
        if not self._owed:
            self._send_ours()
        return data

    def _send_ours(self) -> None:
        if self._ours and not self._ended:
            self._write(self._ours)
            self._ours = b""
            if then := self._then:
                self._ended, self._then = True, None  # it would keep the relay's buffers alive
                then()
