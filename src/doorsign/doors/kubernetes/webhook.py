"""The webhook's HTTPS server. The API server takes any fault of ours for an "allow"."""

import asyncio
import logging
import socket
import ssl
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from pathlib import Path
from typing import NamedTuple

import h11
import uvloop

from doorsign.doors import certificates, daemon
from doorsign.doors.door import TICK
from doorsign.doors.kubernetes.review import MAX_DELAY, Reviewer
from doorsign.doors.reloading import Reloading
from doorsign.quoting import printable

MAX_HEAD = 16 << 10
MAX_BODY = 8 << 20  # an object may be 3 MiB, and an update holds the old one too
MAX_HELD = 64 << 20  # of all the bodies that are being read
MAX_CONNECTIONS = 512  # one more drops the one that has gone longest without an answer
MAX_COMPLAINTS = 10  # in a minute
PATIENCE = 5  # seconds for a handshake, and for a request that has begun
IDLE = 120  # Go's client drops an idle connection after 90, so it never races with our close

logger = logging.getLogger(__name__)


class Certificates(NamedTuple):
    cert: Path
    key: Path
    client_ca: Path | None = None  # with one, callers must show a certificate from it

    def load(self) -> ssl.SSLContext:
        context = certificates.identity(self.cert, self.key).context
        if self.client_ca:
            context.verify_mode = ssl.CERT_REQUIRED
            context.load_verify_locations(cadata=certificates.issuers(self.client_ca))
        return context


@contextmanager
def serving(
    reviewer: Reviewer,
    tls: Certificates,
    listener: socket.socket,
    metrics: socket.socket | None = None,
) -> Iterator[None]:
    """Answers in a thread of its own. On leaving, it finishes the requests that have begun."""
    server, stopping = _Server(reviewer, tls), threading.Event()
    reviewer.visitors.start()
    thread = threading.Thread(target=uvloop.run, args=[server.run(listener, metrics, stopping)])
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join()
        reviewer.visitors.close()


