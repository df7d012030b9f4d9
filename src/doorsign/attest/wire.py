"""Messages over TCP, a Unix socket or vsock: each is four bytes of length, then itself."""

import re
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from doorsign.errors import DoorsignError

MAX_MESSAGE = 4 << 20
# A peer that has vanished is noticed in 30 s: 15 of silence, and three probes. macOS has its own
# name for the first.
KEEPALIVE = {"TCP_KEEPIDLE": 15, "TCP_KEEPALIVE": 15, "TCP_KEEPINTVL": 5, "TCP_KEEPCNT": 3}


class Address(NamedTuple):
    family: socket.AddressFamily
    place: Any

    @classmethod
    def parse(cls, text: str) -> "Address":
        if path := re.fullmatch(r"unix:(?://)?([^\0]+)", text):
            return cls(socket.AF_UNIX, path[1])
        vsock = re.fullmatch(r"vsock:(?://)?(any|\d{1,9}):(\d{1,9})", text)
        if vsock and hasattr(socket, "AF_VSOCK"):
            cid = socket.VMADDR_CID_ANY if vsock[1] == "any" else int(vsock[1])
            return cls(socket.AF_VSOCK, (cid, int(vsock[2])))
        host = r"\[([0-9A-Fa-f:.]+)\]|((?:[\w-]{1,63}\.)*[\w-]{1,63}\.?)"
        tcp = re.fullmatch(rf"(?:tcp://)?(?:{host}):(\d{{1,5}})", text, re.ASCII)
        if tcp and int(tcp[3]) < 1 << 16:
            return cls(
                socket.AF_INET6 if tcp[1] else socket.AF_INET, (tcp[1] or tcp[2], int(tcp[3]))
            )
        raise DoorsignError(
            f"{text!r:.80} is no address: write HOST:PORT, unix:PATH or vsock:CID:PORT"
        )

    def __str__(self) -> str:
        if self.family == socket.AF_UNIX:
            return f"unix:{self.place}"
        forms = {socket.AF_INET: "{}:{}", socket.AF_INET6: "[{}]:{}"}
        return forms.get(self.family, "vsock:{}:{}").format(*self.place)


class Line:
    """A connection with one deadline, which a peer can't stretch by sending slowly."""

    def __init__(self, sock: socket.socket, seconds: float) -> None:
        self.socket = sock
        self.allow(seconds)
        with suppress(OSError):  # it is not TCP, or has ended already
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            for name in KEEPALIVE.keys() & vars(socket).keys():
                sock.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), KEEPALIVE[name])

    def allow(self, seconds: float) -> None:
        self._deadline = time.monotonic() + seconds

    def send(self, message: bytes) -> None:
        self._arm()
        self.socket.sendall(len(message).to_bytes(4) + message)

    def receive(self, limit: int = MAX_MESSAGE) -> bytes:
        if (size := int.from_bytes(self._read(4))) > limit:
            raise DoorsignError("the other side sent too much, or speaks another protocol")
        return self._read(size)

    def _read(self, size: int) -> bytes:
        data = bytearray()
        while len(data) < size:
            self._arm()
            if not (part := self.socket.recv(min(size - len(data), 1 << 16))):
                raise ConnectionError("the other side closed the connection")
            data += part
        return bytes(data)

    def _arm(self) -> None:
        if (left := self._deadline - time.monotonic()) <= 0:
            raise TimeoutError("timed out")
        self.socket.settimeout(min(left, 1e8))


@contextmanager
def connect(address: Address, seconds: float) -> Iterator[Line]:
    is_tcp, patience = address.family == socket.AF_INET, min(seconds, 1e8)
    opened = socket.create_connection(address.place, patience) if is_tcp else None
    with opened or socket.socket(address.family) as sock:
        if not is_tcp:
            sock.settimeout(patience)
            sock.connect(address.place)
        yield Line(sock, seconds)
