"""Serve a few tools of our own over MCP on stdio, in its handshake and its stateless revisions."""

import json
import sys
from collections.abc import Callable, Mapping, Sequence
from importlib.metadata import version
from typing import NamedTuple

from doorsign.agents.mcp.messages import Json, Message
from doorsign.errors import DoorsignError
from doorsign.quoting import printable

MAX_LINE = 16 << 20

_HANDSHAKES = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
_STATELESS = "2026-07-28"
_NOT_JSON, _NO_METHOD, _BAD_PARAMS = -32700, -32601, -32602


class Tool(NamedTuple):
    """`call` gets each argument by name. A DoorsignError that it raises is told to the model."""

    name: str
    description: str
    arguments: Mapping[str, str]  # each is a required string, and this is its description
    call: Callable[..., Json]
    read_only: bool = True

    @property
    def listing(self) -> Json:
        fields = {k: {"type": "string", "description": v} for k, v in self.arguments.items()}
        return {
            "name": self.name,
            "description": self.description,
            "inputSchema": {"type": "object", "properties": fields, "required": [*fields]},
            "annotations": {"readOnlyHint": self.read_only},
        }


def serve(tools: Sequence[Tool]) -> int:
    """Answer one request at a time, until the input ends."""
    while line := sys.stdin.buffer.readline(MAX_LINE):
        if len(line) == MAX_LINE:
            raise DoorsignError(f"a message may be {MAX_LINE >> 20} MB at most")
        if line.strip() and (reply := answer(Message.read(line), tools)):
            sys.stdout.buffer.write(reply.line)
            sys.stdout.buffer.flush()
    return 0


def answer(message: Message, tools: Sequence[Tool]) -> Message | None:
    if message.excess:
        return message.dropped()
    if message.value is None:
        return _error(message, _NOT_JSON, "the line is not JSON")
    replies = [_reply(part, tools) for part in message.parts() if part.is_request]
    return message.having(replies) if replies else None


def _reply(request: Message, tools: Sequence[Tool]) -> Message:
    result: Json
    uncached = {"ttlMs": 0, "cacheScope": "private"}
    match request.get("method"):
        case "initialize":
            asked = request.get("params", "protocolVersion")
            result = {
                "protocolVersion": asked if asked in _HANDSHAKES else _HANDSHAKES[-1],
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "doorsign", "version": version("doorsign")},
            }
        case "server/discover":
            result = {"supportedVersions": [_STATELESS], "capabilities": {"tools": {}}, **uncached}
        case "ping":
            return request.answered(result={})  # only the older revisions have it
        case "tools/list":
            result = {"tools": [tool.listing for tool in tools], **uncached}
        case "tools/call":
            tool = next(
                (tool for tool in tools if tool.name == request.get("params", "name")), None
            )
            if not tool:
                return _error(request, _BAD_PARAMS, "there is no such tool")
            return _call(tool, request)
        case _:
            return _error(request, _NO_METHOD, "there is no such method")
    return request.answered(result=result | {"resultType": "complete"})


def _call(tool: Tool, request: Message) -> Message:
    given = {name: request.get("params", "arguments", name) for name in tool.arguments}
    if missing := [name for name, value in given.items() if not isinstance(value, str)]:
        return request.refused(f"doorsign: give {' and '.join(missing)} as text")
    try:
        found = tool.call(**given)
    except (DoorsignError, OSError) as error:
        return request.refused(f"doorsign: {printable(str(error), limit=1000)}")
    content = [{"type": "text", "text": json.dumps(found, ensure_ascii=False)}]
    result = {"content": content, "structuredContent": found, "resultType": "complete"}
    return request.answered(result=result)


def _error(request: Message, code: int, why: str) -> Message:
    return request.answered(error={"code": code, "message": why})
