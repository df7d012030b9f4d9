"""What a signal binds to: a server's URL, `command:NAME` or `tool:NAME`."""

import re
from collections.abc import Sequence
from functools import cached_property, lru_cache

from doorsign.errors import DoorsignError
from doorsign.target import Target

URLS = r"(?i)\b[a-z][a-z0-9+]{1,20}://[^\s\"'<>`\\)]+"

_CONNECTS = r"ssh|scp|sftp|rsync|ansible|pdsh|connect|\bhost|\s-h\s|\w@\w"
_LOCAL_NAMES = ("localhost", "127.0.0.1", "::1", "0.0.0.0")


def of(target: Target) -> str:
    if not (section := target.section):
        return str(target)
    from urllib.parse import quote

    return f"{target}/{quote(section, errors='replace')[:200]}"


@lru_cache(maxsize=4096)
def target(subject: str) -> Target | None:
    """None for a command or a tool."""
    try:
        return None if subject.startswith(("command:", "tool:")) else Target.parse(subject)
    except DoorsignError:
        return None


@lru_cache(maxsize=4096)
def host_of(subject: str) -> str:
    """Subjects that differ in this never cover each other. It is far quicker than `target`."""
    host = subject.partition("://")[2].rpartition(":")[0].strip("[]").removesuffix(".")
    if not host.isascii() and (server := target(subject)):
        return server.host.removesuffix(".")
    return "localhost" if host in _LOCAL_NAMES else host


def same_server(one: Target, other: Target) -> bool:
    """Whatever the client or the user. A site is the same on its two usual ports."""
    hosts = [each.host.removesuffix(".") for each in (one, other)]
    same_host = hosts[0] == hosts[1] or all(host in _LOCAL_NAMES for host in hosts)
    web = {(each.scheme, each.port) for each in (one, other)} == {("http", 80), ("https", 443)}
    return same_host and (one.port == other.port or (web and not one.is_local))


def covers(bound: str, called: str) -> bool:
    wide, narrow = target(bound), target(called)
    if not wide or not narrow:
        return bound == called
    return same_server(wide, narrow) and wide.section in ("", narrow.section)


class Text:
    """Text that can't otherwise be read."""

    def __init__(self, text: str) -> None:
        self._text, self._lower = text, text.lower()

    @cached_property
    def _urls(self) -> dict[str, Target]:
        """Those whose server is plain."""
        urls = (url for url in set(re.findall(URLS, self._text)) if "host=" not in url)
        return {
            url: found for url in urls if (found := target(re.sub(r"\+\w+:", ":", url, count=1)))
        }

    def names(self, subject: str, aliases: Sequence[str]) -> bool:
        """Whether it names this server."""
        host = host_of(subject)
        names = [*(_LOCAL_NAMES if host == "localhost" else [host]), *map(str.lower, aliases)]
        if not (any(name in self._lower for name in names) and (server := target(subject))):
            return False
        # A URL that has the server's alias may lead anywhere, so it counts as any other words do.
        urls = {
            u: t for u, t in self._urls.items() if t.host == server.host or t.host not in aliases
        }
        if any(covers(subject, of(other)) for other in urls.values()):
            return True
        rest = re.sub(URLS, lambda url: " " if url[0] in urls else url[0], self._text).lower()
        # So much is on this machine that only a port says which server is meant.
        if server.is_local and not re.search(rf"(?<![\w.]){server.port}(?![\w.])", rest):
            return False
        for name in names:
            # A one-word name may be any word, so it counts only in text that is about connecting.
            plain = "." in name or server.is_local
            if plain or re.search(_CONNECTS, rest):
                before = r"(?<![\w.-])" if plain else r"(?:(?<![\w.=/-])|://|host=)"
                ports = re.findall(rf"{before}{re.escape(name)}(?!\.?[\w-])(?::(\d+))?", rest)
                if {*ports} & {"", str(server.port)}:
                    return True
        return False
