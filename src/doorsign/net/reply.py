"""Where an HTTP response carries a signal. It holds no socket."""

from collections.abc import Iterable

from doorsign.signal import Signal, scan

TOP_LINES = 5
TOP_BYTES = 4096

Headers = tuple[tuple[str, str], ...]  # with names in lower case


def header(headers: Headers, name: str) -> str:
    return next((value for key, value in headers if key == name), "")


def _carriers(headers: Iterable[tuple[str, str]]) -> list[str]:
    names = ("recuse-signal", "x-recuse")
    return [f"{name}: {value}" for name, value in headers if name.lower() in names]


def header_lines(headers: Iterable[tuple[str, str]]) -> list[str]:
    """For the guard to read. A header that can't be read is a broken line, which means deny."""
    return [line if scan(line) else "X-Recuse: deny" for line in _carriers(headers)]


def header_signals(headers: Headers) -> list[Signal]:
    return scan(_carriers(headers)) or scan(header_lines(headers))


def body_signals(headers: Headers, body: Iterable[bytes]) -> list[Signal]:
    """At the top of plain text, of which no more is read. A web page may only be quoting one."""
    if not (header(headers, "content-type") or "text/plain").lower().startswith("text/plain"):
        return []
    top = b""
    for piece in body:
        top += piece
        if len(top) >= TOP_BYTES or top.count(b"\n") >= TOP_LINES:
            break
    return scan(top[:TOP_BYTES].splitlines()[:TOP_LINES])
