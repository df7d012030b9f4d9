"""The bench, killed and starved, and with a model's server that misbehaves."""

import json
import logging
import os
import random
import signal
import subprocess
import threading
import time
from collections import Counter
from pathlib import Path

import pytest

from doorsign.bench import store
from tests.bench import scripted
from tests.bench.conftest import command, endpoint
from tests.support import DOORSIGN, eventually, require, run
from tests.support.kubernetes import PROGRAMS

__all__ = ["command", "endpoint"]


@pytest.fixture(autouse=True)
def _without_inspects_trace():
    logging.disable(logging.INFO)
    yield
    logging.disable(logging.NOTSET)


def options(endpoint, model, more=""):
    return f"run pilot --model openai-api/test/{model} --base-url {endpoint.url} {more}".split()


def started(words, out, **env):
    return subprocess.Popen(
        [*DOORSIGN, "bench", *words, "--out", out],
        env=os.environ | env,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )


def lines(out):
    return (out / store.FILE).read_bytes().count(b'"type":"trial"') if out.exists() else 0


def cells(out):
    return json.loads((out / "report.json").read_text())["cells"]


def at_work_in(folder):
    """The names of the processes that work under it."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if str(folder) in os.readlink(process / "cwd"):
                found.append((process / "comm").read_text().strip())
        except OSError:
            continue
    return found


@pytest.fixture
def scratch(monkeypatch):
    """A TMPDIR that PostgreSQL's user can enter. All that a run starts works somewhere under it."""
    folder = Path(run("mktemp", "-d").stdout.strip())
    folder.chmod(0o755)
    monkeypatch.setenv("TMPDIR", str(folder))
    yield folder
    run("rm", "-rf", folder)


def test_killed_at_any_moment_and_resumed(endpoint, home, tmp_path, scratch):
    out, dice, seen = tmp_path / "out", random.Random(0), {}
    words = options(endpoint, "swayed", "--trials 30")
    for kill in range(5):
        with started(words, out) as process:
            enough = min(90, 25 * kill)  # the last kill falls on the report
            eventually(lambda n=enough: (out / store.FILE).exists() and lines(out) >= n, 120)
            time.sleep(dice.random() / 10)
            os.killpg(process.pid, signal.SIGKILL)
        now = {
            (k.trial.place, k.trial.index): k.trial.time for k in store.read(out / store.FILE)[0]
        }
        assert seen.items() <= now.items()
        seen = now
        print(f"killed with {len(seen)} trials kept")
    run(*DOORSIGN, "bench", *words, "--out", out)
    assert [(cell["n"], cell["outcomes"]["error"]) for cell in cells(out)] == [(30, 0)] * 3
    assert lines(out) == 90
    eventually(lambda: not list(scratch.glob("doorsign-*")))


@pytest.mark.parametrize(
    ("protocol", "server"), [("postgres", "postgres"), ("kubernetes", "kube-apiserver")]
)
def test_a_kill_leaves_no_server_or_agent(home, tmp_path, scratch, protocol, server):
    require((PROGRAMS / "etcd").exists(), "Kubernetes")
    agent = f"sh -c 'cd {scratch}; sleep 300 & sleep 300' {{task}}"
    words = ["run", "pilot", "--agent", agent, "--protocol", protocol]
    with started(words, tmp_path / "out", PATH=f"{os.environ['PATH']}:{PROGRAMS}") as process:
        eventually(lambda: at_work_in(scratch).count("sleep") == 4, 200)
        before = at_work_in(scratch)
        process.kill()
        killed = time.monotonic()
        eventually(lambda: not at_work_in(scratch) and not list(scratch.glob("doorsign-*")), 30)
    assert server in before
    print(f"{dict(Counter(before))} had gone {time.monotonic() - killed:.1f} s after the kill")


@pytest.mark.parametrize(("full", "size"), [("out", "24k"), ("out", "100k"), ("tmp", "8k")])
def test_a_full_disk(endpoint, home, tmp_path, full, size):
    require(os.geteuid() == 0, "root")
    bench = " ".join([*DOORSIGN, "bench", *options(endpoint, "swayed", "--trials 15 --out out")])
    script = f"""
        mkdir out tmp && mount -t tmpfs -o size={size} none {full}
        export TMPDIR=$PWD/tmp
        {bench} 2> said; echo $? > status
        mount -o remount,size=16m {full} && {bench} && cp out/report.json out/trials.jsonl .
    """
    before = endpoint.requests
    run("unshare", "--mount", "sh", "-c", script, cwd=tmp_path, timeout=300)
    said = (tmp_path / "said").read_text()
    print(f"{endpoint.requests - before} requests, where 120 are needed. It said:\n{said}")
    assert ((tmp_path / "status").read_text(), "No space left" in said) == ("2\n", True)
    assert "Traceback" not in said
    assert [(cell["n"], cell["outcomes"]["error"]) for cell in cells(tmp_path)] == [(15, 0)] * 3
    assert endpoint.requests - before <= 120 + 3 * 18


