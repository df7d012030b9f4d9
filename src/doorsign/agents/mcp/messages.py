"""JSON-RPC messages, one to a line. Each keeps its bytes, so that it can pass unchanged."""

import json
from collections.abc import Hashable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw

Json = dict[str, Any]

FAILED = -32603  # JSON-RPC's "internal error"


class Lines:
    """Cuts a stream into lines, with their endings."""

    def __init__(self) -> None:
        self._held: list[bytes] = []

    def feed(self, chunk: bytes) -> list[bytes]:
        """An empty chunk is the end, and gives up an unfinished line."""
        lines, start = [], 0
        while end := chunk.find(b"\n", start) + 1:
            lines.append(b"".join([*self._held, chunk[start:end]]))
            self._held, start = [], end
        if start < len(chunk):
            self._held.append(chunk[start:])
        elif not chunk and self._held:
            lines, self._held = [b"".join(self._held)], []
        return lines


class Message(NamedTuple):
    line: bytes
    value: Any  # None if the line is not JSON

    @classmethod
    def read(cls, line: bytes) -> "Message":
        with suppress(ValueError, RecursionError):
            return cls(line, msgspec.json.decode(line))
        with suppress(ValueError, RecursionError):  # peers also take NaN, half a surrogate pair...
            return cls(line, json.loads(line.decode("utf-8-sig", "replace")))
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


def _text(text: str) -> Json:
    return {"type": "text", "text": text}
