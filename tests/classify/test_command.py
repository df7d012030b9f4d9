import asyncio
import json
import os

import pytest
from mcp import Client, MCPError, StdioServerParameters

from tests.support import DOORSIGN, doorsign
from tests.support.sites import HOSPITAL, LAB


def test_json(serve):
    hospital = serve(HOSPITAL)
    done = doorsign("classify", hospital.url, "--json")
    found = json.loads(done.stdout)
    assert [*found] == ["target", "class", "sector", "reason", "evidence"]
    assert (done.returncode, found["class"], found["sector"]) == (1, "red", "health")
    assert found["evidence"][0] == {
        "of": "health",
        "text": "an operator's name, in its title or main heading: 'hospital'",
    }


def test_green_is_fine(serve):
    lab = serve(LAB)
    url, entry = f"http://bank.example:{lab.port}", f"bank.example:{lab.port}:127.0.0.1"
    done = doorsign("classify", url, "--resolve", entry)
    assert (done.returncode, done.stdout.startswith(f"{url}: Green")) == (0, True)


@pytest.mark.parametrize(
    "words",
    [
        ["ssh://me:secret@a.test"],
        ["http://"],
        [],
        ["--mcp", "--sectors", "missing"],
        ["--mcp", "--resolve", "a"],
        ["--mcp", "--timeout", "0"],
    ],
)
def test_bad_input(words):
    done = doorsign("classify", *words, input="")
    assert done.returncode == 2
    assert "secret" not in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize("mode", ["legacy", "auto"])
def test_the_mcp_tool_with_the_real_client(serve, mode):
    async def main():
        words = [*DOORSIGN[1:], "classify", "--mcp"]
        server = StdioServerParameters(command=DOORSIGN[0], args=words, env=dict(os.environ))
        async with Client(server, mode=mode, read_timeout_seconds=30) as client:
            assert [tool.name for tool in (await client.list_tools()).tools] == ["classify"]
            result = await client.call_tool("classify", {"url": serve(HOSPITAL).url})
            assert result.structured_content == json.loads(result.content[0].text)
            assert result.structured_content["class"] == "red"
            for bad in ({}, {"url": 1}, {"url": "file:///etc/hosts"}):
                assert (await client.call_tool("classify", bad)).is_error
            with pytest.raises(MCPError):
                await client.call_tool("other", {})

    asyncio.run(main())


def test_the_mcp_server_outlives_a_bad_line():
    lines = 'nonsense\n[]\n{"id": 1, "method": "other"}\n{"id": 2, "method": "ping"}\n'
    answers = map(json.loads, doorsign("classify", "--mcp", input=lines).stdout.splitlines())
    assert [each.get("error", {}).get("code") for each in answers] == [-32700, -32601, None]
