"""What a long-running door needs of its process."""

import asyncio
import logging
import resource
import socket
from collections.abc import Callable, Coroutine

from doorsign.errors import DoorsignError

QUIET = 60  # seconds between complaints: at the limit, each client that leaves ends a shortage

logger = logging.getLogger(__name__)


def raise_descriptor_limit() -> None:
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def listen(address: str, purpose: str) -> socket.socket:
    """An IPv6 host needs no brackets, so that a pod's address can be put in as it comes."""
    host, _, port = address.rpartition(":")
    if not (host.strip("[]") and port.isdecimal() and int(port) < 1 << 16):
        raise DoorsignError(f"write the address for {purpose} as HOST:PORT, such as 127.0.0.1:9543")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        place = (host.strip("[]").encode("idna"), int(port))
        return socket.create_server(place, family=family, backlog=socket.SOMAXCONN)
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", "that is no host")
        raise DoorsignError(f"can't serve {purpose} on {address}: {cause}") from None


class Tasks(set[asyncio.Task[None]]):
    """Those that are running. The loop itself would let one be collected."""

    def start(self, work: Coroutine[None, None, None]) -> None:
        self.add(task := asyncio.create_task(work))
        task.add_done_callback(self.discard)


class Acceptor:
    """Hands each new connection to `serve`, and outlasts a shortage of descriptors."""

    def __init__(
        self,
        listener: socket.socket,
        serve: Callable[[socket.socket], None],
        is_full: Callable[[], bool] = lambda: False,
    ) -> None:
        self._listener, self._serve, self._is_full = listener, serve, is_full
        self._loop = asyncio.get_running_loop()
        self._quiet_until = 0.0
        listener.setblocking(False)
        self._listen()

    def close(self) -> None:
        self._loop.remove_reader(self._listener.fileno())
        self._listener.close()

    def _listen(self) -> None:
        if self._listener.fileno() >= 0:
            self._loop.add_reader(self._listener.fileno(), self._accept)

    def _accept(self) -> None:
        try:
            if self._is_full():
                raise OSError("the limit on open files is nearly reached")
            client = self._listener.accept()[0]
        except (BlockingIOError, ConnectionAbortedError):
            return  # another worker took it, or it left
        except OSError as error:
            if self._loop.time() >= self._quiet_until:
                logger.error("new clients have to wait: %s", error)
                self._quiet_until = self._loop.time() + QUIET
            self._loop.remove_reader(self._listener.fileno())
            self._loop.call_later(0.1, self._listen)
            return
        client.setblocking(False)
        self._serve(client)


def peer_process(client: socket.socket) -> tuple[int, int]:
    """The pid and uid at the other end of a Unix socket, on the kernel's word."""
    pid, uid, _ = memoryview(client.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)).cast("I")
    return pid, uid