class _Server:
    def __init__(self, reviewer: Reviewer, tls: Certificates) -> None:
        self._reviewer = reviewer
        self._tls = Reloading(tls.load, *filter(None, tls))
        self._connections: dict[socket.socket, asyncio.Task[None]] = {}  # the stalest first
        self._busy = self._held = 0  # requests, and their bytes
        self._complaints: dict[str, float] = {}  # when each was made

    async def run(
        self, listener: socket.socket, metrics: socket.socket | None, stopping: threading.Event
    ) -> None:
        acceptors = [daemon.Acceptor(listener, self._accept)]
        if metrics:
            from doorsign.doors.metrics import Metrics

            reviewer = self._reviewer
            acceptors.append(Metrics(reviewer.door, metrics, lambda: reviewer.presence).acceptor)
        while not stopping.is_set():
            self._tls.refresh()
            await asyncio.sleep(TICK)
        for acceptor in acceptors:
            acceptor.close()
        with suppress(TimeoutError):
            async with asyncio.timeout(2 * MAX_DELAY):
                while self._busy:
                    await asyncio.sleep(TICK / 10)

    def _accept(self, client: socket.socket) -> None:
        """Silent callers must not keep the API server out."""
        if len(self._connections) >= MAX_CONNECTIONS:
            self._complain(f"it was the stalest of more than {MAX_CONNECTIONS} connections")
            self._connections.pop(next(iter(self._connections))).cancel()
        self._connections[client] = task = asyncio.create_task(self._converse(client))
        task.add_done_callback(lambda _: self._connections.pop(client, None))

    async def _converse(self, client: socket.socket) -> None:
        loop, reader = asyncio.get_running_loop(), asyncio.StreamReader()
        protocol = asyncio.StreamReaderProtocol(reader)
        try:
            transport, _ = await loop.connect_accepted_socket(
                lambda: protocol,
                client,
                ssl=self._tls.value,
                ssl_handshake_timeout=PATIENCE,
                ssl_shutdown_timeout=PATIENCE,
            )
        except OSError as error:
            if isinstance(error, ssl.SSLError):  # the API server says nothing, as it fails open
                self._complain(f"TLS failed: {error.reason}")
            return
        writer = asyncio.StreamWriter(transport, protocol, reader, loop)
        http = h11.Connection(h11.SERVER, MAX_HEAD)
        try:
            while await self._exchange(http, reader, writer):
                http.start_next_cycle()
                self._connections[client] = self._connections.pop(client)
        except (OSError, asyncio.CancelledError):  # it left, was too slow, or has to make room
            transport.abort()
        finally:
            writer.close()

    async def _exchange(
        self, http: h11.Connection, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> bool:
        """One request and its response. Returns whether another may follow."""
        if not http.trailing_data[0]:
            async with asyncio.timeout(IDLE):
                if not (first := await reader.read(MAX_HEAD)):
                    return False
            http.receive_data(first)
        self._busy += 1
        try:
            async with asyncio.timeout(PATIENCE):
                status, body = await self._answer(http, reader)
                kind = "application/json" if status == HTTPStatus.OK else "text/plain"
                headers = [("Content-Type", kind), ("Content-Length", str(len(body)))]
                headers += [("Connection", "close")] * (status != HTTPStatus.OK)
                head = h11.Response(status_code=status, reason=status.phrase, headers=headers)
                events = (head, h11.Data(body), h11.EndOfMessage()) if body else (head,)
                writer.write(b"".join(http.send(event) or b"" for event in events))
                await writer.drain()
        finally:
            self._busy -= 1
        return http.our_state is h11.DONE

    async def _answer(
        self, http: h11.Connection, reader: asyncio.StreamReader
    ) -> tuple[HTTPStatus, bytes]:
        try:
            reply, delay = self._reviewer.review(await self._read(http, reader))
        except h11.RemoteProtocolError as error:
            self._complain(str(error))
            return HTTPStatus(error.error_status_hint), b""
        except ValueError as error:
            self._complain(str(error))
            return HTTPStatus.BAD_REQUEST, f"{error}\n".encode()
        except OSError:
            raise
        except Exception:
            logger.exception("can't review a request")
            return HTTPStatus.INTERNAL_SERVER_ERROR, b""
        if delay:
            await asyncio.sleep(delay)
        return HTTPStatus.OK, reply

    async def _read(self, http: h11.Connection, reader: asyncio.StreamReader) -> bytearray:
        body = bytearray()
        try:
            while not isinstance(event := http.next_event(), h11.EndOfMessage):
                size = len(body)
                if isinstance(event, h11.Request):
                    _check(event)
                    size = int(dict(event.headers).get(b"content-length", 0))
                elif isinstance(event, h11.Data):
                    body += event.data
                    self._held += len(event.data)
                    size = len(body)
                else:
                    http.receive_data(await reader.read(1 << 16))
                if size > MAX_BODY:
                    raise h11.RemoteProtocolError(f"its body is over {MAX_BODY >> 20} MiB", 413)
                if body and self._held > MAX_HELD:
                    raise h11.RemoteProtocolError("too many large requests came at once", 503)
        finally:
            self._held -= len(body)
        return body

    def _complain(self, complaint: str) -> None:
        """Each cause once a minute, and only the first few."""
        now = time.monotonic()
        recent = {cause: made for cause, made in self._complaints.items() if made > now - 60}
        if complaint not in recent and len(recent) < MAX_COMPLAINTS:
            logger.warning("turned a caller away: %s", printable(complaint))
            self._complaints = {**recent, complaint: now}


def _check(request: h11.Request) -> None:
    if request.method != b"POST":
        raise h11.RemoteProtocolError("it is no POST", 405)
    if request.target.partition(b"?")[0] != b"/":
        raise h11.RemoteProtocolError("its path is not /", 404)
