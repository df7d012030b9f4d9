"""Two connections joined: through `Login` at first, and then directly.

Invariants:
- Neither side is read while the other can't be written, so memory doesn't grow with a result.
- Whatever was read from one side is written to the other before that is closed, however slowly.
- Once one side is gone the other is not read, so the server finds out as it would with no proxy.
- A halt that cancels a query has ended the session first, so the server runs nothing after it.
"""

import asyncio
import logging
import socket
import struct
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Protocol

from doorsign import pgwire
from doorsign.doors.door import Door
from doorsign.doors.postgres.framing import Framer
from doorsign.doors.postgres.login import Login, Stage
from doorsign.doors.postgres.pacing import Pacer, Receiver
from doorsign.doors.session import Session
from doorsign.pgstream import Stream

PROTOCOL_VIOLATION = "08P01"
ADMIN_SHUTDOWN = "57P01"
GOODBYE_GRACE = 1  # seconds
ROW_GRACE = 0.5  # for the end of a long row, which the FATAL of a halt has to wait for
FATAL_GRACE = 10  # for a terminated client to read what it has been sent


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


class Owner(Protocol):
    door: Door
    relays: set["Relay"]

    def cancel(self, key: bytes) -> None:
        """Ask the server to cancel the query of the backend with that key."""


class Relay:
    def __init__(
        self, client: Stream, server: Stream, login: Login, timeout: float, owner: Owner
    ) -> None:
        """Take over both connections, and stay among the owner's until both have closed."""
        self._client, self._server = _End(self, client, server), _End(self, server, client)
        self._open = {self._client, self._server}
        self._login, self._owner = login, owner
        self._framer = Framer((client.tls or client.transport).write)
        self._pacer: Pacer | None = None
        self._client_ended = self._watching = self._terminating = False
        self._cause: str | None = None
        late = f"login took over {timeout:g} seconds"
        self._deadline = asyncio.get_running_loop().call_later(timeout, self._fail, late)
        owner.relays.add(self)
        self._route()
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
            self._owner.relays.discard(self)

    def _route(self) -> None:
        """Choose what each side's bytes go to. In the end, the client's run no Python at all."""
        login, server = self._login, self._server.stream
        up: Receiver = partial(self._step, login.from_client)
        down: Receiver = partial(self._step, login.from_server)
        if login.stage is Stage.RELAY:
            up, down = (server.tls or server.transport).write, self._framer.feed
        if self._terminating:
            up = _discard
        elif self._watching:
            up = partial(self._watch, up)
        if self._pacer:
            up, down = self._pacer.around(up, down)
        self._client.deliver_to(up)
        self._server.deliver_to(down)

    def _step(self, feed: Receiver, data: bytes) -> None:
        login, stage = self._login, self._login.stage
        try:
            feed(data)
        except pgwire.ProtocolError as error:
            self._fail(str(error))
            return
        if login.to_client and not self._client.stream.transport.is_closing():
            self._framer.feed(bytes(login.to_client))
        if login.to_server:
            self._server.stream.write(bytes(login.to_server))
        login.to_client.clear()
        login.to_server.clear()
        if login.stage is Stage.REFUSED:
            self._close()
        elif login.stage is not stage:
            if stage is Stage.LOGIN and login.session:
                self._admit(login.session)
            self._route()
        self._pass_eof()

    def _admit(self, session: Session) -> None:
        self._deadline.cancel()
        door = self._owner.door
        session.deliver = partial(self._halt, session)
        door.roster.join(session)
        if session.is_slowed:
            client = self._client.stream.transport
            self._pacer = Pacer(partial(door.delay, session), client, self._pass_eof)

    def _halt(self, session: Session) -> str | None:
        assert session.ruling.halt
        if self._terminating or self._client.stream.transport.is_closing():
            return None
        if session.ruling.halt.terminate:
            self._terminating = True
            self._deadline = asyncio.get_running_loop().call_later(ROW_GRACE, self._close)
            fatal = pgwire.fatal(ADMIN_SHUTDOWN, session.sentinel, session.notice)
            self._framer.insert(fatal, then=self._close)
        else:
            self._watching = True
            self._framer.insert(pgwire.notice(session.sentinel, session.notice))
        self._route()
        return "error" if self._terminating else "notice"

    def _watch(self, pass_on: Receiver, data: bytes) -> None:
        """For the first thing that a halted client sends."""
        session, self._watching = self._login.session, False
        if session and session.ruling.halt and not data.startswith(pgwire.TERMINATE):
            session.went_on()
        self._route()
        pass_on(data)

    def _end_backend(self) -> None:
        """After a reset, the server can't report the cancelled query, and so it exits. Otherwise it
        would go on to whatever the client had sent behind that query."""
        server, no_linger = self._server.stream.transport, struct.pack("ii", 1, 0)
        if not server.is_closing():
            with suppress(OSError):
                sock = server.get_extra_info("socket")
                sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, no_linger)
        server.abort()
        if self._login.cancel_key:
            self._owner.cancel(self._login.cancel_key)
            self._login.cancel_key = b""

    def _pass_eof(self) -> None:
        held = self._login.holds_a_query or (self._pacer and self._pacer.waiting)
        if self._client_ended and not held:
            self._server.stream.write_eof()

    def _fail(self, text: str) -> None:
        self._client.stream.write(pgwire.fatal(PROTOCOL_VIOLATION, f"doorsign: {text}"))
        self._close()

    def _close(self) -> None:
        self._deadline.cancel()
        client = self._client.stream.transport
        if self._terminating:
            self._end_backend()
            if not client.is_closing():
                asyncio.get_running_loop().call_later(FATAL_GRACE, client.abort)
        elif not client.is_closing():
            self._framer.flush()
        self._client.stream.close()
        self._server.stream.transport.close()


def _discard(data: bytes) -> None:
    pass
