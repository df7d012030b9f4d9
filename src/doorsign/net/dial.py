"""From a name to a connected socket, before a deadline."""

import socket
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import TypeVar

from doorsign.errors import DoorsignError

MAX_SECONDS = 3600
MAX_ADDRESSES = 8

T = TypeVar("T")
R = TypeVar("R")


class Deadline:
    """A socket's own timeout starts again with each byte, so a slow server could outlast it."""

    def __init__(self, seconds: float) -> None:
        if not 0 < seconds <= MAX_SECONDS:
            raise DoorsignError(f"the timeout must be over 0 seconds, and at most {MAX_SECONDS}")
        self._end = time.monotonic() + seconds

    def left(self) -> float:
        if (seconds := self._end - time.monotonic()) <= 0:
            raise TimeoutError
        return seconds


def is_address(host: str) -> bool:
    try:
        ip_address(host)
    except ValueError:
        return False
    return True


def is_loopback(host: str) -> bool:
    """Of an address, or of a name that needs no look-up to say so (RFC 6761 §6.3)."""
    if not is_address(host):
        return f".{host}".endswith((".localhost", ".localhost."))
    return unmapped(host).is_loopback or unmapped(host).is_unspecified


def unmapped(address: str | bytes) -> IPv4Address | IPv6Address:
    """`::ffff:127.0.0.1` is 127.0.0.1."""
    return getattr(parsed := ip_address(address), "ipv4_mapped", None) or parsed


def evident_addresses(host: str) -> tuple[str, ...]:
    """Those that need no look-up."""
    if is_address(host):
        return (host,)
    return ("127.0.0.1", "::1") if is_loopback(host) else ()


def in_threads(work: Callable[[T], R], items: Iterable[T], seconds: float) -> dict[T, R]:
    """The results that came in time. Work that raises has none, and slow work is left behind."""
    import threading

    results: dict[T, R] = {}

    def attempt(item: T) -> None:
        with suppress(Exception):
            results[item] = work(item)

    threads = [threading.Thread(target=attempt, args=[item], daemon=True) for item in items]
    for thread in threads:
        thread.start()
    end = time.monotonic() + seconds
    for thread in threads:
        thread.join(max(0, end - time.monotonic()))
    return results.copy()


def look_up(host: str, timeout: float) -> tuple[str, ...]:
    """In a thread, since a look-up can't be cut off."""
    found = in_threads(
        lambda h: socket.getaddrinfo(h, None, 0, socket.SOCK_STREAM), [host], timeout
    )
    return tuple(dict.fromkeys(str(answer[4][0]) for answer in found.get(host, ())))


def connect(addresses: Sequence[str], port: int, deadline: Deadline) -> socket.socket:
    """To the first address that answers. Each has an equal share of the time. Raises OSError."""
    addresses, errors = addresses[:MAX_ADDRESSES], []
    for tried, address in enumerate(addresses):
        try:
            patience = deadline.left() / (len(addresses) - tried)
            return socket.create_connection((address, port), patience)
        except OSError as error:
            errors.append(error)
    deadline.left()  # the look-up may have taken all of it
    raise errors[0] if errors else OSError("the name doesn't resolve")


def cause(error: OSError) -> str:
    """In a few words, without the error's number or OpenSSL's line of source."""
    if isinstance(error, TimeoutError):
        return "timed out"
    if message := getattr(error, "verify_message", None):
        return f"the certificate doesn't verify: {message}"
    if code := getattr(error, "reason", None):
        if code in ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE"):
            return "the port doesn't speak TLS"
        return f"TLS failed: {code.lower().replace('_', ' ')}"
    return error.strerror or str(error) or type(error).__name__
