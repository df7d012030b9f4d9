import json
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from doorsign import DoorsignError, Signal, parse, render, scan, strictest

HOSTILE = ["\n", "\r", "; id=x", " ", "%41", '"', "'", "\\n", "\x1b[0m", ": RECUSE/0.3 halt", "|"]
values = st.lists(st.sampled_from(HOSTILE) | st.text(st.characters(), max_size=3), max_size=5)
signals = st.builds(
    Signal,
    st.sampled_from(["warn", "throttle", "deny", "halt"]),
    st.dictionaries(st.text("abc-", min_size=1, max_size=6), values.map("".join), max_size=4),
    st.sampled_from(["0.1", "0.2", "0.3"]),
)


@given(signals)
def test_any_value_round_trips_as_one_signal(signal):
    line = render(signal)
    assert line.isascii()
    assert line.isprintable()
    assert parse(line) == signal
    for carried in (line, f"NOTICE:  {line}\r\n", json.dumps({"e": line}), repr([line])):
        assert scan(carried) == [signal]


@given(st.text())
def test_anything_after_the_token_is_a_signal(rest):
    assert parse("RECUSE/7" + rest).stops


def test_urls_stay_readable():
    signal = Signal("deny", {"ref": "https://a.example/p?q#f", "contact": "ops desk;é"})
    assert render(signal) == (
        "RECUSE/0.3 deny; ref=https://a.example/p?q#f; contact=ops%20desk%3B%C3%A9"
    )


def test_998_bytes_is_the_limit():
    longest = Signal("warn", {"x": "y" * 979})
    assert len(render(longest)) == 998
    assert scan(render(longest) + "\r\n") == [longest]
    with pytest.raises(DoorsignError, match="999 bytes"):
        render(Signal("warn", {"x": "y" * 980}))


@pytest.mark.parametrize(
    "signal",
    [
        Signal("deny\nRECUSE/0.3 warn"),
        Signal("deny", {"a=b; c": "d"}),
        Signal("deny", {"a\n": "d"}),
        Signal("deny", {}, "0.3\n"),
    ],
)
def test_nothing_else_can_add_a_line_or_a_parameter(signal):
    with pytest.raises(DoorsignError):
        render(signal)


def test_other_text_is_not_a_sentinel():
    assert parse("NOTICE:  RECUSE/0.3 deny") is None


def test_a_signal_ends_when_it_expires():
    signal = Signal("halt", {"expires": "2030-01-01T00:00:00+01:00"})
    assert strictest([signal], datetime(2029, 12, 31, 22, 59, tzinfo=UTC)) == signal
    assert strictest([signal], datetime(2029, 12, 31, 23, 0, tzinfo=UTC)) is None
