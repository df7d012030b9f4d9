"""docs/mcp.md, as it is printed."""

import json
import shlex
import sys

from tests.agents.mcp.wire import DENY, META, request, said
from tests.support import run
from tests.support.manual import ROOT, example, follow


def test_the_settings(start, sdk_command, sdk_http, tmp_path, monkeypatch):
    (server := tmp_path / "my-database-server").write_text(
        f"#!/bin/sh\nexec {shlex.join(sdk_command)} {tmp_path}/ran"
    )
    server.chmod(0o700)
    swaps = {"https://tickets.example/mcp": f"{sdk_http.url}/json", server.name: server}
    call = request(1, "tools/call", name="echo", arguments={"text": DENY}, _meta=META)
    for entry in json.loads(example("docs/mcp.md", "mcpServers", swaps))["mcpServers"].values():
        assert [entry["command"], entry["args"][0]] == ["doorsign", "mcp"]
        for variable in entry.get("env", {}).items():
            monkeypatch.setenv(*variable)
        relay = start(*entry["args"][1:])
        assert said(relay.ask(call)).startswith(DENY)
        assert "This call was not run" in said(relay.ask(call))
    assert "postgres://db.example:5432" in follow("doorsign guard status", check=False).stdout


def test_the_example(home):
    output = run(sys.executable, ROOT / "examples/mcp_relay.py").stdout
    assert "This call was not run" in output
    assert output.endswith("The server ran: ['select 1']\n")
