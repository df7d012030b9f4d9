"""The opening of a PostgreSQL connection, from either end: packets, and the switch to TLS."""

import asyncio
import socket
import ssl
from collections.abc import Callable
from typing import TypeVar, cast

from doorsign import pgwire
from doorsign.tls import Tls

T = TypeVar("T")

MAX_UNREAD = 1 << 20


class Stream(asyncio.Protocol):
    """Like asyncio's streams, but what is unread can be seen, and handed to another protocol."""

    transport: asyncio.Transport

    def __init__(self) -> None:
        self.unread = bytearray()
        self.ended = False
        self.tls: Tls | None = None  # once its handshake is complete
        self._finished = False
        self._changed = asyncio.Event()

    @classmethod
    async def connect(cls, place: tuple[str, int] | str | socket.socket) -> "Stream":
        """To a host and port or a Unix socket's path, or on a socket that is connected."""
        loop = asyncio.get_running_loop()
        if isinstance(place, socket.socket):
            return (await loop.create_connection(cls, sock=place))[1]
        if isinstance(place, str):
            return (await loop.create_unix_connection(cls, place))[1]
        return (await loop.create_connection(cls, *place))[1]

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self.unread += self.tls.decrypt(data) if self.tls else data
        self.ended = bool(self.tls and self.tls.ended)
        if len(self.unread) > MAX_UNREAD:
            self.transport.abort()
        self._changed.set()

    def eof_received(self) -> bool:
        self.connection_lost(None)
        return True  # it can still be answered

    def connection_lost(self, exc: Exception | None) -> None:
        self.ended = True
        self._changed.set()

    @property
    def is_writable(self) -> bool:
        return not (self._finished or self.transport.is_closing())

    def write(self, data: bytes) -> None:
        if self.is_writable:
            (self.tls or self.transport).write(data)

    def write_eof(self) -> None:
        """Without TLS's goodbye: a server that exits with that unread would reset the connection,
        and lose the end of its result."""
        self._finished = True
        if not self.transport.is_closing():
            self.transport.write_eof()

    def close(self) -> None:
        """Close, once everything written has gone out."""
        if self.tls:
            self.tls.say_goodbye()
        self.transport.close()

    async def read(self, take: Callable[[bytearray], T | None]) -> T:
        """Wait until `take` finds what it wants in the unread bytes."""
        while (taken := take(self.unread)) is None:
            if self.ended:
                raise ConnectionResetError("the other side closed the connection")
            self._changed.clear()
            await self._changed.wait()
        return taken

    async def request_tls(self, context: ssl.SSLContext, host: str) -> bool:
        """As the client: switch to TLS, if the server offers it."""
        self.write(pgwire.packet(pgwire.SSL_REQUEST))
        answer = await self.read(lambda unread: bytes([unread.pop(0)]) if unread else None)
        if answer == b"S":
            self._expect_silence()
            await self.start_tls(context, host)
        elif answer == b"E":  # its text is unauthenticated, so it isn't repeated (CVE-2024-10977)
            raise pgwire.ProtocolError("it answered with an error: see its log")
        elif answer != b"N":
            raise pgwire.ProtocolError("the answer to a request for TLS is not PostgreSQL's")
        return answer == b"S"

    async def accept_tls(self, context: ssl.SSLContext) -> None:
        """As the server: agree to a request for TLS, and switch."""
        self._expect_silence()
        self.write(b"S")
        await self.start_tls(context, None)

    async def start_tls(self, context: ssl.SSLContext, host: str | None) -> None:
        tls = Tls(self.transport, context, host)

        def shake_hands(unread: bytearray) -> Tls | None:
            data = bytes(unread)
            unread.clear()
            return tls if tls.shake_hands(data) else None

        self.tls = await self.read(shake_hands)
        self.unread += tls.decrypt(b"")  # what came along with the handshake's end
        self.ended |= tls.ended

    def _expect_silence(self) -> None:
        if self.unread:  # anyone on the path could have put it there (CVE-2021-23214)
            raise pgwire.ProtocolError("unencrypted data arrived before the TLS handshake")
