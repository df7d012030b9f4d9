"""One worker: takes each client from its first byte to a running `Relay`."""

import asyncio
import logging
import os
import socket
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from doorsign import pgwire
from doorsign.doors import certificates, daemon
from doorsign.doors.door import Door
from doorsign.doors.postgres.ending import Backend, Ender
from doorsign.doors.postgres.login import Login, visit_from
from doorsign.doors.postgres.refusals import Refusals
from doorsign.doors.postgres.relay import Relay
from doorsign.doors.postgres.settings import Settings
from doorsign.doors.postgres.upstream import Upstream, UpstreamError, seen_as
from doorsign.doors.reloading import Reloading
from doorsign.pgstream import Stream
from doorsign.policy import Visit, client_address
from doorsign.policy.conditions import Address, Networks

SPARE_DESCRIPTORS = 32

BINDING_WARNING = """\
the proxy's certificate is not the server's, so SCRAM channel binding will fail: libpq clients \
that use TLS can't log in with a password. The ways out:
  - give the proxy the server's own certificate and key (--tls-cert, --tls-key);
  - with the server on this machine, reach it by its Unix socket or with --upstream-tls off;
  - have clients set channel_binding=disable."""

logger = logging.getLogger(__name__)


class _Peer(NamedTuple):
    """What the kernel says of a client."""

    address: Address | None  # None on a Unix socket
    uid: int | None  # None over TCP
    needs_tls: bool
    server: tuple[str, int]  # where it reached us


