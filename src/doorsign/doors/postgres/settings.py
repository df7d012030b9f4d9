"""How the proxy is set up, and the set-ups that it refuses."""

import re
import socket
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from doorsign.errors import DoorsignError
from doorsign.policy import client_address
from doorsign.policy.conditions import Network


class Endpoint(NamedTuple):
    """A host and port or, as in libpq, a folder of Unix sockets and a port."""

    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> "Endpoint":
        found = re.fullmatch(r"(/.*)/\.s\.PGSQL\.([0-9]+)", text) or re.fullmatch(
            r"(/.*|\[.+\]|[\w.-]+):([0-9]{1,5})", text
        )
        if not found or int(found[2]) > 65535:
            # The text is not repeated: it may be a URL with a password in it.
            raise DoorsignError("write an address as HOST:PORT, [IPV6]:PORT or /SOCKET/FOLDER:PORT")
        if not found[1].startswith("/"):
            found[1].encode("idna")  # raises, and says why, if no resolver could take it
        return cls(found[1].strip("[]"), int(found[2]))

    @property
    def path(self) -> str | None:
        return f"{self.host}/.s.PGSQL.{self.port}" if self.host.startswith("/") else None

    def addresses(self) -> list[str]:
        try:
            found = socket.getaddrinfo(self.host, self.port, type=socket.SOCK_STREAM)
        except (OSError, UnicodeError) as error:
            raise DoorsignError(f"can't resolve {self.host}: {error}") from None
        return list(dict.fromkeys(str(entry[4][0]) for entry in found))

    def catches(self, other: "Endpoint") -> bool:
        """Whether listening here would receive a connection made to `other`."""
        if self.port != other.port or self.path or other.path:
            return self == other
        ours, theirs = set(self.addresses()), set(other.addresses())
        everywhere = ours & {"0.0.0.0", "::"}
        return bool(ours & theirs or (everywhere and not all(map(is_public, theirs))))

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return self.path or f"{host}:{self.port}"


@dataclass(frozen=True)
class Settings:
    listen: tuple[Endpoint, ...]
    upstream: Endpoint
    tls_cert: Path | None
    tls_key: Path | None
    allow: tuple[Network, ...]
    upstream_tls: Literal["auto", "verify", "unverified", "off"]
    upstream_ca: Path | None
    handshake_timeout: float
    login_timeout: float
    drain_timeout: float
    workers: int

    def __post_init__(self) -> None:
        if not (self.handshake_timeout and self.login_timeout):
            raise DoorsignError("a handshake or login timeout of 0 would let nobody in")
        if bool(self.tls_cert) != bool(self.tls_key):
            raise DoorsignError("--tls-cert and --tls-key go together")
        if self.upstream_ca and self.upstream_tls in ("unverified", "off"):
            raise DoorsignError(
                f"--upstream-ca is of no use with --upstream-tls {self.upstream_tls}"
            )
        if self.upstream.path and (self.upstream_ca or self.upstream_tls not in ("auto", "off")):
            raise DoorsignError("PostgreSQL has no TLS on a Unix socket: use HOST:PORT")
        if any(endpoint.catches(self.upstream) for endpoint in self.listen):
            raise DoorsignError("--listen and --upstream are the same: the proxy would call itself")
        for endpoint in self.listen:
            public = not endpoint.path and any(map(is_public, endpoint.addresses()))
            if public and not (self.tls_cert and self.allow):
                raise DoorsignError(
                    f"{endpoint} is not a loopback address, so it needs a certificate (--tls-cert, "
                    "--tls-key) and the client networks to let in (--allow). The server will see "
                    "only the proxy's address, so pg_hba.conf can't tell clients apart."
                )


def is_public(address: str) -> bool:
    return not client_address(address).is_loopback
