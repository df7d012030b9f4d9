"""The MCP relay, when either side dies in mid-message or stops reading."""

import json
import signal
import time

import pytest

from tests.agents.mcp.conftest import start
from tests.agents.mcp.test_http import JSON, SSE, site
from tests.agents.mcp.test_stdio import is_gone, python
from tests.agents.mcp.wire import call, line, result
from tests.support import eventually, memory_kb

__all__ = ["site", "start"]

HALF = line(result(1, "x" * 200_000))[:100_000]


def test_a_killed_server_looks_as_it_would_without_the_relay(start):
    relay = start(*python(f"input(); sys.stdout.buffer.write({HALF}); os.kill(os.getpid(), 9)"))
    relay.send(call(1))
    assert relay.stdout.read() == HALF
    assert (relay.wait(10), relay.stderr.read()) == (128 + signal.SIGKILL, b"")


@pytest.mark.parametrize(
    "reply",
    [
        (200, JSON | {"Content-Length": "200000"}, HALF),
        (200, JSON | {"Transfer-Encoding": "chunked"}, b"fffff\r\n" + HALF),
        (200, JSON, HALF),
        (200, SSE, b"data: " + HALF),
    ],
    ids=["length", "chunked", "to the close", "event"],
)
def test_an_http_server_that_dies_costs_one_call(site, start, reply):
    relay = start(site(reply, (200, JSON, result(2))).url)
    error = relay.ask(call(1))
    print(error["error"]["message"])
    assert (error["id"], relay.ask(call(2))) == (1, result(2))


def test_a_killed_client_leaves_no_process(start):
    stubborn = "signal.signal(15, signal.SIG_IGN); print(os.getpid()); time.sleep(60)"
    relay = start(*python(stubborn))
    pid = relay.receive()
    relay.send(HALF[:10_000])
    began = time.monotonic()
    for pipe in relay.stdin, relay.stdout, relay.stderr:
        pipe.close()
    assert relay.wait(20) == 128 + signal.SIGKILL
    assert is_gone(pid)
    print(f"gone after {time.monotonic() - began:.1f} s")


def test_a_killed_client_still_ends_its_http_session(site, start):
    hello = (200, JSON | {"Mcp-Session-Id": "abc"}, {"jsonrpc": "2.0", "id": 0, "result": {}})
    server = site(hello, (400, {}, b""), (200, {}, b""))
    relay = start(server.url)
    relay.ask({"jsonrpc": "2.0", "id": 0, "method": "initialize"})
    relay.send(HALF[:10_000])
    for pipe in relay.stdin, relay.stdout, relay.stderr:
        pipe.close()
    assert (relay.wait(20), server.seen[-1].command) == (0, "DELETE")


def test_a_client_that_stalls_holds_up_the_server_and_loses_nothing(start):
    flood = 'for n in range(5000): print(\'{"id":%d,"result":"%s"}\' % (n, "x" * 100_000))'
    relay = start(*python(flood))
    relay.receive()
    before = memory_kb(relay.pid)
    time.sleep(3)
    grown = memory_kb(relay.pid) - before
    print(f"with 500 MB waiting, it grew by {grown} kB")
    assert grown < 5000
    assert [json.loads(each)["id"] for each in relay.stdout] == [*range(1, 5000)]


def test_a_server_that_stalls_holds_up_the_client_and_not_a_signal(start):
    relay = start(*python("print(1); time.sleep(60)"))
    relay.receive()
    relay.send(call(1, text="x" * 100_000))  # more than its pipe holds
    relay.terminate()
    assert eventually(relay.poll) == 128 + signal.SIGTERM
