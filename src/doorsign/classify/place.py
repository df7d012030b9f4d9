"""Where a name leads: by `resolve`, by the hosts file, and only then by DNS."""

import re
from collections.abc import Sequence
from contextlib import suppress

from doorsign.classify import tunnels
from doorsign.classify.observation import Place
from doorsign.errors import DoorsignError
from doorsign.net.dial import evident_addresses, is_address, look_up
from doorsign.quoting import printable
from doorsign.target import Target

HOSTS_FILE = "/etc/hosts"

_ENTRY = re.compile(r"\+?([^:\s]+):(\d{1,5}|\*):(.+)", re.ASCII)


class Resolve:
    """Entries as curl's `--resolve HOST:PORT:ADDRESS[,ADDRESS]`. `*` is any host, or any port."""

    def __init__(self, entries: Sequence[str] = ()) -> None:
        self._addresses: dict[tuple[str, str], tuple[str, ...]] = {}
        for entry in [entries] if isinstance(entries, str) else entries:
            found = _ENTRY.fullmatch(entry.strip())
            addresses = tuple(each.strip("[] ") for each in found[3].split(",")) if found else ()
            if not (found and all(map(is_address, addresses))):
                raise DoorsignError(f"write {printable(entry)!r} as HOST:PORT:ADDRESS")
            host = Target.parse(f"http://{found[1]}").host.removesuffix(".")
            self._addresses[host, found[2].lstrip("0")] = addresses

    def of(self, target: Target) -> tuple[str, ...]:
        keys = ((host, port) for host in (target.host, "*") for port in (str(target.port), "*"))
        return next(filter(None, map(self._addresses.get, keys)), ())


def known_place(target: Target, resolve: Resolve) -> Place:
    """What can be told with no traffic. It has no addresses if only DNS could give them."""
    if addresses := resolve.of(target):
        return Place(addresses, mapped=True)
    if addresses := evident_addresses(target.host):
        return Place(addresses)
    addresses = _in_hosts_file(target.host)
    return Place(addresses, mapped=bool(addresses))


def locate(target: Target, resolve: Resolve, timeout: float) -> Place:
    place = known_place(target, resolve)
    addresses = place.addresses or look_up(target.host, timeout)
    listener, tunnel = tunnels.behind(addresses, target.port)
    return Place(addresses, place.mapped, tunnel, listener)


def _in_hosts_file(host: str) -> tuple[str, ...]:
    with suppress(OSError), open(HOSTS_FILE, encoding="utf-8-sig", errors="replace") as file:
        rows = (line.partition("#")[0].split() for line in map(str.lower, file) if host in line)
        return tuple(row[0] for row in rows if host in row[1:] and is_address(row[0]))
    return ()