class Proxy:
    def __init__(self, settings: Settings, door: Door) -> None:
        self.settings, self.door = settings, door
        self._upstream, self._refusals = Upstream(settings), Refusals(door.log)
        cert, key = settings.tls_cert, settings.tls_key
        self._tls = Reloading(lambda: _identity(cert, key), cert, key) if cert and key else None
        self._tasks = daemon.Tasks()  # each client until its relay, and the ender
        self.relays: set[Relay] = set()
        self._complaint: str | None = None
        self._ender = Ender(lambda key: self._cancel(pgwire.CANCEL_REQUEST + key))

    @property
    def connections(self) -> int:
        return len(self._tasks) + len(self.relays)

    def is_full(self) -> bool:
        """Whether one more session could leave the others, or the log, short of a descriptor."""
        return 2 * self.connections + SPARE_DESCRIPTORS >= os.sysconf("SC_OPEN_MAX")

    def refresh(self) -> None:
        self.door.refresh()
        self.door.roster.ending = self._ender.unfinished
        if self._tls:
            self._tls.refresh()

    def tick(self) -> None:
        self.refresh()
        self._refusals.tick()
        self.door.tick()

    def accept(self, client: socket.socket, public: bool) -> None:
        self._tasks.start(self._open(client, public))

    def end(self, backend: Backend) -> None:
        if self._ender.add(backend):
            self._tasks.start(self._ender.run())

    def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        for relay in list(self.relays):
            relay.abort("shutdown")
        self._refusals.settle()
        self.door.close()

    async def check_upstream(self) -> None:
        """Say at start what the first client would otherwise find out."""
        with suppress(UpstreamError):
            (await self._connect()).close()

    async def _connect(self) -> Stream:
        try:
            server = await self._upstream.connect()
        except UpstreamError as error:
            self._complain(str(error))
            raise
        theirs = server.tls.session.getpeercert(binary_form=True) if server.tls else None
        differs = theirs and self._tls and theirs != self._tls.value.certificate
        self._complain(BINDING_WARNING if differs else None)
        return server

    def _complain(self, complaint: str | None) -> None:
        """Log each change in the server's state once."""
        if complaint != self._complaint:
            level = logging.WARNING if complaint else logging.INFO
            logger.log(level, "%s", complaint or "the server is fine again")
        self._complaint = complaint

    async def _open(self, sock: socket.socket, public: bool) -> None:
        try:
            peer = _identify(sock, public)
            _, client = await asyncio.get_running_loop().connect_accepted_socket(Stream, sock)
        except OSError:  # it has left already
            sock.close()
            return
        relayed = False
        try:
            async with asyncio.timeout(self.settings.handshake_timeout):
                packet = await self._negotiate(client)
            relayed = await self._serve(client, peer, packet)
        except UpstreamError as error:
            client.write(pgwire.fatal(pgwire.CANNOT_CONNECT_NOW, f"doorsign: {error}"))
        except pgwire.ProtocolError as error:
            client.write(pgwire.fatal(pgwire.PROTOCOL_VIOLATION, f"doorsign: {error}"))
        except OSError as error:  # it left, stayed silent, or failed at TLS
            logger.debug("a client never started a session: %r", error)
        finally:
            if not relayed:
                client.close()

    async def _negotiate(self, client: Stream) -> bytes:
        """Settle the encryption, and return the packet that follows."""
        context = self._tls.value.context if self._tls else None
        first = await client.read(lambda unread: bytes(unread[:1]) or None)
        if context and first == pgwire.TLS_HANDSHAKE:
            await client.start_tls(context, None)
        if client.tls and client.tls.session.selected_alpn_protocol() != pgwire.ALPN:
            raise pgwire.ProtocolError(f"direct TLS needs the ALPN protocol {pgwire.ALPN!r}")
        unasked = {pgwire.SSL_REQUEST, pgwire.GSSENC_REQUEST}
        while (packet := await client.read(pgwire.take_packet)) in unasked:
            unasked.remove(packet)
            if packet == pgwire.SSL_REQUEST and context and not client.tls:
                await client.accept_tls(context)
            else:
                client.write(b"N")
        return packet

    async def _serve(self, client: Stream, peer: _Peer, packet: bytes) -> bool:
        """Returns whether a relay has taken the connection over."""
        cancel = packet.startswith(pgwire.CANCEL_REQUEST)
        if not cancel and not packet.startswith(pgwire.PROTOCOL_3[:2]):
            raise pgwire.ProtocolError("expected a startup packet of protocol 3")
        parameters = {} if cancel else pgwire.read_pairs(packet[4:])
        visit = visit_from(parameters, peer.address, peer.server)
        if peer.address and self.settings.allow and not Networks(self.settings.allow).holds(visit):
            self._turn_away(client, visit, "network", f"{peer.address} is not an allowed address")
        elif cancel:  # in plaintext too: before version 17, libpq sends it no other way
            await self._cancel(packet)
        elif peer.needs_tls and not client.tls:
            self._turn_away(client, visit, "plaintext", "TLS is required: set sslmode=require")
        elif pgwire.PROBE_OPTION in parameters:
            self._answer_probe(client, visit)
        else:
            await self._relay(client, peer, visit, packet)
            return True
        return False

    def _turn_away(self, client: Stream, visit: Visit, cause: str, text: str) -> None:
        self._refusals.add(visit, cause)
        client.write(pgwire.fatal(pgwire.NOT_AUTHORIZED, f"doorsign: {text}"))

    def _answer_probe(self, client: Stream, visit: Visit) -> None:
        """The parameter is the answer, and empty for no signal. The server isn't troubled."""
        rule = self.door.ruling(visit).rule
        sentinel = rule.sentinel() if rule else ""
        client.write(pgwire.parameter_status(pgwire.SIGNAL_PARAMETER, sentinel))
        client.write(pgwire.fatal(pgwire.REJECTED, "doorsign: a probe starts no session"))

    async def _cancel(self, packet: bytes) -> None:
        """Our close tells the client that the server has acted, so wait for the server's."""
        server = await self._upstream.connect(local_tls=False)  # which would only slow it
        try:
            server.write(pgwire.packet(packet))
            async with asyncio.timeout(self.settings.handshake_timeout):
                await server.read(lambda _: server.ended or None)
        finally:
            server.transport.abort()

    async def _relay(self, client: Stream, peer: _Peer, visit: Visit, packet: bytes) -> None:
        server = await self._connect()
        same = peer.address == seen_as(server) if peer.address else peer.uid == os.geteuid()
        login = Login(
            self.door, self._refusals, visit, client_tls=bool(client.tls), seen_as_itself=same
        )
        server.write(pgwire.packet(packet))
        Relay(client, server, login, self.settings.login_timeout, self)


def _identity(certificate: Path, key: Path) -> certificates.Identity:
    identity = certificates.identity(certificate, key)
    identity.context.set_alpn_protocols([pgwire.ALPN])
    identity.context.num_tickets = 0  # PostgreSQL resumes no sessions, so its clients expect none
    return identity


def _identify(sock: socket.socket, public: bool) -> _Peer:
    here = sock.getsockname()
    if sock.family == socket.AF_UNIX:
        server = ("localhost", int(here.rpartition(".")[2]))
        return _Peer(None, daemon.peer_process(sock)[1], False, server)
    server = (str(client_address(here[0])), here[1])
    return _Peer(client_address(sock.getpeername()[0]), None, public, server)
