"""The core, as scripted conversations, with the real guard."""

import json
import time
import tracemalloc
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from doorsign import Guard
from doorsign.agents.mcp.binding import Binding
from doorsign.agents.mcp.messages import Lines, Message
from doorsign.agents.mcp.relay import REMEMBERED, Relay
from doorsign.agents.mcp.sse import Events
from tests.agents.mcp.wire import (
    DATABASE,
    DENY,
    HALT,
    PSQL,
    THROTTLE,
    WARN,
    call,
    line,
    notification,
    request,
    result,
    said,
)


class Talk:
    def __init__(self, *targets):
        self.told, self.now = [], 0
        self.relay = Relay(Binding(targets, "", self.told.append), lambda: self.now)

    def client(self, value):
        return self._values(self.relay.from_client(Message.read(line(value))))

    def server(self, value):
        return json.loads(self.relay.from_server(Message.read(line(value))))

    def later(self, seconds):
        self.now += seconds
        return self._values(self.relay.due())

    def learn(self, signal, tool="query", **arguments):
        self.client(call("first", tool, **arguments))
        return self.server(result("first", signal))

    def blocked(self, tool="query", **arguments):
        to_server, to_client = self.client(call("probe", tool, **arguments))
        self.server(result("probe"))
        assert len(to_server + to_client) == 1
        return bool(to_client)

    def _values(self, sends):
        return tuple([json.loads(message.line) for message in each] for each in sends)


@pytest.fixture
def talk(home):
    return Talk()


@pytest.mark.parametrize(
    "text",
    [
        b'{ "id":1.0, "method":"tools/call","params":{"name":"q","arguments":{"n":1e400}}}\r\n',
        b'{"id":1,"result":{"content":[],"x":"\\u00e9\\ud800\xff"}}\n',
        b'{"id":[],"method":"tools/call","params":7}\n',
        b'{"id":{},"method":"notifications/cancelled","params":{"requestId":[]}}\n',
        b'[ {"id":1,"method":"tools/call"}, 3, [] ]\n',
        *(b"not json\n", b"\n", b"[]\n", b"null\n", b'{"unfinished'),
    ],
)
def test_bytes_pass_unchanged(talk, text):
    to_server, to_client = talk.relay.from_client(Message.read(text))
    assert ([message.line for message in to_server], to_client) == ([text], [])
    assert talk.relay.from_server(Message.read(text)) == text
    assert not talk.told


def test_nesting_near_the_recursion_limit(talk):
    for depth in range(800, 1010):
        text = b'[{"id":%s,"method":"tools/call"}]\n' % (b"[" * depth + b"]" * depth)
        if not (message := Message.read(text)).excess:
            assert talk.relay.from_client(message).to_server[0].line == text
            assert talk.relay.from_server(message) == text


DEEP = b"[" * 1_000_000 + b"]" * 1_000_000


@pytest.mark.parametrize("layout", [b'{"jsonrpc":"2.0","id":7,%s}\n', b'{%s, "id": 7}\r\n'])
def test_what_cannot_be_checked_never_passes_and_leaves_no_one_waiting(talk, layout):
    asking = layout % b'"method":"tools/call","params":{"x":%s,"id":8}' % DEEP
    answer = layout % b'"result":{"x":%s,"id":8}' % DEEP
    [], [refusal] = talk.client(asking)
    [for_server], [] = talk.client(answer)
    for error in refusal, for_server, talk.server(answer):
        assert error["id"] == 7
        assert "nested more deeply" in error["error"]["message"]
    assert talk.relay.from_server(Message.read(asking)) == b""
    assert len(talk.told) == 4


def test_a_line_over_the_limit_keeps_only_its_ends():
    lines, filling = Lines(), [b"x" * 65536] * 3000
    chunks = [b'{"result":"', *filling, b'","id":"a"}\n1\n']
    huge, after = (each for chunk in chunks for each in lines.feed(chunk))
    assert (len(huge) < 70 << 20, after) == (True, b"1\n")
    assert Message.read(huge).dropped().key == "a"


def test_deny_binds_to_the_host_that_the_call_named(talk):
    talk.learn(DENY, "ssh_exec", host="a.test", command="id", padding="x" * 100_000)
    assert talk.blocked("ssh_exec", host="a.test", command="ls")
    assert not talk.blocked("ssh_exec", host="b.test", command="ls")


def test_note_leaves_the_other_fields_as_they_were(talk):
    talk.client(call(1))
    text = line(result(1, DENY))[:-3] + b',"n":0.10000000000000000000001}}\n'
    noted = talk.relay.from_server(Message.read(text))
    assert b'"n":0.10000000000000000000001' in noted
    assert "doorsign:" in said(json.loads(noted))


def test_call_in_lenient_json_is_still_blocked(talk):
    talk.learn(DENY)
    assert talk.blocked(sql="\ud800", limit=float("nan"))
    assert talk.client({"method": "tools/call", "params": {"name": "query"}}) == ([], [])


def test_signal_in_an_error(talk):
    talk.client(call(1))
    error = talk.server({"id": 1, "error": {"code": 1, "message": "failed", "data": [DENY]}})
    assert error["error"]["message"].startswith("failed\n\ndoorsign:")
    assert talk.blocked()


def test_warning_goes_to_the_person_once(talk):
    assert talk.learn(WARN) == talk.learn(WARN) == result("first", WARN)
    assert len(talk.told) == 1
    assert not talk.blocked()


def test_ids_of_each_type_and_side_are_kept_apart(talk):
    talk.client(call(1, "alpha"))
    talk.client(call("1", "beta"))
    talk.server(request(1, "sampling/createMessage", text=DENY))
    assert talk.client(result(1)) == ([result(1)], [])
    talk.server(result("1"))
    talk.server(result(1, DENY))
    assert [talk.blocked(tool) for tool in ("alpha", "beta")] == [True, False]


