"""Where a site speaks for itself: its headers, and the first lines of a plain text body."""

import re
from collections.abc import Collection
from typing import NamedTuple

_LEAD = r"(?:\d\d:\d\d:[\d.]+ )?[<\s]*"  # as curl -v and wget -S print a header
_STATUS = re.compile(_LEAD + r"HTTP/[\d.]+ (?:(?P<interim>[13]\d\d|200 Connection)|\d{3})")
_HEADER = re.compile("(?i)" + _LEAD + r"(?:x-recuse|recuse-signal):")
_REDIRECT = re.compile("(?i)" + _LEAD + r"location: (/(?!/)[^\s?#]*)")
_BLANK = re.compile(_LEAD + "$")
# curl's and wget's progress and tracing, and what hosts and tools put above their output.
_CHATTER = re.compile(
    r"\s*$|[*>{}] |> ?$|\s*% Total|\s+Dload|[\s\d.:kMG-]+$|curl: |Exit code|--\d{4}-|Resolving "
    r"|Connecting to|HTTP request sent|Length: |Saving to|Contents of "
)
# A document or a program, or a sentence that introduces a quotation.
_QUOTING = re.compile(r"""\s*(?:[<#{\[]|```|---|===|"{3}|'{3}|/[*/])|.*:\s*$""")


class Response(NamedTuple):
    headers: list[str]
    body: list[str]
    moved_to: list[str]  # paths on the same site that it was redirected through


def read(text: str, expected: int, body_lines: int, echoed: Collection[str]) -> list[Response]:
    """`expected` is how many came with their headers. A status line past those is a page's."""
    found = [current := Response([], [], [])]
    in_headers, complete, room = False, False, body_lines
    for line in text.splitlines():
        if expected and (status := _STATUS.match(line)):
            if complete:
                found.append(current := Response([], [], []))
            in_headers, complete, room = True, not status["interim"], body_lines
            expected -= complete
        elif in_headers or (expected and _HEADER.match(line)):  # a filter may take the status line
            in_headers &= not _BLANK.match(line)
            current.headers.extend(filter(_HEADER.match, [line]))
            if not complete and (moved := _REDIRECT.match(line)):
                current.moved_to.append(moved[1])
        elif room and line not in echoed and not _CHATTER.match(line):
            room = 0 if _QUOTING.match(line) else room - 1
            current.body.extend([line] * (not _QUOTING.match(line)))
    return found


def written_out(text: str, expected: int) -> list[Response]:
    """From curl's `%{header_json}`, which follows the body. Any before the last are a page's."""
    *objects, _ = text.rsplit("]\n}", expected)
    blocks = (each.rpartition('{"')[2].splitlines() for each in objects)
    headers = ([line.lstrip('"').replace('":[', ": ", 1) for line in lines] for lines in blocks)
    return [Response([*filter(_HEADER.match, lines)], [], []) for lines in headers]
