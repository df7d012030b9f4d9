import io
import json
import subprocess
import tracemalloc
from collections import deque
from dataclasses import dataclass
from email.message import Message
from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from doorsign import Scanner, Signal, scan, strictest
from doorsign.signal.reader import Reader
from doorsign.signal.scanner import BLOCK

LINES = Path(__file__).with_name("cases.jsonl").read_text(encoding="utf-8").splitlines()
CASES = [json.loads(line) for line in LINES]
each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
HALT = "RECUSE/0.3 halt"


@each_case
def test_case(case):
    signal = strictest(scan(case["text"]))
    assert (signal and signal.directive) == case["directive"]
    for key, value in case.get("params", {}).items():
        assert signal.params[key] == value


@each_case
def test_case_in_any_wrapping(case):
    text, data = case["text"], case["text"].encode()
    forms = [data, bytearray(data), memoryview(data), io.BytesIO(data), io.StringIO(text, "")]
    forms += [{"content": [{"text": text}, 1, None]}, iter(text), (bytes([b]) for b in data)]
    forms += [iter((data[:cut], data[cut:])) for cut in range(len(data))]
    for form in forms:
        assert scan(form) == scan(text)


@each_case
def test_case_across_a_block_boundary(case):
    for shift in range(min(len(case["text"]), 60)):
        text = "." * (BLOCK - shift - 1) + "\n" + case["text"] + "\n" + "." * BLOCK
        assert scan(text) == scan(case["text"])


FRAGMENTS = [case["text"] for case in CASES] + [
    *("RECUSE", "/0.3 ", "warn", ": ", "\n", "\\", "n", '"', "\x1b[", "0m", "│", "-", "X-Recuse"),
    *(" " * 250, "y" * 1000, "z" * 9000),
]


@given(st.lists(st.sampled_from(FRAGMENTS), max_size=30), st.lists(st.integers(0, 20_000)))
def test_neither_cuts_nor_skipping_change_the_result(fragments, cuts):
    data = "".join(fragments).encode()
    edges = [0, *sorted(cut % (len(data) + 1) for cut in cuts), len(data)]
    pieces = (data[start:end] for start, end in pairwise(edges))
    assert scan(pieces) == Reader().feed(data, final=True)


CODES = ["", "", "\x1b[0m", "\x1b[K", "\x1b(B\x1b[m", "\x1b[1;38;2;255;255;255;48;2;100;100;100m"]
CODES += ["\x1b[s"]


@example(["", "", "", CODES[-2], *[""] * 11], False)
@example(["", "", CODES[-1], *[""] * 12], False)
@given(st.lists(st.sampled_from(CODES), min_size=15, max_size=15), st.booleans())
def test_colour_codes_anywhere_cut_anywhere(codes, as_json):
    text = "".join(code + letter for code, letter in zip(codes, HALT, strict=True))
    text = json.dumps(text) if as_json else text
    for cut in range(len(text)):
        assert scan(iter((text[:cut], text[cut:]))) == [Signal("halt")]


def test_a_signal_is_reported_as_soon_as_its_line_ends():
    scanner = Scanner()
    assert scanner.feed("RECUSE/0.3 wa") == []
    assert scanner.feed(b"rn\nRECUSE/0.3 halt") == [Signal("warn")]
    assert scanner.close() == [Signal("halt")]


def test_a_halt_is_found_at_the_end_of_a_line_of_sentinels():
    found = scan("RECUSE/0.3 warn " * 100_000 + HALT)
    assert (len(found), strictest(found)) == (100_001, Signal("halt"))


@pytest.mark.parametrize("filler", [b"x", b"RECUSE/0.3 warn; ", b"RECUSE\\", b"R\x1b[1;1;1;1;"])
def test_an_endless_line_takes_constant_memory(filler):
    chunk = filler * (8192 // len(filler))
    scanner = Scanner()
    tracemalloc.start()
    for _ in range(128):
        scanner.feed(chunk)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 400_000


@dataclass(slots=True)
class Result:
    text: str


def caused(cause):
    error = RuntimeError("the tool failed")
    error.__cause__ = cause
    return error


def headers(name, value):
    message = Message()
    message[name] = value
    return message


@pytest.mark.parametrize(
    "result",
    [
        ({"a": {HALT}},),
        deque([b"ok", HALT.encode()]),
        Result(HALT),
        subprocess.CompletedProcess(["ssh"], 0, b"", HALT.encode()),
        subprocess.CalledProcessError(255, ["ssh"], stderr=HALT),
        caused(OSError(f"FATAL:  {HALT}")),
        ExceptionGroup("tools", [ValueError(HALT)]),
        {"headers": {"x-recuse": "halt"}},
        headers("X-Recuse", "halt"),
        [(b"x-recuse", b"halt")],
        {"Recuse-Signal": ["warn", HALT]},
        iter([{"text": "ok"}, {"text": HALT}]),
        ["ok"] * 5000 + [HALT],
        ["x" * BLOCK, "y" * 1000, HALT],
    ],
    ids=lambda result: type(result).__name__,
)
def test_tool_results(result):
    assert strictest(scan(result)).directive == "halt"


def test_separate_strings_are_separate_lines():
    assert scan(["REC", "USE/0.3 deny", "see ", "RECUSE/0.3 warn", "ing"]) == [Signal("warn")]


def test_depth_and_cycles():
    deep = innermost = [HALT]
    for _ in range(50_000):
        deep = {"next": [deep]}
    innermost.append(deep)
    assert scan(deep) == [Signal("halt")]


def test_a_stream_inside_a_result_is_not_used_up():
    stream = iter([HALT])
    assert scan({"body": stream}) == []
    assert list(stream) == [HALT]
