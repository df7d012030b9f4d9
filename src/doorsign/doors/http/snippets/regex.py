"""A policy's patterns as regular expressions, in which nothing is syntax to any of the servers."""

import re
import textwrap
from collections.abc import Iterable

MAX_LENGTH = 4000  # of one expression: nginx reads no word over 4,096 bytes


def literal(text: str) -> str:
    """For an expression over bytes."""
    return re.sub(rb"[^\w/-]", lambda odd: rb"\x%02x" % ord(odd[0]), text.encode()).decode()


def any_of(choices: Iterable[str]) -> list[str]:
    """In as few expressions as will hold them."""
    lines = textwrap.wrap(
        " ".join(choices), MAX_LENGTH, break_long_words=False, break_on_hyphens=False
    )
    return [f"(?:{line.replace(' ', '|')})" for line in lines]


def whole(choices: Iterable[str]) -> list[str]:
    return [rf"(?s)\A{expression}\z" for expression in any_of(choices)]


def pcre(pattern: str) -> str:
    """Over UTF-8 bytes. A `*` that has found its text never goes back."""
    one = r"[^\x80-\xbf][\x80-\xbf]*+"
    first, *rest = (one.join(map(literal, part.split("?"))) for part in pattern.split("*"))
    middle = "".join(f"(?>.*?{part})" for part in rest[:-1])
    return f"{first}{middle}.*{rest[-1]}" if rest else first


def re2(pattern: str) -> str:
    """Over characters, as Go reads it."""
    special = {"*": ".*", "?": "."}
    return "".join(special.get(c) or (literal(c) if c.isascii() else c) for c in pattern)
