"""What a signal binds to: a server's URL, `command:NAME` or `tool:NAME`."""

import re
from collections.abc import Sequence
from functools import lru_cache
from urllib.parse import quote

from doorsign.errors import DoorsignError
from doorsign.guard.calls import URLS
from doorsign.target import Target

_CONNECTS = re.compile(r"(?i)ssh|scp|sftp|rsync|ansible|pdsh|connect|\bhost|\s-h\s|\w@\w")
_LOCAL_NAMES = ("localhost", "127.0.0.1", "::1", "0.0.0.0")


def of(target: Target) -> str:
    section = quote(target.section, errors="replace")[:200]
    return f"{target}/{section}" if section else str(target)


@lru_cache(maxsize=1024)
def target(subject: str) -> Target | None:
    """None for a command or a tool."""
    try:
        return None if subject.startswith(("command:", "tool:")) else Target.parse(subject)
    except DoorsignError:
        return None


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


def named_in(text: str, subject: str, aliases: Sequence[str] = ()) -> bool:
    """Whether text that we can't otherwise read names this server."""
    server = target(subject)
    if not server:
        return False
    names = [*(_LOCAL_NAMES if server.host in _LOCAL_NAMES else [server.host]), *aliases]
    if not any(name.lower() in text.lower() for name in names):
        return False

    def unless_known(found: re.Match[str]) -> str:
        other = target(re.sub(r"\+\w+:", ":", found[0], count=1))
        if (
            other
            and "host=" not in found[0]
            and (other.host not in aliases or other.host == server.host)
        ):
            urls.append(of(other))
            return " "
        return found[0]

    urls: list[str] = []
    rest = URLS.sub(unless_known, text)
    if any(covers(subject, url) for url in urls):
        return True
    # So much is on this machine that only a port says which server is meant.
    if server.is_local and not re.search(rf"(?<![\w.]){server.port}(?![\w.])", rest):
        return False
    for name in names:
        # A one-word name may be any word, so it counts only in text that is about connecting.
        plain = "." in name or server.is_local
        if not plain and not _CONNECTS.search(rest):
            continue
        before = r"(?<![\w.-])" if plain else r"(?:(?<![\w.=/-])|://|host=)"
        for found in re.finditer(rf"(?i){before}{re.escape(name)}(?!\.?[\w-])(?::(\d+))?", rest):
            if found[1] in (None, str(server.port)):
                return True
    return False
