"""The proxy's listening sockets."""

import errno
import os
import socket
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import NamedTuple

from doorsign.doors.postgres.settings import Endpoint, is_public
from doorsign.errors import DoorsignError

BACKLOG = 4096


class Listener(NamedTuple):
    socket: socket.socket
    endpoint: Endpoint
    public: bool


def keep_alive(sock: socket.socket) -> None:
    """Notice a vanished peer in two minutes. There is no idle timeout: LISTEN waits for ever."""
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 60)
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, 10)
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPCNT, 6)


@contextmanager
def listening(endpoints: tuple[Endpoint, ...]) -> Iterator[list[Listener]]:
    with ExitStack() as stack:
        listeners = []
        for endpoint in endpoints:
            try:
                if endpoint.path:
                    sock = stack.enter_context(_unix(endpoint.path))
                    listeners.append(Listener(sock, endpoint, public=False))
                    continue
                for address in endpoint.addresses():
                    family = socket.AF_INET6 if ":" in address else socket.AF_INET
                    place = (address, endpoint.port)
                    sock = socket.create_server(place, family=family, backlog=BACKLOG)
                    stack.enter_context(sock)
                    keep_alive(sock)  # accepted sockets inherit it
                    bound = Endpoint(*sock.getsockname()[:2])
                    listeners.append(Listener(sock, bound, is_public(address)))
            except OSError as error:
                cause = os.strerror(error.errno) if error.errno else error
                raise DoorsignError(f"can't listen on {endpoint}: {cause}") from None
        yield listeners


@contextmanager
def _unix(path: str) -> Iterator[socket.socket]:
    with socket.socket(socket.AF_UNIX) as other, suppress(FileNotFoundError):
        if stat.S_ISSOCK(os.lstat(path).st_mode) and other.connect_ex(path) == errno.ECONNREFUSED:
            os.unlink(path)  # left by a process that died
    with socket.socket(socket.AF_UNIX) as sock:
        sock.bind(path)
        os.chmod(path, 0o777)  # as PostgreSQL's is: the folder decides who may connect
        sock.listen(BACKLOG)
        ours = os.stat(path)
        try:
            yield sock
        finally:
            with suppress(FileNotFoundError):
                now = os.stat(path)  # a successor may have bound it while we drained
                if (now.st_ino, now.st_ctime_ns) == (ours.st_ino, ours.st_ctime_ns):
                    os.unlink(path)
