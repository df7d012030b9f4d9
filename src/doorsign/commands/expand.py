"""From a word in the syntax tree to the strings that a program receives."""

import re
from collections.abc import Callable, Iterator
from itertools import islice

from tree_sitter import Node

from doorsign.commands.reach import UNKNOWN

MAX_FIELDS = 1000  # from one word

_BREAK = "\x01"  # where one field ends and the next starts
_HIDE = str.maketrans("{},", "\x02\x03\x04")  # quoted, these take no part in brace expansion
_SHOW = str.maketrans("\x02\x03\x04", "{},")
_LITERAL = re.compile(r"[\w./@:=-]+")
_BRACES = r"\{(?:([^{},]*,[^{}]*)|(\d{1,9})\.\.(\d{1,9}))\}"
_PARAMETER = r"\$\{?(\w+|[@*])(?:\[(\d{1,9}|[@*])\])?\}?"


def text_of(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")


class Expander:
    """A variable is a list, as an array is. One that isn't set may be, in the agent's shell."""

    def __init__(
        self,
        variable: Callable[[str], list[str] | None],
        output: Callable[[Node], str | None],
        spend: Callable[[int], None],
    ) -> None:
        self._variable, self._output, self._spend = variable, output, spend

    def fields(self, *nodes: Node) -> list[str]:
        return [field for node in nodes for field in self._fields(node)]

    def _fields(self, node: Node) -> list[str]:
        if node.type in ("word", "command_name") and _LITERAL.fullmatch(text := text_of(node)):
            return [text]
        whole = self._expand(node, quoted=False)
        pieces = [piece for piece in whole.split(_BREAK) if piece]
        if not pieces:
            return [""] if node.type in ("string", "raw_string") else []
        found = list(islice((f for piece in pieces for f in _braces(piece)), MAX_FIELDS + 1))
        found[MAX_FIELDS:] = [UNKNOWN] * (len(found) > MAX_FIELDS)
        self._spend(sum(map(len, found)))
        return [field.translate(_SHOW) for field in found]

    def value(self, node: Node | None) -> str:
        """As on the right of an assignment: one string."""
        whole = self._expand(node, quoted=True) if node else ""
        return whole.replace(_BREAK, " ").translate(_SHOW)

    def _expand(self, node: Node, quoted: bool) -> str:
        text = text_of(node)
        match node.type:
            case "word":
                if text == "~" or text.startswith("~/"):
                    text = (self._variable("HOME") or [UNKNOWN])[0] + text[1:]
                return re.sub(r"(?s)\\(.)", lambda m: m[1].strip("\n").translate(_HIDE), text)
            case "raw_string":
                return text[1:-1].translate(_HIDE)
            case "ansi_c_string":
                plain = text[2:-1].encode("latin-1", "backslashreplace")
                return plain.decode("unicode_escape", "replace").translate(_HIDE)
            case "string":
                return self._between(node, node.start_byte + 1, node.end_byte - 1)
            case "heredoc_body":
                return self._between(node, node.start_byte, node.end_byte)
            case "concatenation" | "command_name" | "translated_string":
                return "".join(self._expand(part, quoted) for part in node.children)
            case "simple_expansion" | "expansion":
                values = self._parameter(node, text.strip())
            case "command_substitution":
                output = self._output(node)
                values = [UNKNOWN if output is None else output.rstrip("\n")]
            case "process_substitution" | "arithmetic_expansion":
                self._output(node)
                return UNKNOWN
            case _:
                return text
        self._spend(sum(map(len, values)))
        split = values if quoted else [field for value in values for field in value.split()]
        return _BREAK.join(split).translate(_HIDE)

    def _between(self, node: Node, start: int, end: int) -> str:
        """Text in double quotes, or a here-document: only its expansions are replaced."""
        raw, base, parts = node.text or b"", node.start_byte, []

        def literal(upto: int) -> str:
            text = raw[start - base : upto - base].decode(errors="replace")
            return re.sub(r'\\([$`"\\])|\\\n', r"\1", text).translate(_HIDE)

        for child in node.named_children:
            if not child.type.endswith("_content"):
                text = child.text or b""  # the grammar counts the space before it as its own
                begins = child.start_byte + len(text) - len(text.lstrip())
                parts += [literal(begins), self._expand(child, quoted=True)]
                start = child.end_byte
        return "".join(parts) + literal(end)

    def _parameter(self, node: Node, text: str) -> list[str]:
        if plain := re.fullmatch(_PARAMETER, text):
            values, index = self._variable(plain[1]), plain[2] or "0"
            if values is None:
                return [UNKNOWN]
            whole = plain[1] in "@*" or index in "@*"
            return values if whole else values[int(index) : int(index) + 1]
        parts = node.named_children
        rest = "".join(self.value(part) for part in parts[1:])
        operator = node.child_by_field_name("operator")
        if parts and operator and operator.start_byte == parts[0].end_byte:
            known = self._variable(text_of(parts[0]))
            if text_of(operator) in (":-", "-", ":=", "="):
                return known[:1] if known and known[0] else [rest]
            if text_of(operator) in (":?", "?") and known:
                return known[:1]
        return [UNKNOWN]


def _braces(word: str) -> Iterator[str]:
    found = "{" in word and len(word) < 1000 and re.search(_BRACES, word)
    if not found:
        yield word
        return
    listed, first, last = found.groups()
    width = len(first) if first and first.startswith("0") else 0
    numbers = () if listed else range(int(first), int(last) + 1)
    for choice in listed.split(",") if listed else (f"{n:0{width}}" for n in numbers):
        yield from _braces(word[: found.start()] + choice + word[found.end() :])
