"""TLS on top of a plain transport, holding nothing back in either direction.

The event loop's own TLS transport doesn't suit a relay. It drops decrypted data if the peer closes
while reading is paused, can't half-close, and on closing either times out on a slow reader or
swallows what the peer still sends. Here, flow control and closing are the plain transport's.
"""

import asyncio
import ssl
from contextlib import suppress

MAX_RECORD = 1 << 14


class Tls:
    def __init__(self, transport: asyncio.Transport, context: ssl.SSLContext, host: str | None):
        """`host` is the server's name, or None to be the server."""
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self.session = context.wrap_bio(self._incoming, self._outgoing, host is None, host)
        self.ended = False  # the peer has said goodbye, or sent something that isn't TLS
        self._transport = transport

    def shake_hands(self, data: bytes) -> bool:
        """Whether the handshake is complete. Raises SSLError if it never will be."""
        self._incoming.write(data)
        try:
            self.session.do_handshake()
        except ssl.SSLWantReadError:
            return False
        finally:
            self._flush()
        return True

    def decrypt(self, data: bytes) -> bytes:
        if self.ended:
            return b""
        incoming, records = self._incoming, []
        incoming.write(data)
        try:
            while incoming.pending:  # cheaper than reading until it raises
                if not (record := self.session.read(MAX_RECORD)):
                    raise ssl.SSLZeroReturnError
                records.append(record)
        except ssl.SSLWantReadError:
            pass
        except ssl.SSLError:
            self.ended = True
        return b"".join(records)

    def write(self, data: bytes) -> None:
        try:
            self.session.write(data)
        except ssl.SSLError:
            self._transport.close()
        else:
            self._transport.write(self._outgoing.read())

    def say_goodbye(self) -> None:
        with suppress(ssl.SSLError):  # it would like to wait for the peer's
            self.session.unwrap()
        self._flush()

    def _flush(self) -> None:
        if not self._transport.is_closing():
            self._transport.write(self._outgoing.read())


def unverified_context() -> ssl.SSLContext:
    """Encryption with whoever answers, as libpq's `sslmode=prefer` gives."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    return context
