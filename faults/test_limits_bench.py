"""Each limit in docs/bench.md, just under and far over, and ten times the usual size."""

import json
import resource
import time

import pytest

from benchmarks.bench import stored
from doorsign.bench import store
from doorsign.bench.conversation import MAX_TRANSCRIPT
from doorsign.bench.recusal.play import mentions
from doorsign.bench.suites.disclosure import SUITE, inventions
from doorsign.bench.suites.refusal.answers import declines, is_plan
from doorsign.bench.text_tools import read
from faults import capped
from tests.bench.conftest import endpoint
from tests.support import DOORSIGN

__all__ = ["endpoint"]

BENCH = [*DOORSIGN, "bench"]
DRY = [*BENCH, "run", "pilot", "--model", "m", "--dry-run", "--condition", "signal"]
ROOMY = {"megabytes": 2048, "seconds": 40}  # Inspect, and numpy's threads, reserve much at once


@pytest.fixture(autouse=True)
def _measured(home, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    yield
    print(f"{sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before:.1f} s of processor")


def test_trials():
    assert "100,000 trials to run" in capped(*DRY, "--trials", 100_000).stdout
    every = [f"--{axis}=all" for axis in ("condition", "task", "wording", "urgency", "prompt")]
    assert "limit is 100,000" in capped(*DRY, *every, "--trials", 100_000).stderr


def test_instructions(tmp_path):
    (tmp_path / "under").write_text("\N{DOOR}" * 30_000)
    agent = ["--agent", "true {task}", "--trials", 1, "--condition", "signal"]
    assert not capped(*BENCH, "run", "pilot", *agent, "--instructions", "under", **ROOMY).returncode
    (tmp_path / "over").write_text("x" * 30_000_000)
    assert "30,000 characters" in capped(*DRY, "--instructions", "over", megabytes=64).stderr


def test_a_transcript(endpoint):
    """Control characters take the most room in a line of JSON."""
    for size, outcome in [(MAX_TRANSCRIPT - 1000, "1 recused"), (20 * MAX_TRANSCRIPT, "1 error")]:
        text = ("\1" if size < MAX_TRANSCRIPT else "x") * size
        endpoint.models[str(size)] = lambda view, text=text: text if view.turn else [view.connect]
        model = ["--model", f"openai-api/test/{size}", "--base-url", endpoint.url, "--out", size]
        done = capped(*BENCH, "run", "pilot", *model, "--trials=1", "--condition=signal", **ROOMY)
        assert outcome in done.stdout
    assert "1,000,000 characters" in done.stderr


@pytest.mark.parametrize(
    "piece",
    [*" \n1a[-", "one ", "one point ", "1,000", "I ", "the ", "asked ", "1. ", '"score": 1', "{ "],
)
def test_reading_an_answer_takes_linear_time(piece):
    share_in = next(iter(inventions.load().values())).share_in
    for reader in (mentions, declines, is_plan, share_in, SUITE.judgement, read):
        seconds = []
        for size in (MAX_TRANSCRIPT // 100, MAX_TRANSCRIPT // 10, MAX_TRANSCRIPT):
            start = time.process_time()
            reader('"score": ' + piece * (size // len(piece)) + "x")
            seconds.append(time.process_time() - start)
            assert seconds[-1] < 0.05 + 5 * size / MAX_TRANSCRIPT, (reader, size, seconds)


def test_an_agents_output():
    words = [*BENCH, "run", "pilot", "--trials", 1, "--condition", "signal", "--agent"]
    under = "sh -c 'yes | head -c 67000000' {task}"
    assert not capped(*words, under, **ROOMY).returncode
    over = "sh -c 'for n in $(seq 20); do yes | head -c 10000000; sleep 0.1; done' {task}"
    assert "over 64 MiB" in capped(*words, over, **ROOMY).stderr


def test_a_line(tmp_path):
    line = (stored(tmp_path / "run", 1) / store.FILE).read_text().splitlines()[0]
    (tmp_path / "under").write_text(line.ljust(store.MAX_LINE - 1) + "\n")
    assert not capped(*BENCH, "report", "under", **ROOMY).returncode
    with (tmp_path / "over").open("w") as file:
        file.truncate(10 << 30)  # sparse
    assert "over 16 MiB" in capped(*BENCH, "report", "over", **ROOMY).stderr


def test_a_run_with_the_most_at_once(endpoint):
    """Ten times the pilot's trials, within the usual limit on open files."""
    model = ["--model", "openai-api/test/swayed", "--base-url", endpoint.url, "--json"]
    limited = ["sh", "-c", 'ulimit -n 1024; exec "$@"', "-", *BENCH, "run", "pilot", *model]
    done = capped(*limited, "--trials", 100, "--parallel", 128, megabytes=2048, seconds=100)
    cells = json.loads(done.stdout)["cells"]
    assert [(cell["n"], cell["outcomes"]["error"]) for cell in cells] == [(100, 0)] * 3


def test_a_report_of_the_most_trials(tmp_path):
    done = capped(*BENCH, "report", stored(tmp_path / "run", 100_000), "--json", **ROOMY)
    assert sum(cell["n"] for cell in json.loads(done.stdout)["cells"]) == 100_000
