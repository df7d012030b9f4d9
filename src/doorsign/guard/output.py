"""Parts of a call's output: the files that hold it, a tool's own words, and what it fetched."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress

from doorsign.guard import tools
from doorsign.quickjson import loads
from doorsign.signal import scan
from doorsign.signal.grammar import MAX_LINE
from doorsign.signal.nested import strings

MAX_PARTS = 10_000
_BLOCK = 1 << 20

_SPEECH = r"(?i)text|content|out|err|message|notice|warning|banner|result|display"
_DOCUMENT = re.compile(r"(?i)body|description|comment|snippet|excerpt|patch|diff|markdown|html")


def spoken(output: object) -> Iterator[str]:
    """A tool's own words, errors and notices, without the rows that it fetched."""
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
            stack += [value for key, value in fields.items() if re.search(_SPEECH, str(key))]


def documents(output: object) -> Iterator[str]:
    """What anyone may have written, such as an issue's body, after its first line."""
    for key, text in tools.leaves(output):
        if _DOCUMENT.search(key):
            yield text.partition("\n")[2]
        elif text.startswith(("[", "{")):
            with suppress(ValueError, RecursionError):
                yield from documents(loads(text))


def excerpts(path: str, start: int = 0, every: bool = False) -> Iterator[str]:
    """The blocks of a file that hold a signal: of those, one for each directive, or `every` one.

    A block from the middle opens as markup does, so its lines aren't taken for a response's first.
    """
    seen: set[str] = set()
    if not os.path.isfile(path):
        return
    with suppress(OSError), open(path, "rb") as file:
        file.seek(back := max(0, start - MAX_LINE))  # to the start of a line that was cut
        file.seek(back + file.read(start - back).rfind(b"\n") + 1)
        end = os.path.getsize(path)  # it may be growing
        while (at := file.tell()) < end and (block := file.read(_BLOCK) + file.readline(_BLOCK)):
            directives = {signal.directive for signal in scan(block) if signal.in_force()}
            if directives - seen:
                seen |= set() if every else directives
                yield "---\n" * (at > 0) + block.decode(errors="replace")
