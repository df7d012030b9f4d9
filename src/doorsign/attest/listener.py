"""A thread for each connection, and a bound on them that idle strangers can't use up.

A connection is a stranger's until `talk` admits it. When every place is taken, the oldest stranger
makes way, once it has had its grace. Meanwhile newcomers wait in the kernel's queue.
"""

import socket
import socketserver
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from doorsign.attest import wire
from doorsign.attest.defaults import DEADLINE
from doorsign.errors import DoorsignError

MAX_CLIENTS = 200
GRACE = 1.0


class Caller(wire.Line):
    def __init__(self, sock: socket.socket) -> None:
        super().__init__(sock, DEADLINE)
        self.since = time.monotonic()
        self.settled = threading.Lock()  # taken once: to admit it, or to drop it

    def admit(self) -> None:
        """From now on it keeps its place."""
        if not self.settled.acquire(blocking=False):
            raise ConnectionError("it has made way for another")

    def drop(self) -> None:
        if self.settled.acquire(blocking=False):
            with suppress(OSError):
                self.socket.shutdown(socket.SHUT_RDWR)


class _Server(socketserver.ThreadingMixIn, socketserver.TCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = socket.SOMAXCONN

    def __init__(self, address: wire.Address, talk: Callable[[Caller], None]) -> None:
        self.address_family, self._talk = address.family, talk
        self._callers: dict[socket.socket, Caller] = {}  # the oldest first
        self._left = threading.Condition()
        super().__init__(address.place, socketserver.BaseRequestHandler)

    def _has_room(self) -> bool:
        return len(self._callers) < MAX_CLIENTS

    def verify_request(self, request: Any, client_address: Any) -> bool:
        with self._left:
            oldest = next((c for c in self._callers.values() if not c.settled.locked()), None)
            grace = oldest.since + GRACE - time.monotonic() if oldest else 0
            if not self._left.wait_for(self._has_room, grace) and oldest:
                oldest.drop()
            if self._left.wait_for(self._has_room, GRACE):
                self._callers[request] = Caller(request)
            return request in self._callers

    def finish_request(self, request: Any, client_address: Any) -> None:
        with suppress(OSError, DoorsignError):  # the peer's doing
            self._talk(self._callers[request])

    def shutdown_request(self, request: Any) -> None:
        with self._left:
            self._callers.pop(request, None)
            self._left.notify_all()
        super().shutdown_request(request)

    def drain(self, seconds: float) -> None:
        """Drop the strangers, and wait for answers that are on their way."""
        with self._left:
            for caller in self._callers.values():
                caller.drop()
            self._left.wait_for(lambda: not self._callers, seconds)


@contextmanager
def listening(text: str, talk: Callable[[Caller], None]) -> Iterator[str]:
    """Listen on an address while the block runs. It gets the address, with its port."""
    address = wire.Address.parse(text)
    is_file = address.family == socket.AF_UNIX
    if is_file and Path(address.place).is_socket():
        with suppress(ConnectionRefusedError), wire.connect(address, 1):
            raise DoorsignError(f"something is already listening on {address}")
        Path(address.place).unlink()
    try:
        server = _Server(address, talk)
    except OSError as error:
        raise DoorsignError(f"can't listen on {address}: {error.strerror or error}") from None
    threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
    try:
        yield str(wire.Address(address.family, server.server_address))
    finally:
        server.shutdown()
        server.server_close()
        if is_file:
            Path(address.place).unlink(missing_ok=True)
        server.drain(2)
