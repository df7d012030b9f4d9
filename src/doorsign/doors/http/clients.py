"""Who is behind a request, from its headers."""

import base64
import hashlib
from collections.abc import Collection
from contextlib import suppress
from functools import lru_cache

from doorsign.errors import DoorsignError
from doorsign.policy import client_address, values
from doorsign.policy.conditions import Address

MAX_NAME = 256
_MAX_HOP = 64  # more than any address with its port


def basic_user(authorization: str) -> tuple[str | None, str | None]:
    """The name in Basic credentials (RFC 7617), which only the application can check.

    Many APIs take their key in its place. A name that may be one comes with an alias for the log.
    """
    scheme, _, token = authorization.partition(" ")
    try:
        name, colon, password = base64.b64decode(token).partition(b":")
    except ValueError:
        return None, None
    if not (scheme.lower() == "basic" and name and colon):
        return None, None
    may_be_key = b"@" not in name and len(name) >= (20 if len(password) > 1 else 8)
    alias = f"key-{hashlib.sha256(name).hexdigest()[:12]}" if may_be_key else None
    return name.decode(errors="replace")[:MAX_NAME], alias


class Proxies:
    """Those whose X-Forwarded-For is believed."""

    def __init__(self, listed: Collection[str]) -> None:
        entries = [listed] if isinstance(listed, str) else listed
        self._unix = "unix" in entries
        try:
            self._networks = [values.network(entry) for entry in entries if entry != "unix"]
        except ValueError as error:
            raise DoorsignError(f"trusted_proxies: {error}") from None

    def client(self, peer: str | None, forwarded: str) -> Address | None:
        """The nearest hop that isn't listed. Whatever lies left of it is its own claim."""
        address = _address(peer) if peer else None
        if not forwarded or not (self._lists(address) if address else self._unix):
            return address
        for hop in reversed(forwarded.split(",")):
            address = _address(hop.strip()[:_MAX_HOP])
            if not address or not self._lists(address):
                break
        return address

    def _lists(self, address: Address) -> bool:
        return any(address in network for network in self._networks)


@lru_cache(4096)
def _address(text: str) -> Address | None:
    """Some proxies add the port."""
    for host in (text, text.rpartition(":")[0], text.partition("]")[0][1:]):
        with suppress(ValueError):
            return client_address(host)
    return None
