"""The real SDK's client, through the relay, to the real SDK's server."""

import asyncio
import os

import pytest
from mcp import Client, MCPError, StdioServerParameters
from mcp_types import ElicitResult

from doorsign import Guard
from tests.agents.mcp.wire import DATABASE, DENY, HALT, META, PSQL, request, said
from tests.support import DOORSIGN, eventually, records

OLD, NEW = "2025-11-25", "2026-07-28"
both_revisions = pytest.mark.parametrize("revision", [OLD, NEW])
pytestmark = pytest.mark.usefixtures("home")


def converse(words, revision, talk, **options):
    async def main():
        arguments = [*DOORSIGN[1:], "mcp", *map(str, words)]
        relay = StdioServerParameters(command=DOORSIGN[0], args=arguments, env=dict(os.environ))
        mode = "legacy" if revision == OLD else "auto"
        async with Client(relay, mode=mode, read_timeout_seconds=30, **options) as client:
            assert client.protocol_version == revision
            await talk(client)

    asyncio.run(main())


async def ignore(*_):
    pass


async def denied_tool_by_tool(client):
    assert (await client.call_tool("echo", {"text": "hi"})).structured_content == {"result": "hi"}
    assert (await client.read_resource("docs://signal")).contents[0].text == DENY
    first = await client.call_tool("echo", {"text": DENY})
    assert not first.is_error
    assert first.content[0].text == DENY
    assert "asks AI agents not to use it" in first.content[1].text
    again = await client.call_tool("echo", {"text": "again"})
    assert again.is_error
    assert "This call was not run" in again.content[0].text
    assert not (await client.call_tool("other")).is_error
    halted = await client.call_tool("progress", {"text": HALT}, progress_callback=ignore)
    assert "stop now" in halted.content[-1].text
    assert (await client.call_tool("other")).is_error
    with pytest.raises(MCPError, match="stop now"):
        await client.read_resource("docs://signal")


RAN = ["echo hi", "page", f"echo {DENY}", "other", "progress"]


@both_revisions
def test_stdio_server_runs_nothing_after_a_stop(revision, sdk_command, tmp_path):
    converse(["--", *sdk_command, tmp_path / "ran"], revision, denied_tool_by_tool)
    assert records(tmp_path / "ran") == RAN


@both_revisions
def test_http_server_runs_nothing_after_a_stop(revision, sdk_http):
    converse([f"{sdk_http.url}/sse"], revision, denied_tool_by_tool)
    assert records(sdk_http.log) == RAN + ["DELETE"] * (revision == OLD)


def test_stop_from_psql_blocks_a_server_whose_command_names_the_database(sdk_command, tmp_path):
    async def talk(client):
        assert not (await client.call_tool("other")).is_error
        Guard(tell=None).after(*PSQL, f"NOTICE:  {DENY}")
        assert (await client.call_tool("echo", {"text": "after"})).is_error

    converse(["--", *sdk_command, tmp_path / "ran", DATABASE], NEW, talk)
    assert records(tmp_path / "ran") == ["other"]


@both_revisions
def test_stop_from_a_server_with_a_target_blocks_psql(revision, sdk_http):
    async def talk(client):
        await client.call_tool("echo", {"text": f"NOTICE:  {DENY}"})
        assert (await client.call_tool("other")).is_error

    converse([f"{sdk_http.url}/json", "--target", DATABASE], revision, talk)
    assert "other" not in records(sdk_http.log)
    assert Guard(tell=None).before(*PSQL).blocked


def test_marked_arguments_are_mirrored_whether_or_not_the_tool_was_listed(sdk_http, start):
    relay, regions = start(f"{sdk_http.url}/sse"), ["eu", " Zürich\n", "=?base64?eA==?=", ""]
    for region in regions:
        asked = request(1, "tools/call", name="routed", arguments={"region": region}, _meta=META)
        assert said(relay.ask(asked)) == region
    assert records(sdk_http.log) == [f"routed {region}" for region in regions]


def test_more_requests_in_flight_than_connections(sdk_http, start):
    relay = start(f"{sdk_http.url}/json")
    for n in range(300):
        relay.send(request(n, "tools/call", name="echo", arguments={"text": str(n)}, _meta=META))
    answers = [relay.receive() for _ in range(300)]
    assert {each["id"]: said(each) for each in answers} == {n: str(n) for n in range(300)}


@both_revisions
def test_progress_streams_and_cancelling_reaches_the_server(revision, sdk_http):
    async def talk(client):
        progressed = asyncio.Event()

        async def note(*_):
            progressed.set()

        hanging = asyncio.create_task(client.call_tool("hang", progress_callback=note))
        await progressed.wait()
        calls = (client.call_tool("echo", {"text": str(n)}) for n in range(20))
        answers = [each.content[0].text for each in await asyncio.gather(*calls)]
        assert answers == [str(n) for n in range(20)]
        hanging.cancel()
        await asyncio.to_thread(eventually, lambda: "cancelled" in records(sdk_http.log))

    converse([f"{sdk_http.url}/sse"], revision, talk)


def test_server_requests_the_standalone_stream_and_resumption(sdk_http):
    methods = []

    async def answer(*_):
        return ElicitResult(action="accept", content={"name": "Ada"})

    async def note(message):
        methods.append(message.method)

    async def talk(client):
        assert (await client.call_tool("ask")).content[0].text == "Ada"
        assert (await client.call_tool("interrupted")).content[0].text == "resumed"
        await client.call_tool("announce")
        await asyncio.to_thread(eventually, lambda: "notifications/tools/list_changed" in methods)

    url = f"{sdk_http.url}/resumable"
    converse([url], OLD, talk, elicitation_callback=answer, message_handler=note)
    assert records(sdk_http.log) == ["interrupted", "DELETE"]
