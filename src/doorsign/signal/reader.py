"""Tell a sentinel from a mention of one, in text that arrives in pieces.

Each verdict depends on at most BEHIND characters before a candidate and AHEAD after it. That makes
reading linear, its memory constant, and its result the same wherever the text was cut.
"""

import codecs
import re
from collections.abc import Callable

from doorsign.signal.grammar import DIRECTIVES, MAX_LINE, Signal, parse

BEHIND = 256
AHEAD = MAX_LINE + 64

_MARGIN = " \t\ufeff\xa0│┃║█"  # indentation, a byte order mark, the side of a drawn box
_ASCII_SIDES = "|#*"  # these are a box only if the line also ends with one

_CANDIDATE = re.compile(r"R(?:ECUSE|ecuse)|recuse")
_TOKEN = re.compile(r"RECUSE/[0-9]")
# Version 0.2 shows the header's value without the token. Matched at the "recuse" in its name.
_BARE_HEADER = re.compile(
    r"(?i:(?<=x-)recuse|recuse-signal)[\"']?:[ \t]*\[?[\"']?"
    rf"(?=(?i:{'|'.join(DIRECTIVES)})\b|[a-z-]+[ \t]*(?:[;\"'\r\n]|\Z))"
)
# The forms that articles show and operators copy: "RECUSE: text", "RECUSE  text", "RECUSE - text".
_LOOSE = re.compile(r"RECUSE(?::[ \t]|  | [-\u2013\u2014] )[ \t]*(?!RECUSE/)[^\W\d_]")
# A sentinel ends with its line, with the string that holds it, or where the next one starts.
_END = re.compile(r"[\r\n\"\0]|'(?![\w/])|(?P<next>[ \t,](?=RECUSE/[0-9]))")
# In data, that is, and not in prose or a program's source.
_BEFORE_STRING = re.compile(
    r"(?:[\[{:]|(?:[\"'\]}\d]|true|false|null),|(?:Error|Exception)\("
    r"|(?:stdout|stderr|output|text|content|message|msg)=)\Z"
)
_DIFF = re.compile(r"\+|-(?!-| \S)")

_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}


def _unescape(escape: re.Match[str]) -> str:
    code = escape[1]
    return chr(int(code[1:], 16)) if len(code) > 1 else _ESCAPES.get(code, code)


class _Rewriter:
    """`re.sub` on a stream: the start of a match is held back until the rest has come."""

    def __init__(self, whole: str, start: str, new: str | Callable[[re.Match[str]], str]) -> None:
        self._whole, self._start, self._new = re.compile(whole), re.compile(start + r"\Z"), new
        self._held = ""

    def feed(self, text: str, final: bool) -> str:
        text = self._held + text
        start = None if final else self._start.search(text, max(0, len(text) - 64))
        self._held = start[0] if start else ""
        return self._whole.sub(self._new, text[: start.start()] if start else text)


class Reader:
    """Finds every signal in a stream of UTF-8. Thorough, where `Scanner` is also fast."""

    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        # Escapes of JSON and of Python's repr, through as many as four layers of quoting.
        self._escapes = _Rewriter(
            r"\\\\{0,14}+([nrt/\"']|u[0-9a-fA-F]{4}|x1b)",
            r"\\{1,15}(?:u[0-9a-fA-F]{0,3}|x1?)?",
            _unescape,
        )
        self._colours = _Rewriter(
            r"\x1b(?:\[[0-9;:?]{0,48}[A-Za-z]|\(B)", r"\x1b(?:\[[0-9;:?]{0,48}|\()?", ""
        )
        self._text = ""
        self._judged = 0  # candidates before this index have had their verdict
        self._chained = -1  # the index of a token that directly follows another sentinel

    def feed(self, data: bytes, final: bool = False) -> list[Signal]:
        new = self._escapes.feed(self._decoder.decode(data, final), final)
        text = self._text = self._text + self._colours.feed(new, final)
        complete = len(text) if final else max(text.rfind("\n"), len(text) - AHEAD, self._judged)
        found = []
        for candidate in _CANDIDATE.finditer(text, self._judged):
            if candidate.start() >= complete:
                break
            if signal := self._judge(candidate.start()):
                found.append(signal)
        dropped = max(0, complete - BEHIND)
        self._text, self._judged = text[dropped:], complete - dropped
        self._chained -= dropped
        return found

    def _judge(self, at: int) -> Signal | None:
        text = self._text
        if _TOKEN.match(text, at):
            if at == self._chained or self._starts_line(at):
                return parse(self._sentinel(at))
        elif header := _BARE_HEADER.match(text, at, at + AHEAD):
            name = at - 2 if text.endswith(("x-", "X-"), 0, at) else at
            if self._starts_line(name, prompt="<"):  # as curl -v prints a response's headers
                return parse("RECUSE/0.2 " + self._sentinel(header.end()))
        elif _LOOSE.match(text, at, at + AHEAD) and self._starts_line(at):
            return Signal("deny", {}, None)
        return None

    def _sentinel(self, at: int) -> str:
        end = _END.search(self._text, at, at + AHEAD)
        if end and end["next"]:
            self._chained = end.end()
            return self._text[at : end.start()].rstrip(" \t,")
        line = self._text[at : end.start() if end else at + AHEAD]
        unboxed = line.rstrip(_MARGIN + _ASCII_SIDES)
        return unboxed if line.startswith((" ", "\t"), len(unboxed)) else line.rstrip(_MARGIN)

    def _starts_line(self, at: int, prompt: str = "") -> bool:
        """Whether a line of the server's could start here, whatever a client put in front."""
        window = self._text[max(0, at - BEHIND + 2) : at]
        before = window[max(window.rfind("\n"), window.rfind("\r")) + 1 :]
        lead = before.rstrip(_MARGIN + prompt)
        if not lead:
            return True
        if not lead.strip(_MARGIN + _ASCII_SIDES):
            rest = self._text[at : at + AHEAD].partition("\n")[0]
            return rest.rstrip(_MARGIN + "\r").endswith(lead[-1])
        if len(before) < BEHIND - 2 and _DIFF.match(before):
            return False
        if lead[-1] == ":":  # a carrier, such as "NOTICE:  "
            return lead != before or lead.lower().endswith(("x-recuse:", "recuse-signal:"))
        if lead[-1] in "\"'":  # a string's opening quote
            outside = lead[:-1].rstrip("\\").removesuffix("b").rstrip()
            return not outside or bool(_BEFORE_STRING.search(outside[-10:]))
        return False
