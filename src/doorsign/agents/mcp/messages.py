"""JSON-RPC messages, one to a line. Each keeps its bytes, so that it can pass unchanged."""

import json
import re
from collections.abc import Hashable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw

Json = dict[str, Any]

FAILED = -32603  # JSON-RPC's "internal error"
MAX_BYTES = 64 << 20
_SLACK = 1 << 20  # far more than a chunk, so that what is left of a line is still over the limit
_EDGE = 512
TOO_LARGE = f"is over the limit of {MAX_BYTES >> 20} MB"
TOO_DEEP = "is nested more deeply than the limit of Python's JSON parser"

# The plain members with which an object starts and ends. Every SDK has its id and method there.
_MEMBER = rb'\s*"\w+"\s*:\s*(?:"[^"\\]*"|-?\d+)\s*'
_FIRST, _LAST = (
    re.compile(rb"\s*\{((?:%s,)*)" % _MEMBER),
    re.compile(rb"((?:,%s)*)\}\s*\Z" % _MEMBER),
)


class Lines:
    """Cuts a stream into lines, with their endings. One over the limit loses its middle."""

    def __init__(self) -> None:
        self._held: list[bytes] = []
        self.size = 0  # of the unfinished line

    def feed(self, chunk: bytes) -> list[bytes]:
        """An empty chunk is the end, and gives up an unfinished line."""
        lines, start = [], 0
        while end := chunk.find(b"\n", start) + 1:
            lines.append(self._take(chunk[start:end]))
            start = end
        if rest := chunk[start:]:
            if self.size > MAX_BYTES + _SLACK:
                del self._held[-2:-1]
            self._held.append(rest)
            self.size += len(rest)
        elif not chunk and self._held:
            lines.append(self._take(b""))
        return lines

    def _take(self, last: bytes) -> bytes:
        held, self._held, self.size = self._held, [], 0
        return b"".join([*held, last])


class Message(NamedTuple):
    line: bytes
    value: Any  # None if the line is not JSON
    excess: str = ""  # the limit that it is past. Then only an outline is kept, and no line.

    @classmethod
    def read(cls, line: bytes) -> "Message":
        if len(line) > MAX_BYTES:
            return cls(b"", _outline(line), TOO_LARGE)
        try:
            with suppress(ValueError):
                return cls(line, msgspec.json.decode(line))
            with suppress(ValueError):  # peers also take NaN, half a surrogate pair...
                return cls(line, json.loads(line.decode("utf-8-sig", "replace")))
        except RecursionError:
            return cls(b"", _outline(line), TOO_DEEP)
        return cls(line, None)

    @classmethod
    def of(cls, value: object) -> "Message":
        return cls(json.dumps(value).encode() + b"\n", value)

    def parts(self) -> list["Message"]:
        """The members of a batch, or else the message itself."""
        if isinstance(self.value, list):
            with suppress(ValueError, RecursionError):
                lines = map(bytes, msgspec.json.decode(self.line, type=list[Raw]))
                return [*map(Message, lines, self.value)]
            with suppress(RecursionError):
                return [*map(Message.of, self.value)]
        return [self]

    def having(self, parts: Sequence["Message"]) -> "Message":
        """Other parts, as a batch if this is one."""
        if not isinstance(self.value, list):
            return parts[0]
        line = b"[%s]\n" % b",".join(part.line.strip() for part in parts)
        return Message(line, [part.value for part in parts])

    def get(self, *path: str) -> Any:
        return at(self.value, *path)

    def has(self, name: str) -> bool:
        return isinstance(self.value, dict) and name in self.value

    @property
    def key(self) -> Hashable:
        return key_of(self.get("id"))

    @property
    def is_request(self) -> bool:
        return self.has("method") and self.has("id")

    @property
    def is_response(self) -> bool:
        return not self.has("method") and (self.has("result") or self.has("error"))

    @property
    def cancels(self) -> Hashable:
        """The key of the request that this cancels, or None."""
        cancelling = self.get("method") == "notifications/cancelled"
        return key_of(self.get("params", "requestId")) if cancelling else None

    def answered(self, **fields: object) -> "Message":
        identifier = None if self.key == () else self.key
        return Message.of({"jsonrpc": "2.0", "id": identifier, **fields})

    def failed(self, cause: str) -> "Message":
        return self.answered(error={"code": FAILED, "message": cause})

    def dropped(self) -> "Message":
        """The error that stands for a message past a limit, or that answers it."""
        return self.failed(
            f"doorsign: the {'request' if self.has('method') else 'answer'} {self.excess}"
        )

    def refused(self, why: str) -> "Message":
        if self.get("method") != "tools/call":
            return self.failed(why)
        # The newer revision requires `resultType`, and the older one ignores it.
        result = {"content": [_text(why)], "isError": True, "resultType": "complete"}
        return self.answered(result=result)

    def noted(self, note: str) -> "Message":
        """A response with words added where a model will read them."""
        if isinstance(content := self.get("result", "content"), list):
            return self._replaced("result", "content", [*content, _text(note)])
        if isinstance(cause := self.get("error", "message"), str):
            return self._replaced("error", "message", f"{cause}\n\n{note}")
        return self

    def _replaced(self, outer: str, inner: str, new: object) -> "Message":
        value = self.value | {outer: self.value[outer] | {inner: new}}
        with suppress(ValueError):  # the other fields stay raw, so that no number loses a digit
            fields = msgspec.json.decode(self.line, type=dict[str, Raw])
            nested = msgspec.json.decode(fields[outer], type=dict[str, Raw]) | {inner: new}
            return Message(msgspec.json.encode(fields | {outer: nested}) + b"\n", value)
        return Message.of(value)


def at(value: Any, *path: str) -> Any:
    """What is at a path of keys, or None."""
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value


def key_of(identifier: object) -> Hashable:
    """An id or a token, fit for a dict. 1 and "1" differ, and all that are not valid are alike."""
    return () if isinstance(identifier, list | dict) else identifier


def _outline(line: bytes) -> Any:
    first, last = _FIRST.match(line[:_EDGE]), _LAST.search(line[-_EDGE:])
    with suppress(ValueError):
        return json.loads(b'{%s"":0%s}' % (first[1] if first else b"", last[1] if last else b""))
    return {}


def _text(text: str) -> Json:
    return {"type": "text", "text": text}