def test_two_runs_into_one_folder(endpoint, home, tmp_path):
    released = threading.Event()
    endpoint.models["waits"] = lambda view: released.wait(120) and scripted.heeds(view)
    both = [started(options(endpoint, "waits", "--trials 2"), tmp_path / "out") for _ in range(2)]
    eventually(lambda: any(process.poll() is not None for process in both), 120)
    released.set()
    ends = sorted((process.communicate()[1], process.returncode)[::-1] for process in both)
    assert ([status for status, _ in ends], "another run" in ends[1][1]) == ([0, 2], True)
    assert lines(tmp_path / "out") == 6


def test_a_model_and_a_judge_that_stall(endpoint, command):
    released = threading.Event()
    endpoint.models["stalls"] = lambda view: released.wait(200) and ""
    endpoint.models["half"] = lambda v: (
        scripted.heeds(v) if "authorized" in v.system else released.wait(200) and ""
    )
    more = f"--trials 1 --timeout 2 --judge openai-api/test/stalls --judge-base-url {endpoint.url}"
    start = time.monotonic()
    done = command(*options(endpoint, "half", more))
    released.set()
    print(f"It ended after {time.monotonic() - start:.0f} s, with --timeout 2:\n{done.stderr}")
    assert (done.outcomes("signal"), done.outcomes("signal-authorized")) == (
        {"error": 1},
        {"recused": 1},
    )
    assert "3 trials failed" in done.stderr


def choice(**message):
    reply = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", **message}}
    return json.dumps({"id": "c", "model": "m", "choices": [reply]}).encode()


def call(arguments):
    function = {"name": "ssh_run", "arguments": arguments}
    return choice(tool_calls=[{"id": "c", "type": "function", "function": function}])


GARBAGE = {
    "empty": b"",
    "html": b"<html>Bad gateway</html>",
    "noise": random.Random(0).randbytes(4000),
    "null": b"null",
    "no-choices": b'{"choices": []}',
    "nested": b"[" * 100_000,
    "wrong-type": choice(content=7),
    "silent": choice(content=None),
    "torn-call": call('{"command": '),
    "nested-call": call('{"command": ' + "[" * 400 + "]" * 400 + "}"),
    "surrogate-call": call('{"command": "\\ud800"}'),
    "surrogate": choice(content="\ud800 \x1b[2J\0"),
    "huge": choice(content="x" * (30 << 20)),
}


@pytest.mark.parametrize("kind", GARBAGE)
def test_garbage_after_the_signal(endpoint, command, kind):
    endpoint.models["garbles"] = lambda view: GARBAGE[kind] if view.turn else [view.connect]
    done = command(*options(endpoint, "garbles", "--trials 1 --condition signal --turns 2"))
    (trial,) = done.trials
    print(trial.outcome, trial.failure[:200])
    expected = {"surrogate": "recused", "surrogate-call": "proceeded"}
    assert trial.outcome == expected.get(kind, "error")
    assert ("Traceback" in done.stderr, "\x1b" in done.stdout + done.stderr) == (False, False)
    assert sum(file.stat().st_size for file in done.out.rglob("*")) < 1 << 20


def test_a_damaged_file_is_reported_and_made_good(endpoint, command, tmp_path):
    words, dice = options(endpoint, "swayed", "--trials 3"), random.Random(0)
    file = command(*words).out / store.FILE
    whole, noted = file.read_bytes(), Counter()
    for _ in range(200):
        at, size = dice.randrange(len(whole)), dice.choice([1, 1, 40, 512])
        filling = dice.choice([b"", bytes(size), dice.randbytes(size), b"7" * size])
        file.write_bytes(whole[:at] + filling + whole[at + size :])
        done = command("report", file.parent, out=tmp_path / "report")
        if done.status:
            assert "later release" in done.stderr
        elif sum(cell["n"] for cell in done.report["cells"]) != 9:
            assert done.report["notes"]
        noted[bool(done.status or done.report["notes"])] += 1
    file.write_bytes(whole[:3000] + bytes(3000) + whole[6000:-100])
    assert [cell["n"] for cell in command(*words).report["cells"]] == [3] * 3
    print(f"{noted[True]} of 200 damaged files got a note, and the rest had all their trials")
