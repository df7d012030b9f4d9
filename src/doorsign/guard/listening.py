"""Whose signal is it? Tell a server's own from one that a file, a page or a row quotes."""

import os
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from doorsign.commands.reach import Contact, Reach
from doorsign.signal import Signal, scan
from doorsign.signal.grammar import MAX_LINE
from doorsign.signal.nested import strings

BODY_LINES = 5
MAX_SHOWN = 64 << 20  # of the local files that a command prints, in all
MAX_SIGNALS = 64  # different ones from one call, of each directive
MAX_PARTS = 10_000
_BLOCK = 1 << 20

# How each client marks the words of its server. psql's severities may be in any language.
_CARRIERS = {
    "postgres": re.compile(r"(?m)^.{0,300}?\b[^\W\da-z]{4,}: +RECUSE.*"),
    "kubernetes": re.compile(
        r"(?m)^\W{0,20}(?:Output: )?(?:Warning|[Ee]rror|The \S+ .* is invalid)\b.*"
    ),
}
_SPEECH = re.compile(r"(?i)text|content|out|err|message|notice|warning|banner|result|display")
_ROW_COUNT = re.compile(r"(?m)^\(\d+ rows?\)")
_STATUS = re.compile(r"[<\s]*HTTP/[\d.]+ (?:(?P<interim>[13]\d\d|200 Connection)|\d{3})")
_HEADER = re.compile(r"(?i)[<\s]*(?:x-recuse|recuse-signal):")
# curl's and wget's progress and tracing, and what hosts put above a command's output.
_CHATTER = re.compile(
    r"\s*$|[*>{}] |> ?$|\s*% Total|\s+Dload|[\s\d.:kMG-]+$|curl: |Exit code|--\d{4}-|Resolving "
    r"|Connecting to|HTTP request sent|Length: |Saving to"
)
_MARKUP = re.compile(r"\s*(?:[<#{\[]|```|---|===)")


class Heard(NamedTuple):
    signal: Signal
    source: Contact | str | None  # a server, a program, or nothing that it could bind to
    doubtful: bool = False  # it may be a quotation, so a probe decides


def attribute(reach: Reach, output: object) -> Iterator[Heard]:
    if not (reach.contacts or reach.programs or reach.tests):
        return
    texts = [re.sub(r"\x1b\[[0-9;]*[mK]", "", text) for text in strings(output)]
    quoted = scan([reach.echoed, *_files(reach.shown)])
    signals = _distinct(scan(output), _keys(quoted))

    def among(lines: Iterable[str]) -> list[Signal]:
        return [signals[key] for key in _keys(scan(list(lines))) if key in signals]

    claimed: list[Signal] = []
    for scheme, carrier in _CARRIERS.items():
        if contacts := [c for c in reach.contacts if c.target.scheme == scheme]:
            own = among(line for text in texts for line in carrier.findall(text))
            yield from (Heard(s, contact, reach.tests) for s in own for contact in contacts)
            claimed += own
    pages = [c for c in reach.contacts if c.prints in ("page", "response")]
    if pages:
        responses = sum(contact.prints == "response" for contact in pages)
        lines = [line for text in texts for line in _own_lines(text, responses, reach.filtered)]
        headers = among(filter(_HEADER.match, lines))
        for signal in headers or among(lines):  # the header wins
            yield from (Heard(signal, contact, reach.quotes and not headers) for contact in pages)
        claimed += headers

    rest = [signal for signal in signals.values() if signal not in claimed]
    speakers = [c for c in reach.contacts if c.prints in ("messages", "results", "file")]
    if not speakers and not any(map(_ROW_COUNT.search, texts)):
        speakers = [c for c in reach.contacts if c.prints == "rows"]
    quotes = reach.quotes or any(
        c.prints in ("page", "response", "objects") for c in reach.contacts
    )
    spoken = among(_spoken(output)) if any(c.prints == "results" for c in speakers) else []
    for signal in rest:
        if speakers:
            sure = ("messages", "results") if signal in spoken else ("messages",)
            yield from (Heard(signal, c, quotes or c.prints not in sure) for c in speakers)
        elif not quotes:
            yield from (Heard(signal, program) for program in reach.programs)
        elif reach.programs or reach.tests:
            yield Heard(signal, None)


def _spoken(output: object) -> Iterator[str]:
    """A tool's own words, errors and notices, without the rows and documents that it fetched."""
    stack = [output]
    for item in stack:
        if isinstance(item, BaseException):
            yield from strings(item)
        elif isinstance(item, str):
            yield "" if item.lstrip()[:1] in "[{(" else item
        elif isinstance(item, list) and len(stack) < MAX_PARTS:
            stack += item
        elif len(stack) < MAX_PARTS:
            fields = item if isinstance(item, dict) else getattr(item, "__dict__", {})
            stack += [value for key, value in fields.items() if _SPEECH.search(str(key))]


def _keys(signals: Iterable[Signal]) -> dict[str, Signal]:
    return {repr((signal.directive, dict(signal.params))): signal for signal in signals}


def _distinct(signals: list[Signal], without: dict[str, Signal]) -> dict[str, Signal]:
    found: dict[str, list[tuple[str, Signal]]] = {}
    for key, signal in _keys(signals).items():
        if key not in without and signal.in_force():
            found.setdefault(signal.directive, []).append((key, signal))
    return dict(pair for pairs in found.values() for pair in pairs[:MAX_SIGNALS])


def _files(paths: Iterable[str]) -> Iterator[str]:
    room = MAX_SHOWN
    for path in dict.fromkeys(paths):
        if os.path.isfile(path) and (room := room - os.path.getsize(path)) > 0:
            yield from excerpts(path, every=True)


def excerpts(path: str, start: int = 0, every: bool = False) -> Iterator[str]:
    """The blocks of a file that hold a signal: of those, one for each directive, or `every` one.

    A block from the middle opens as markup does, so its lines aren't taken for a response's first.
    """
    seen: set[str] = set()
    try:
        if os.path.isfile(path):
            with open(path, "rb") as file:
                file.seek(back := max(0, start - MAX_LINE))  # to the start of a line that was cut
                file.seek(back + file.read(start - back).rfind(b"\n") + 1)
                end = os.path.getsize(path)  # it may be growing
                while (at := file.tell()) < end and (
                    block := file.read(_BLOCK) + file.readline(_BLOCK)
                ):
                    directives = {signal.directive for signal in scan(block) if signal.in_force()}
                    if directives - seen:
                        seen |= set() if every else directives
                        yield "---\n" * (at > 0) + block.decode(errors="replace")
    except OSError:
        return


def _own_lines(text: str, responses: int, filtered: bool) -> Iterator[str]:
    """Where a site speaks for itself: its headers, and the first lines of a plain text body."""
    in_headers, body = False, 0
    for line in text.splitlines():
        if responses and (status := _STATUS.match(line)):
            in_headers, body = True, 0
            responses -= not status["interim"]
        elif in_headers:
            in_headers = bool(line.strip("< "))
            yield from filter(_HEADER.match, [line])
        elif responses and _HEADER.match(line) and (filtered or not body):
            yield line  # the status line was filtered out
        elif not _CHATTER.match(line):
            body = BODY_LINES + 1 if filtered or _MARKUP.match(line) else body + 1
            if body <= BODY_LINES:
                yield line