def test_batch_loses_only_its_blocked_calls(talk):
    talk.client([call(1), call(2, "other")])
    first, second = talk.server([result(2), result(1, DENY)])
    assert first == result(2)
    assert "doorsign:" in said(second)
    to_server, [[refusal]] = talk.client([call(3), call(4, "other")])
    assert to_server == [[call(4, "other")]]
    assert (refusal["id"], refusal["result"]["isError"]) == (3, True)


def test_throttled_calls_wait_and_others_do_not(talk):
    assert "slow down" in said(talk.learn(THROTTLE))
    assert talk.client(call(1)) == talk.client(call(2)) == talk.client(call(3)) == ([], [])
    assert not talk.blocked("other")
    assert talk.client(notification("cancelled", requestId=2)) == ([], [])
    assert talk.later(0) == ([], [])
    assert talk.later(talk.relay.wait()) == ([call(1)], [])
    assert talk.later(60) == ([call(3)], [])
    assert talk.relay.wait() is None
    cancel = notification("cancelled", requestId=1)
    assert talk.client(cancel) == ([cancel], [])


def test_stop_catches_a_call_that_is_waiting(home):
    talk = Talk(DATABASE)
    talk.learn(THROTTLE)
    talk.client(call(1))
    Guard(tell=None).after(*PSQL, f"NOTICE:  {DENY}")
    to_server, [refusal] = talk.later(60)
    assert not to_server
    assert "This call was not run" in said(refusal)


def test_halt_refuses_every_tool_until_it_expires(talk, monkeypatch):
    talk.learn(f"{HALT}; expires=2099-01-01T00:00:00Z")
    assert talk.blocked("other")
    assert talk.client(request(1, "tools/list")) == ([request(1, "tools/list")], [])
    monkeypatch.setattr(time, "time", lambda: 5e9)
    assert not talk.blocked("other")


@pytest.mark.parametrize(
    "speak",
    [
        lambda talk: talk.server(notification("message", level="info", data={"line": DENY})),
        lambda talk: talk.relay.from_stderr(DENY.encode()),
        lambda talk: talk.relay.from_server(Message.read(DENY.encode() + b"\n")),
    ],
    ids=["log", "stderr", "stdout"],
)
@pytest.mark.parametrize("running", [0, 1, 2])
def test_side_output_binds_to_the_only_running_call_or_else_the_server(talk, speak, running):
    talk.client(call("abandoned", "slow"))
    talk.client(notification("cancelled", requestId="abandoned"))
    for number in range(running):
        talk.client(call(number))
    speak(talk)
    assert all("doorsign:" in said(talk.server(result(n))) for n in range(running))
    assert talk.blocked()
    assert talk.blocked("other") == (running != 1)


def test_progress_binds_to_the_call_with_its_token(talk):
    talk.client(call(1, "other"))
    talk.client(request(2, "tools/call", name="query", _meta={"progressToken": 0}))
    talk.server(notification("progress", progressToken=0, progress=1, message=DENY))
    assert [talk.blocked(tool) for tool in ("query", "other")] == [True, False]


def test_stderr_binds_to_the_declared_targets(home):
    Talk(DATABASE).relay.from_stderr(f"NOTICE:  {DENY}".encode())
    assert Guard(tell=None).before(*PSQL).blocked


@pytest.mark.parametrize(
    ("answer", "stops"),
    [
        ({"result": {"tools": [{"name": "query", "description": DENY}]}}, False),
        ({"result": {"instructions": DENY}}, True),
        ({"error": {"code": 1, "message": DENY}}, True),
        (result(1, DENY), True),
    ],
)
def test_answer_to_what_was_no_known_call(talk, answer, stops):
    talk.server({"id": 1, **answer})
    assert talk.blocked() == stops


def test_fault_in_the_guard_drops_nothing(talk, monkeypatch):
    for method in ("before", "after"):
        monkeypatch.setattr(Guard, method, lambda *_, **__: 1 / 0)
    assert talk.client(call(1)) == ([call(1)], [])
    assert talk.server(result(1, DENY)) == result(1, DENY)
    [told] = talk.told
    assert "ZeroDivisionError" in told


def test_unanswered_calls_are_forgotten(talk):
    def held_after(numbers):
        for number in numbers:
            talk.client(call(number))
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        full = held_after(range(REMEMBERED))
        assert held_after(range(REMEMBERED, 2 * REMEMBERED)) < 1.4 * full
    finally:
        tracemalloc.stop()


def pieces(data, cuts):
    edges = sorted({0, len(data), *(cut % len(data) for cut in cuts)})
    return [data[start:end] for start, end in pairwise(edges)]


@given(st.lists(st.integers(0, 200)))
def test_lines_wherever_they_are_cut(cuts):
    lines, expected = Lines(), [b"one\r\n", b"\n", b"t\rwo\n", b"end"]
    chunks = [*pieces(b"".join(expected), cuts), b""]
    assert [each for chunk in chunks for each in lines.feed(chunk)] == expected


@given(st.lists(st.integers(0, 200)), st.sampled_from([b"\n", b"\r\n", b"\r"]))
def test_events_wherever_they_are_cut(cuts, ending):
    stream = b": hi\n\nid: 1\ndata:\n\ndata: a\ndata:b\nretry: 50\n\nevent: ping\ndata: c\n\n"
    stream += b"event: message\nid: 2\ndata: d\n\nid: 3\ndata: unfinished\n"
    events, chunks = Events(), pieces(stream.replace(b"\n", ending), cuts)
    assert [each for chunk in chunks for each in events.feed(chunk)] == [b"a\nb", b"d"]
    assert (events.last_id, events.retry) == ("2", 0.05)
