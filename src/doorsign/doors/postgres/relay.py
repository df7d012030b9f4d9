"""Two connections joined: through `Login` at first, and then directly.

Invariants:
- Neither side is read while the other can't be written, so memory doesn't grow with a result.
- Whatever was read from one side is written to the other before that is closed, however slowly.
- Once one side is gone the other is not read, so the server finds out as it would with no proxy.
- Nothing more of a terminated client's reaches the server, and `ending` decides when it is told.
"""

import asyncio
import re
import socket
import struct
from contextlib import suppress
from functools import partial
from typing import Protocol

from doorsign import pgwire
from doorsign.doors.door import Door
from doorsign.doors.postgres.activity import Activity
from doorsign.doors.postgres.ending import Backend
from doorsign.doors.postgres.framing import Framer
from doorsign.doors.postgres.login import Login, Stage
from doorsign.doors.postgres.pacing import Pacer, Receiver
from doorsign.doors.postgres.sides import Side, ignore
from doorsign.doors.session import Session
from doorsign.pgstream import Stream

ROW_GRACE = 0.5  # for the end of a long row, which the FATAL of a halt has to wait for
FATAL_GRACE = 10  # for a terminated client to read what it has been sent

_GIVING_UP = re.compile(rb"(?is)Q....\s*(?:rollback|abort)[\s;]*\0")


class Owner(Protocol):
    door: Door
    relays: set["Relay"]

    def end(self, backend: Backend) -> None: ...


class Relay:
    def __init__(
        self, client: Stream, server: Stream, login: Login, timeout: float, owner: Owner
    ) -> None:
        """Take over both connections, and stay among the owner's until both have closed."""
        self._client = Side(client, server, self._eof, self._lost)
        self._server = Side(server, client, self._eof, self._lost)
        self._open = {self._client, self._server}
        self._login, self._owner = login, owner
        self._activity = Activity((server.tls or server.transport).write)
        self._framer = Framer((client.tls or client.transport).write, self._activity.hear)
        self._pacer: Pacer | None = None
        self._client_ended = self._watching = self._terminating = self._handed_over = False
        self._cause: str | None = None
        late = f"login took over {timeout:g} seconds"
        self._deadline = asyncio.get_running_loop().call_later(timeout, self._fail, late)
        owner.relays.add(self)
        self._route()
        self._step(login.from_client, bytes(client.unread))
        client.unread.clear()
        for side in (self._client, self._server):
            if side.stream.transport.is_closing():  # perhaps before we took over
                self._lost(side)
            elif side.stream.ended:
                self._eof(side)

    def abort(self, cause: str) -> None:
        self._cause = cause
        for side in (self._client, self._server):
            self._lost(side)
            side.stream.transport.abort()

    def _eof(self, side: Side) -> None:
        if side is self._server:
            self._close()
        else:  # a client that has finished sending may still be owed results
            self._client_ended = True
            self._pass_eof()

    def _lost(self, side: Side) -> None:
        if side not in self._open:
            return
        self._open.remove(side)
        self._close()
        if not self._open:
            if session := self._login.session:
                session.closed(self._cause)
                session.deliver = lambda: None
            self._client.let_go()
            self._server.let_go()
            self._owner.relays.discard(self)

    def _route(self) -> None:
        """Choose what each side's bytes go to."""
        login = self._login
        up: Receiver = partial(self._step, login.from_client)
        down: Receiver = partial(self._step, login.from_server)
        if login.stage is Stage.RELAY:
            up, down = self._activity.ask, (self._pacer or self._framer).feed
        if self._terminating:
            up = ignore
        elif self._watching:
            up = partial(self._watch, up)
        self._client.deliver_to(up)
        self._server.deliver_to(down)

    def _step(self, feed: Receiver, data: bytes) -> None:
        login, stage = self._login, self._login.stage
        try:
            feed(data)
        except pgwire.ProtocolError as error:
            self._fail(str(error))
            return
        if login.to_client and self._client.stream.is_writable:
            (self._pacer or self._framer).feed(bytes(login.to_client))
        if login.to_server and self._server.stream.is_writable:
            self._activity.ask(bytes(login.to_server))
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
        if session.ruling.slowed:
            self._pacer = Pacer(partial(door.delay, session), self._framer.feed)

    def _halt(self, session: Session) -> str | None:
        assert session.ruling.halt
        if self._terminating or not self._client.stream.is_writable:
            return None
        if session.ruling.halt.terminate:
            self._terminating = True
            if self._pacer:
                self._pacer.release()
            self._deadline = asyncio.get_running_loop().call_later(ROW_GRACE, self._close)
            fatal = pgwire.fatal(pgwire.ADMIN_SHUTDOWN, session.sentinel, session.notice)
            self._framer.insert(fatal, then=self._close)
        else:
            self._watching = True
            self._framer.insert(pgwire.notice(session.sentinel, session.notice))
        self._route()
        return "error" if self._terminating else "notice"

    def _watch(self, pass_on: Receiver, data: bytes) -> None:
        """Until a halted client does something other than give up."""
        session = self._login.session
        if not _GIVING_UP.fullmatch(data[:64]):
            self._watching = False
            if session and session.ruling.halt and not data.startswith(pgwire.TERMINATE):
                session.went_on()
            self._route()
        pass_on(data)

    def _hand_over(self) -> None:
        activity, key = self._activity, self._login.cancel_key
        self._handed_over = True
        self._owner.end(Backend(activity.state, activity.began, key, self._reset_server))
        asyncio.get_running_loop().call_later(FATAL_GRACE, self._client.stream.transport.abort)

    def _reset_server(self) -> None:
        server, no_linger = self._server.stream.transport, struct.pack("ii", 1, 0)
        if not server.is_closing():
            with suppress(OSError):
                sock = server.get_extra_info("socket")
                sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, no_linger)
        server.abort()

    def _pass_eof(self) -> None:
        if self._client_ended and not (self._login.holds_a_query or self._terminating):
            self._server.stream.write_eof()

    def _fail(self, text: str) -> None:
        self._client.stream.write(pgwire.fatal(pgwire.PROTOCOL_VIOLATION, f"doorsign: {text}"))
        self._close()

    def _close(self) -> None:
        self._deadline.cancel()
        gone = not self._client.stream.is_writable
        if self._pacer:
            self._pacer.release(drop=gone or self._terminating)
        if not self._terminating:
            if not gone:
                self._framer.flush()
            self._server.stream.transport.close()
        elif not self._handed_over:
            self._hand_over()
            self._server.deliver_to(ignore)
        self._client.stream.close()
