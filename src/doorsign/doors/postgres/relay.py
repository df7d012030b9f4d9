"""Two connections joined: through `Login` at first, and then directly.

Invariants:
- Neither side is read while the other can't be written, so memory doesn't grow with a result.
- Whatever was read from one side is written to the other before that is closed, however slowly.
- Once one side is gone the other is not read, so the server finds out as it would with no proxy.
"""

import asyncio
import logging
from collections.abc import Callable

from doorsign import pgwire
from doorsign.doors.postgres.login import Login, Stage
from doorsign.pgstream import Stream

PROTOCOL_VIOLATION = "08P01"
GOODBYE_GRACE = 1  # seconds


def is_news(record: logging.LogRecord) -> bool:
    """A filter for asyncio's log. When one side resets, a read from the other may still be passed
    to it before we hear of that. uvloop complains, and both then close as they should."""
    error = record.exc_info[1] if record.exc_info else None
    return not (isinstance(error, RuntimeError) and "the handler is closed" in str(error))


class _End(asyncio.Protocol):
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


class Relay:
    def __init__(
        self, client: Stream, server: Stream, login: Login, timeout: float, live: set["Relay"]
    ) -> None:
        """Take over both connections, and stay in `live` until both have closed."""
        self._client, self._server = _End(self, client, server), _End(self, server, client)
        self._open = {self._client, self._server}
        self._login, self._live = login, live
        self._client_ended = False
        self._cause: str | None = None
        late = f"login took over {timeout:g} seconds"
        self._deadline = asyncio.get_running_loop().call_later(timeout, self._fail, late)
        live.add(self)
        self._client.deliver_to(lambda data: self._step(login.from_client, data))
        self._server.deliver_to(lambda data: self._step(login.from_server, data))
        self._step(login.from_client, bytes(client.unread))
        client.unread.clear()
        for end in (self._client, self._server):
            if end.stream.transport.is_closing():  # perhaps before we took over
                self.lost(end)
            elif end.stream.ended:
                self.eof(end)

    def abort(self, cause: str) -> None:
        self._cause = cause
        for end in (self._client, self._server):
            self.lost(end)
            end.stream.transport.abort()

    def eof(self, end: _End) -> None:
        if end is self._server:
            self._close()
        else:  # a client that has finished sending may still be owed results
            self._client_ended = True
            self._pass_eof()

    def lost(self, end: _End) -> None:
        if end not in self._open:
            return
        self._open.remove(end)
        self._close()
        if not self._open:
            if self._login.session:
                self._login.session.closed(self._cause)
            self._live.discard(self)

    def _step(self, feed: Callable[[bytes], None], data: bytes) -> None:
        login, client, server = self._login, self._client.stream, self._server.stream
        try:
            feed(data)
        except pgwire.ProtocolError as error:
            self._fail(str(error))
            return
        for stream, pending in ((client, login.to_client), (server, login.to_server)):
            if pending:
                stream.write(bytes(pending))
                pending.clear()
        if login.stage is not Stage.LOGIN:
            self._deadline.cancel()
        if login.stage is Stage.REFUSED:
            self._close()
        elif login.stage is Stage.RELAY:  # from here on, plaintext runs no Python at all
            self._client.deliver_to((server.tls or server.transport).write)
            self._server.deliver_to((client.tls or client.transport).write)
        self._pass_eof()

    def _pass_eof(self) -> None:
        if self._client_ended and not self._login.holds_a_query:
            self._server.stream.write_eof()

    def _fail(self, text: str) -> None:
        self._client.stream.write(pgwire.fatal(PROTOCOL_VIOLATION, f"doorsign: {text}"))
        self._close()

    def _close(self) -> None:
        self._deadline.cancel()
        self._client.stream.close()
        self._server.stream.transport.close()
