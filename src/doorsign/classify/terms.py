"""Find thousands of terms in a text, whatever its script, case, accents and punctuation.

A term is whole words. `klinik*` also matches a longer word that starts so, and `*klinik` one that
ends so. In scripts that don't set words apart, or that join particles to them, any part matches.
A text's keys (its words, their ends, its unspaced characters) rule out most terms with no search.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence

STEM = 4  # the fewest letters beside a star
ENOUGH = 12  # terms of one group, after which no more are looked for

# Hebrew and Arabic, Thai, kana, Han, Hangul.
_UNSPACED = re.compile(r"([\u05d0-\u06ff\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]+)")
_ACCENTS = re.compile(r"[\u0300-\u036f\u064b-\u0655\xad]")
_MARKS = re.compile(r"[\x80-\xbf\u060c\u0964\u2000-\u2bff\u3000-\u303f\u30fb]")
_ASCII_MARKS = bytes(c if chr(c).isalnum() or c > 127 or c == 10 else 32 for c in range(256))
_WORD = re.compile(rf"[^*]+|\*[^*]{{{STEM},}}|[^*]{{{STEM},}}\*")
_STAR = "\ue000"  # a private character, which stands for a term's star while it is folded


def fold(text: str) -> str:
    """Words in lower case without accents, with spaces between them. Lines stay apart."""
    if not text.isascii():
        text = _ACCENTS.sub("", unicodedata.normalize("NFKD", text)).casefold()
        text = unicodedata.normalize("NFC", text).replace("\u0131", "i")
        text = " ".join(_UNSPACED.split(_MARKS.sub(" ", text)))
    return text.encode(errors="replace").lower().translate(_ASCII_MARKS).decode()


class Text:
    def __init__(self, text: str) -> None:
        words = fold(text).replace("\n", " | ").split()  # no term holds a bar, so none spans lines
        self.folded = f" {' '.join(words)} "
        distinct = set(words)
        self.keys = (
            distinct | {f"{w[:STEM]}*" for w in distinct} | {f"*{w[-STEM:]}" for w in distinct}
        )
        if not text.isascii():
            self.keys.update(*filter(_UNSPACED.match, distinct))


class _Term:
    __slots__ = ("given", "group", "keys", "needle")

    def __init__(self, group: str, given: str, folded: str) -> None:
        words = folded.split()
        if "*" in words and _UNSPACED.search(folded):  # where any part matches anyway
            words = [word for word in words if word != "*"]
        if not words or ("*" in folded and not all(map(_WORD.fullmatch, words))):
            raise ValueError(
                f"{given!r} needs a word, with at most one star, beside {STEM} letters"
            )
        self.group, self.given = group, given
        self.keys = [key for word in words for key in _keys(word)]
        before = "" if words[0][0] == "*" or _UNSPACED.match(words[0]) else " "
        after = "" if words[-1][-1] == "*" or _UNSPACED.match(words[-1]) else " "
        self.needle = before + " ".join(words).strip("*") + after

    def span_in(self, text: Text) -> tuple[int, int] | None:
        """Where it first is, to the end of its last word."""
        if not text.keys.issuperset(self.keys):
            return None
        if "*" in self.needle:
            found = re.search(r"\S*".join(map(re.escape, self.needle.split("*"))), text.folded)
            start, end = found.span() if found else (-1, -1)
        else:
            start = text.folded.find(self.needle)
            end = start + len(self.needle)
        if start < 0:
            return None
        if not _UNSPACED.match(self.needle[-1]):
            end = text.folded.index(" ", end - 1)
        return start + self.needle.startswith(" "), end


class Terms:
    """Terms, each in one or more groups."""

    def __init__(self, entries: Sequence[tuple[str, str]]) -> None:
        """Of a group and a term each. Raises ValueError for a term that could never match."""
        lines = "".join(term.replace("\n", " ") + "\n" for _, term in entries)
        folded = fold(lines.replace("*", _STAR)).replace(_STAR, "*").split("\n")[:-1]
        self._entries, self._parts = entries, dict[str, Terms]()
        self._by_key: dict[str, list[_Term]] = {}
        for (group, given), line in zip(entries, folded, strict=True):
            term = _Term(group, given, line)
            self._by_key.setdefault(max(term.keys, key=len), []).append(term)

    def of(self, group: str) -> "Terms":
        if group not in self._parts:
            self._parts[group] = Terms([entry for entry in self._entries if entry[0] == group])
        return self._parts[group]

    def found_in(self, text: Text) -> dict[str, list[str]]:
        """The terms of each group, in order. Of two that overlap, the longer."""
        found: dict[str, list[tuple[tuple[int, int], str]]] = {}
        full: set[str] = set()
        for key in sorted(text.keys & self._by_key.keys()):
            for term in self._by_key[key]:
                if term.group not in full and (span := term.span_in(text)):
                    found.setdefault(term.group, []).append((span, term.given))
                    if len(found[term.group]) == ENOUGH:
                        full.add(term.group)
        return {group: list(_apart(each)) for group, each in found.items()}


def _apart(found: list[tuple[tuple[int, int], str]]) -> Iterator[str]:
    reached = 0
    for (start, end), term in sorted(found, key=lambda each: (each[0][0], -each[0][1], each[1])):
        if start >= reached:
            reached = end
            yield term


def _keys(word: str) -> list[str]:
    """What a text's keys must hold, if it has this word."""
    if word[-1] == "*":
        return [f"{word[:STEM]}*"]
    if word[0] == "*":
        return [f"*{word[-STEM:]}"]
    return list(word) if _UNSPACED.match(word) else [word]
