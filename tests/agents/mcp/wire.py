"""Messages, and a relay process that is spoken to line by line."""

import json
import subprocess

from tests.support import DOORSIGN

DENY, HALT, THROTTLE, WARN = (
    f"RECUSE/0.3 {directive}; reason=production"
    for directive in ("deny", "halt", "throttle", "warn")
)
DATABASE = "postgres://db.test/app"
META = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
}
PSQL = ("Bash", {"command": "psql -h db.test -c 'select 1'"})


def request(number, method, **params):
    return {"jsonrpc": "2.0", "id": number, "method": method, "params": params}


def call(number, name="query", **arguments):
    return request(number, "tools/call", name=name, arguments=arguments)


def notification(name, **params):
    return {"jsonrpc": "2.0", "method": f"notifications/{name}", "params": params}


def result(number, text="fine"):
    content = [{"type": "text", "text": text}]
    return {"jsonrpc": "2.0", "id": number, "result": {"content": content}}


def line(value):
    return value if isinstance(value, bytes) else json.dumps(value).encode() + b"\n"


def said(response):
    return "\n".join(block["text"] for block in response["result"]["content"])


class Process(subprocess.Popen):
    def __init__(self, *words):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        super().__init__([*DOORSIGN, "mcp", *map(str, words)], **pipes)

    def send(self, value):
        self.stdin.write(line(value))
        self.stdin.flush()

    def receive(self):
        return json.loads(self.stdout.readline())

    def ask(self, value):
        self.send(value)
        return self.receive()
