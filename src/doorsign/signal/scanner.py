"""Scan a stream at the speed of a substring search.

Nearly all output holds no signal. The `Reader` is woken only around text that might.
"""

import re
from collections.abc import Callable
from typing import AnyStr, Generic

from doorsign.signal.grammar import Signal
from doorsign.signal.reader import Reader

Chunk = str | bytes | bytearray | memoryview

BLOCK = 1 << 18  # searched several times over, so it should stay in the processor's cache
_CONTEXT = 1 << 13  # what the reader is shown on each side of a hint, colour codes included
_SEAM = 80  # longer than any hint, and than any colour code

_LITERALS = ("RECUSE", "ecuse", "\x1b", "\\")
# The word, with a terminal's codes anywhere in it: each begins with ESC or \, and ends in a letter.
# It opens with the rarest letter, because `re` skips ahead to a leading literal.
_CODE = r"[0-9;:?\[(][A-Za-z]"
_COLOURED = (
    rf"U(?=SE(?![A-Z])|S?[\x1b\\])(?:(?<=RECU)|(?<={_CODE}ECU)|(?<={_CODE}CU)|(?<={_CODE}U))"
)


class _Hints(Generic[AnyStr]):
    """What any signal leaves in raw text: the word RECUSE, or a header's name."""

    def __init__(self, spell: Callable[[str], AnyStr]) -> None:
        self._literals: list[AnyStr] = [spell(literal) for literal in _LITERALS]
        self._coloured: re.Pattern[AnyStr] = re.compile(spell(_COLOURED))

    def found_in(self, text: AnyStr) -> bool:
        word, header, escape, backslash = self._literals
        if text.rfind(header) >= 0:  # CPython searches backward twice as fast, for a short word
            return True
        if escape in text or backslash in text:
            return bool(self._coloured.search(text))
        return text.rfind(word) >= 0

    def found_at_edge(self, text: AnyStr) -> bool:
        """For a few characters that may start in the middle of a colour code."""
        return self._literals[1] in text or bool(self._coloured.search(text))


_TEXT, _BYTES = _Hints(str), _Hints(str.encode)


class Scanner:
    """Finds signals in text or UTF-8 that is cut anywhere, in constant memory.

    `feed` returns the signals that its chunk completed. `close` returns the rest.
    """

    def __init__(self) -> None:
        self._reader: Reader | None = None
        self._recent = b""
        self._quiet = 0  # how much has passed since the last hint

    def feed(self, chunk: Chunk) -> list[Signal]:
        found = []
        for start in range(0, len(chunk), BLOCK):
            block = chunk[start : start + BLOCK]
            found += self._feed_block(block if isinstance(block, str) else bytes(block))
        return found

    def close(self) -> list[Signal]:
        reader, self._reader, self._recent = self._reader, None, b""
        return reader.feed(b"", final=True) if reader else []

    def _feed_block(self, block: str | bytes) -> list[Signal]:
        hinted = _TEXT.found_in(block) if isinstance(block, str) else _BYTES.found_in(block)
        found = []
        if hinted or _BYTES.found_at_edge(self._recent[-_SEAM:] + _encode(block[:_SEAM])):
            if not self._reader:
                self._reader = Reader()
                self._reader.feed(self._recent)
            found = self._reader.feed(_encode(block))
            self._quiet = 0
        elif self._reader:
            found = self._reader.feed(_encode(block[:_CONTEXT]))
            self._quiet += len(block)
            if self._quiet >= _CONTEXT:
                found += self._reader.feed(b"", final=True)
                self._reader = None
        self._recent = (self._recent + _encode(block[-_CONTEXT:]))[-_CONTEXT:]
        return found


def _encode(text: str | bytes) -> bytes:
    return text.encode(errors="replace") if isinstance(text, str) else text
