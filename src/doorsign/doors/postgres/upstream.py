"""Connections to the real server."""

import asyncio
import ssl

from doorsign import pgwire
from doorsign.doors import certificates
from doorsign.doors.postgres.listeners import keep_alive
from doorsign.doors.postgres.settings import Settings, is_public
from doorsign.errors import DoorsignError
from doorsign.pgstream import Stream
from doorsign.policy import client_address
from doorsign.policy.conditions import Address
from doorsign.tls import unverified_context


class UpstreamError(DoorsignError):
    """The server can't be used now."""


def seen_as(server: Stream) -> Address | None:
    """The address that the server sees the proxy at. None on a Unix socket."""
    name = server.transport.get_extra_info("sockname")
    return client_address(name[0]) if isinstance(name, tuple) else None


class Upstream:
    def __init__(self, settings: Settings) -> None:
        self._endpoint, self._timeout = settings.upstream, settings.handshake_timeout
        self._mode = "verify" if settings.upstream_ca else settings.upstream_tls
        issuers = certificates.issuers(settings.upstream_ca) if settings.upstream_ca else None
        self._verified = ssl.create_default_context(cadata=issuers)
        # As libpq does: strict checking refuses the certificates of PostgreSQL's own manual.
        self._verified.verify_flags &= ~ssl.VERIFY_X509_STRICT
        self._unverified = unverified_context()

    async def connect(self, local_tls: bool = True) -> Stream:
        """A connection that is ready for its startup packet.

        Without `local_tls`, it is in plaintext wherever TLS is optional.
        """
        try:
            async with asyncio.timeout(self._timeout):
                server = await Stream.connect(self._endpoint.path or self._endpoint)
                try:
                    if not self._endpoint.path:
                        keep_alive(server.transport.get_extra_info("socket"))
                        await self._secure(server, local_tls)
                except BaseException:
                    server.transport.abort()
                    raise
                return server
        except ssl.SSLCertVerificationError as error:
            raise UpstreamError(
                f"can't verify the certificate of the PostgreSQL server at {self._endpoint} "
                f"({error.verify_message}): use the name that it was issued for, and name its "
                "issuer with --upstream-ca"
            ) from None
        except (OSError, pgwire.ProtocolError) as error:
            cause = getattr(error, "strerror", None) or str(error) or "no answer in time"
            raise UpstreamError(
                f"the PostgreSQL server at {self._endpoint} is down or unreachable ({cause})"
            ) from None

    async def _secure(self, server: Stream, local_tls: bool) -> None:
        if self._mode == "off":
            return
        peer = server.transport.get_extra_info("peername")
        local = peer and (not is_public(peer[0]) or client_address(peer[0]) == seen_as(server))
        optional = self._mode == "auto" and local
        if optional and not local_tls:
            return
        context = self._unverified if optional or self._mode == "unverified" else self._verified
        if not await server.request_tls(context, self._endpoint.host) and not optional:
            raise UpstreamError(
                f"the PostgreSQL server at {self._endpoint} offers no TLS: turn ssl on there or, "
                "on a network that you trust, use --upstream-tls off"
            )
