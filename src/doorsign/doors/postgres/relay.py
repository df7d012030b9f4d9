"""Two connections joined: through `Login` at first, and then directly.

Neither side is read while the other can't be written, so memory doesn't grow with a result.
"""

import asyncio
import logging
from collections.abc import Callable
from typing import Any

from doorsign import pgwire
from doorsign.doors.postgres.login import Login, Stage
from doorsign.pgstream import Stream

PROTOCOL_VIOLATION = "08P01"


def is_news(record: logging.LogRecord) -> bool:
    """A filter for asyncio's log. When one side resets, a read from the other may still be passed
    to it before we hear of that. uvloop complains, and both then close as they should."""
    error = record.exc_info[1] if record.exc_info else None
    too_late = isinstance(error, RuntimeError) and "the handler is closed" in str(error)
    return not too_late and record.msg != "SSL connection is closed"


class _End(asyncio.Protocol):
    """The protocol on one of the two connections."""

    def __init__(self, relay: "Relay", transport: asyncio.Transport, other: asyncio.Transport):
        self.transport, self._other, self._relay = transport, other, relay

    def deliver_to(self, receive: Callable[[bytes], Any]) -> None:
        self.data_received = receive  # type: ignore[method-assign,assignment]
        if not self.transport.is_closing():
            self.transport.set_protocol(self)  # uvloop looks `data_received` up only here

    def pause_writing(self) -> None:
        if not self._other.is_closing():
            self._other.pause_reading()

    def resume_writing(self) -> None:
        if not self._other.is_closing():
            self._other.resume_reading()

    def eof_received(self) -> bool:
        return self._relay.eof(self)

    def connection_lost(self, exc: Exception | None) -> None:
        self._relay.lost(self)


class Relay:
    def __init__(
        self, client: Stream, server: Stream, login: Login, timeout: float, live: set["Relay"]
    ) -> None:
        """Take over both connections, and stay in `live` until both have closed."""
        self._client = _End(self, client.transport, server.transport)
        self._server = _End(self, server.transport, client.transport)
        self._server_socket = server.first_transport
        self._open = {self._client, self._server}
        self._login, self._live = login, live
        self._client_ended = self._closing = False
        self._cause: str | None = None
        late = pgwire.fatal(PROTOCOL_VIOLATION, f"doorsign: login took over {timeout:g} seconds")
        self._deadline = asyncio.get_running_loop().call_later(timeout, self._fail, late)
        live.add(self)
        self._client.deliver_to(lambda data: self._step(self._login.from_client, data))
        self._server.deliver_to(lambda data: self._step(self._login.from_server, data))
        self._step(self._login.from_client, bytes(client.unread))
        for end, stream in ((self._client, client), (self._server, server)):
            if end.transport.is_closing():  # it ended before we took over
                self.lost(end)
            elif stream.ended and not self.eof(end):
                self._close()

    def abort(self, cause: str) -> None:
        self._cause = cause
        for end in (self._client, self._server):
            self.lost(end)
            end.transport.abort()

    def eof(self, end: _End) -> bool:
        """Whether to stay open. A client that has finished sending may still be owed results."""
        half_close = self._client.transport.can_write_eof() and end is self._client
        if half_close:
            self._client_ended = True
            self._pass_eof()
        return half_close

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
        if self._closing:
            return
        login = self._login
        try:
            feed(data)
        except pgwire.ProtocolError as error:
            self._fail(pgwire.fatal(PROTOCOL_VIOLATION, f"doorsign: {error}"))
            return
        for end, pending in ((self._client, login.to_client), (self._server, login.to_server)):
            if pending and not end.transport.is_closing():
                end.transport.write(bytes(pending))
            pending.clear()
        if login.stage is not Stage.LOGIN:
            self._deadline.cancel()
        if login.stage is Stage.REFUSED:
            self._close()
        elif login.stage is Stage.RELAY:  # from here on, no Python runs for each message
            self._client.deliver_to(self._server.transport.write)
            self._server.deliver_to(self._client.transport.write)
        self._pass_eof()

    def _pass_eof(self) -> None:
        if self._client_ended and not self._login.holds_a_query and not self._closing:
            server = self._server.transport
            server.write_eof() if server.can_write_eof() else self._close()

    def _fail(self, error: bytes) -> None:
        if not self._client.transport.is_closing():
            self._client.transport.write(error)
        self._close()

    def _close(self) -> None:
        """Close both connections, each once it has written what it holds."""
        if self._closing:
            return
        self._closing = True
        self._deadline.cancel()
        for end in (self._client, self._server):
            end.deliver_to(lambda data: None)
            end.transport.close()
        # TLS would wait for the server's goodbye, and swallow a result meanwhile. The server must
        # find its client gone, or it would finish the statement and commit it.
        if not self._server.transport.get_write_buffer_size():
            self._server_socket.close()
