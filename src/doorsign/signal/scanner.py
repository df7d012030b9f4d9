"""Scan a stream at the speed of a substring search.

Nearly all output holds no signal. The `Reader` is woken only around text that might.
"""

import re
from typing import AnyStr, Generic

from doorsign.signal.grammar import Signal
from doorsign.signal.reader import Reader

Chunk = str | bytes | bytearray | memoryview

BLOCK = 1 << 18  # searched several times over, so it should stay in the processor's cache
_CONTEXT = 1 << 13  # what the reader is shown on each side of a hint, colour codes included
_SEAM = 32  # longer than any hint


class _Hints(Generic[AnyStr]):
    """What any signal leaves in raw text: its word, or a colour code in the middle of that word."""

    def __init__(self, literals: tuple[AnyStr, ...], coloured: tuple[AnyStr, AnyStr]) -> None:
        self._literals: tuple[AnyStr, ...] = literals
        self._raw: re.Pattern[AnyStr] = re.compile(coloured[0])
        self._escaped: re.Pattern[AnyStr] = re.compile(coloured[1])

    def found_in(self, text: AnyStr) -> bool:
        upper, lower, escape, backslash = self._literals
        return bool(
            text.rfind(upper) >= 0  # CPython searches backward twice as fast, for a short word
            or text.rfind(lower) >= 0
            or (escape in text and self._raw.search(text))
            or (backslash in text and self._escaped.search(text))
        )


_LITERALS = ("RECUSE", "ecuse", "\x1b", "\\")
_RAW = r"\x1b(?<=[RECUS]\x1b)"
_ESCAPED = r"\\(?<=[RECUS]\\)\\{0,14}(?:u001[bB]|x1b)"
_TEXT = _Hints(_LITERALS, (_RAW, _ESCAPED))
_BYTES = _Hints(tuple(word.encode() for word in _LITERALS), (_RAW.encode(), _ESCAPED.encode()))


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
        if hinted or _BYTES.found_in(self._recent[-_SEAM:] + _encode(block[:_SEAM])):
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
