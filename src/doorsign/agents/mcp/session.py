"""The HTTP headers that MCP's two revisions want, which a client on stdio doesn't send.

2025-11-25 has a handshake, which gives the version and a session id. In 2026-07-28 each request
states its version, and headers mirror its method, its name and the arguments that its tool marks.
"""

import base64
import re
from collections.abc import Iterator

from doorsign.agents.mcp.messages import Message, at

_NAMED_BY = {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"}
_PLAIN = re.compile(r"(?!=\?base64\?.*\?=\Z)(?! )[ -~]*(?<! )")
HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)

Path = tuple[str, ...]


class Session:
    def __init__(self) -> None:
        self.id = ""
        self.stateless = False  # the newer revision is in use
        self._version = ""
        self._mirrored: dict[str, dict[str, Path]] = {}  # by tool, and then by header

    def sending(self, message: Message) -> None:
        """Call in the order in which the client wrote."""
        if message.get("method") == "initialize":  # perhaps after the newer revision was refused
            self.id, self.stateless, self._version = "", False, ""
        elif version := _version_in(message):
            self.stateless, self._version = True, version

    def answered(self, request: Message, response: Message) -> None:
        method, tools = request.get("method"), response.get("result", "tools")
        if method == "initialize":
            self._version = str(response.get("result", "protocolVersion") or "")
        elif method == "tools/list" and isinstance(tools, list):
            for tool in tools:
                self._mirrored[str(at(tool, "name"))] = dict(_marked(at(tool, "inputSchema")))

    def headers(self, message: Message) -> dict[str, str]:
        version, method = _version_in(message), str(message.get("method"))
        found = {"MCP-Protocol-Version": version or self._version or None}
        if version or (self.stateless and message.has("method")):
            found["Mcp-Method"] = method
            if method in _NAMED_BY:
                found["Mcp-Name"] = message.get("params", _NAMED_BY[method])
            if method == "tools/call":
                for header, path in self._mirrored.get(str(found["Mcp-Name"]), {}).items():
                    found[f"Mcp-Param-{header}"] = message.get("params", "arguments", *path)
        spelled = {k: _spelled(v) for k, v in found.items() if isinstance(v, str | int | float)}
        return spelled | ({"Mcp-Session-Id": self.id} if self.id else {})


def _version_in(message: Message) -> str:
    return str(message.get("params", "_meta", "io.modelcontextprotocol/protocolVersion") or "")


def _marked(schema: object, path: Path = ()) -> Iterator[tuple[str, Path]]:
    header, properties = at(schema, "x-mcp-header"), at(schema, "properties")
    if path and isinstance(header, str) and HEADER_NAME.fullmatch(header):
        yield header, path
    for name, inner in properties.items() if isinstance(properties, dict) else ():
        yield from _marked(inner, (*path, name))


def _spelled(value: str | float) -> str:
    text = str(value).lower() if isinstance(value, bool) else str(value)
    if _PLAIN.fullmatch(text):
        return text
    return f"=?base64?{base64.b64encode(text.encode(errors='replace')).decode()}?="
