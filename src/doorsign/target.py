"""A server that can be contacted. Most commands parse no URL, so urllib is imported late."""

import posixpath
from typing import NamedTuple

from doorsign.errors import DoorsignError

DEFAULT_PORTS = {"ssh": 22, "postgres": 5432, "http": 80, "https": 443, "kubernetes": 443}
AGENT_PREFIX = "ai-agent"  # of the name that an agent gives a server, in any letter case


class Target(NamedTuple):
    """Where a URL leads. It never holds the URL's password."""

    scheme: str
    host: str
    port: int
    user: str | None = None
    path: str = ""

    @classmethod
    def parse(cls, url: str) -> "Target":
        from urllib.parse import parse_qsl, unquote, urlsplit

        # The messages don't repeat the URL, which may hold a password.
        try:
            parts = urlsplit(url.strip())
            host, port = (parts.hostname or "").encode("idna").decode(), parts.port
        except ValueError:
            raise DoorsignError("the URL's host or port is not valid") from None
        scheme = "postgres" if parts.scheme == "postgresql" else parts.scheme
        if scheme not in DEFAULT_PORTS or not host:
            raise DoorsignError("write the URL as ssh://, postgres://, http:// or https://HOST")
        if host.lower().startswith("%2f"):
            raise DoorsignError("the URL names a Unix socket: give a host and port")
        user = unquote(parts.username) if parts.username else None
        if scheme == "postgres":  # libpq takes it from here too
            user = dict(parse_qsl(parts.query)).get("user", user)
        return cls(scheme, host, DEFAULT_PORTS[scheme] if port is None else port, user, parts.path)

    @property
    def authority(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def is_local(self) -> bool:
        loopback = self.host.startswith("127.") and self.host.replace(".", "").isdigit()
        return loopback or self.host in ("localhost", "::1", "0.0.0.0")

    @property
    def section(self) -> str:
        """The first segment of an HTTP path, as a server would read it. Empty for the root."""
        if self.scheme not in ("http", "https"):
            return ""
        from urllib.parse import unquote

        return posixpath.normpath("/" + unquote(self.path)).lstrip("/").partition("/")[0]

    @property
    def login(self) -> str:
        """The URL's user or, as ssh and psql would have it, this one."""
        import getpass

        try:
            return self.user or getpass.getuser()
        except (KeyError, OSError):
            return "nobody"

    @property
    def with_user(self) -> str:
        from urllib.parse import quote

        user = f"{quote(self.user, errors='replace', safe='')}@" if self.user else ""
        return f"{self.scheme}://{user}{self.authority}"

    def __str__(self) -> str:
        return f"{self.scheme}://{self.authority}"
