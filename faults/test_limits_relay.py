"""The limits in docs/mcp.md."""

import json

import pytest

from doorsign import Guard
from doorsign.agents.mcp.messages import MAX_BYTES
from doorsign.agents.mcp.relay import REMEMBERED
from faults import capped
from tests.agents.mcp.test_http import JSON, SSE, site
from tests.agents.mcp.test_stdio import python
from tests.agents.mcp.wire import DATABASE, DENY, PSQL, call, line, result
from tests.support import DOORSIGN

__all__ = ["site"]
pytestmark = pytest.mark.usefixtures("home")


def relay(words, *messages, seconds=5, megabytes=512):
    sent = b"".join(map(line, messages))
    limits = {"seconds": seconds, "megabytes": megabytes}
    done = capped(*DOORSIGN, "mcp", *words, input=sent, text=False, **limits)
    return [json.loads(each) for each in done.stdout.splitlines()]


def answering(megabytes):
    return python(
        'input(); os.write(1, b\'{"result":"\')\n'
        f"for _ in range({megabytes}): sys.stdout.buffer.write(b'x' * 2**20)\n"
        'print(\'","id":1}\')'
    )


def test_an_answer_just_under_the_limit():
    [answer] = relay(answering(63), call(1))
    assert len(answer["result"]) == 63 << 20


def test_an_answer_far_over_the_limit():
    [answer] = relay(answering(1000), call(1))
    assert "answer is over the limit of 64 MB" in answer["error"]["message"]


def test_a_request_far_over_the_limit_costs_only_itself():
    answers = relay(["--", "cat"], call(1, text="x" * 5 * MAX_BYTES), call(2))
    refusal, echo = sorted(answers, key=lambda each: each["id"])
    assert "request is over the limit of 64 MB" in refusal["error"]["message"]
    assert echo == call(2)


@pytest.mark.parametrize("kind", [JSON, SSE], ids=["JSON", "events"])
def test_an_http_answer_under_and_over_the_limit(site, kind):
    def answer(size):
        text = line(result(1, "x" * size))
        server = site((200, kind, b"data: %s\n" % text if kind is SSE else text))
        return relay([server.url], call(1), megabytes=640)[0]

    assert "result" in answer(MAX_BYTES - 1000)
    assert "over the limit of 64 MB" in answer(5 * MAX_BYTES)["error"]["message"]


def test_an_event_of_endless_short_lines(site):
    server = site((200, SSE, b"data: %s\n" % (b"x" * 93) * 2_000_000))
    assert "over the limit" in relay([server.url], call(1))[0]["error"]["message"]


@pytest.mark.parametrize(("depth", "words"), [(900, "was not run"), (10_000_000, "nested")])
def test_nesting_gets_no_call_past_a_stop(depth, words):
    Guard(tell=None).after(*PSQL, f"NOTICE:  {DENY}")
    deep = line(call(1, x="HERE")).replace(b'"HERE"', b"[" * depth + b"]" * depth)
    [answer] = relay(["--target", DATABASE, "--", "cat"], deep)
    assert words in str(answer)


def test_ten_times_the_unanswered_calls():
    calls = [*map(call, range(10 * REMEMBERED))]
    assert relay(["--", "cat"], *calls, seconds=20, megabytes=128) == calls


def test_ten_times_the_http_requests(site):
    server = site(*[(502, {}, b"")] * 2000)
    server.socket.listen(2000)
    answers = relay([server.url], *map(call, range(2000)), seconds=20, megabytes=4096)  # of stacks
    assert sorted(each["id"] for each in answers if "502" in str(each["error"])) == [*range(2000)]
