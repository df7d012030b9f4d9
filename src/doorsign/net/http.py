"""One GET on a connected socket. It follows no redirect, and has no cookie or credential to send.

It is built on h11 because urllib3 and http.client time each read, and not the whole exchange.
"""

import socket
import zlib
from collections.abc import Iterator, Mapping
from urllib.parse import quote

import h11

from doorsign.net.dial import Deadline, cause
from doorsign.net.reply import header
from doorsign.target import DEFAULT_PORTS, Target

MAX_BODY = 2 << 20  # bytes, as sent and once unpacked
MAX_HEADERS = 1 << 16

_TOO_LONG = f"the answer is over {MAX_BODY >> 20} MB"


class Get:
    def __init__(
        self, sock: socket.socket, target: Target, headers: Mapping[str, str], deadline: Deadline
    ) -> None:
        """Asks for the target's path, and reads as far as the body. Raises OSError."""
        self._sock, self._deadline, self._received = sock, deadline, 0
        self._client = h11.Connection(h11.CLIENT, MAX_HEADERS)
        host = target.authority.removesuffix(f":{DEFAULT_PORTS[target.scheme]}")
        fields = [("Host", quote(host, safe=":[]%")), *headers.items(), ("Connection", "close")]
        path = quote(target.path or "/", safe="/%:@!$&'()*+,;=?", errors="surrogatepass")
        sock.settimeout(deadline.left())
        sock.sendall(self._client.send(h11.Request(method="GET", target=path, headers=fields)))
        while not isinstance(head := self._next_event(), h11.Response):
            pass
        self.status = head.status_code
        self.headers = tuple((k.decode(), v.decode(errors="replace")) for k, v in head.headers)
        self.failure = ""  # why the body ended early

    def body(self) -> Iterator[bytes]:
        """Unpacked, as it comes. What came before a failure is still evidence, so none raises."""
        coding = header(self.headers, "content-encoding").lower()
        try:
            yield from self._sent() if coding in ("", "identity") else _unpacked(self._sent())
        except zlib.error:
            self.failure = "the body is packed, and not with gzip"
        except OSError as error:
            self.failure = cause(error)

    def _sent(self) -> Iterator[bytes]:
        while isinstance(event := self._next_event(), h11.Data):
            yield event.data

    def _next_event(self) -> object:
        try:
            while (event := self._client.next_event()) is h11.NEED_DATA:
                if self._received > MAX_BODY:
                    raise OSError(_TOO_LONG)
                self._sock.settimeout(self._deadline.left())
                self._client.receive_data(data := self._sock.recv(1 << 14))
                self._received += len(data)
        except h11.RemoteProtocolError as error:
            if error.error_status_hint == 431:
                raise OSError(f"the headers are over {MAX_HEADERS >> 10} kB") from None
            raise OSError("the answer is cut off, or is not HTTP") from None
        return event


def _unpacked(pieces: Iterator[bytes]) -> Iterator[bytes]:
    unpacker, room, piece = zlib.decompressobj(zlib.MAX_WBITS | 32), MAX_BODY, b""
    for piece in pieces:
        yield (data := unpacker.decompress(piece, room))
        if not (room := room - len(data)):
            raise OSError(_TOO_LONG)
    if piece and (unpacker.unused_data or not unpacker.eof):
        raise OSError("the body can't be unpacked to its end")
