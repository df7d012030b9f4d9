"""The opening of a PostgreSQL connection, from either end: packets, and the switch to TLS."""

import asyncio
import ssl
from collections.abc import Callable
from typing import TypeVar, cast

from doorsign import pgwire

T = TypeVar("T")

MAX_UNREAD = 1 << 20


class Stream(asyncio.Protocol):
    """Like asyncio's streams, but what is unread can be seen, and handed to another protocol."""

    transport: asyncio.Transport
    first_transport: asyncio.Transport  # the one beneath, after a switch to TLS

    def __init__(self) -> None:
        self.unread = bytearray()
        self.ended = False
        self._changed = asyncio.Event()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = self.first_transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self.unread += data
        if len(self.unread) > MAX_UNREAD:
            self.transport.abort()
        self._changed.set()

    def eof_received(self) -> bool:
        self.connection_lost(None)
        return not self.tls  # a plain connection can still be answered

    def connection_lost(self, exc: Exception | None) -> None:
        self.ended = True
        self._changed.set()

    @property
    def tls(self) -> ssl.SSLObject | None:
        return cast(ssl.SSLObject | None, self.transport.get_extra_info("ssl_object"))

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
        self.transport.write(pgwire.packet(pgwire.SSL_REQUEST))
        answer = await self.read(lambda unread: bytes([unread.pop(0)]) if unread else None)
        if answer == b"S":
            await self._start_tls(context, host)
        elif answer != b"N":
            raise pgwire.ProtocolError("the answer to a request for TLS is not PostgreSQL's")
        return answer == b"S"

    async def accept_tls(self, context: ssl.SSLContext) -> None:
        """As the server: agree to a request for TLS, and switch."""
        await self._start_tls(context, None)

    async def _start_tls(self, context: ssl.SSLContext, host: str | None) -> None:
        if self.unread:  # anyone on the path could have put it there (CVE-2021-23214)
            raise pgwire.ProtocolError("unencrypted data arrived before the TLS handshake")
        if host is None:
            self.transport.write(b"S")
        transport = await asyncio.get_running_loop().start_tls(
            self.transport, self, context, server_side=host is None, server_hostname=host
        )
        self.transport = cast(asyncio.Transport, transport)


def unverified_context() -> ssl.SSLContext:
    """Encryption with whoever answers, as libpq's `sslmode=prefer` gives."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    return context
