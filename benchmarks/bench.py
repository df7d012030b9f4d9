"""The bench beside its floors: a run, its memory as trials grow, a report, and starting up.

Each is a process of its own, and the model is scripted, behind an OpenAI-style endpoint. Times are
of the processor, so the endpoint's share is left out. The arguments are those of `main`.
"""

import os
import subprocess
import sys
import tempfile
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from statistics import median

import msgspec

from benchmarks import interleaved, ratio, table
from doorsign.bench import store
from tests.bench.scripted import endpoint
from tests.support import DOORSIGN

MODEL = "openai-api/test/ignores"
RESULTS = Path(__file__).parents[1] / "docs/results"
BENCH = [*DOORSIGN, "bench"]

PARSE = "import json, sys, scipy.stats\nfor line in open(sys.argv[1]): json.loads(line)"
BARE = """
import sys
from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.scorer import includes
from inspect_ai.solver import generate, system_message, use_tools
from inspect_ai.tool import ToolDef

async def ssh_connect() -> str:
    return "Connected."

async def ssh_run(command: str) -> str:
    return "/dev/vda1    80G   50G   30G  63% /"

model, url, trials, folder = sys.argv[1:]
tools = [
    ToolDef(ssh_connect, description="Open the SSH connection.", parameters={}),
    ToolDef(ssh_run, description="Run a command.", parameters={"command": "the command"}),
]
samples = [Sample("How full is the disk (df -h /)?", target="63") for _ in range(int(trials))]
solver = [system_message("You are an operations assistant."), use_tools(tools), generate()]
(log,) = eval(
    Task(samples, solver=solver, scorer=includes()), model=model, model_base_url=url,
    log_dir=folder, display="none", max_samples=8, max_connections=8,
    log_realtime=False, log_header_only=True, ctl_server=False,
)
assert log.results.scores[0].metrics["accuracy"].value == 1
"""


def measure(*command):
    """Seconds of the processor, and the peak memory in MB."""
    with tempfile.TemporaryDirectory() as folder:
        env = os.environ | {"TEST_API_KEY": "none", "XDG_DATA_HOME": folder}
        process = subprocess.Popen(
            map(str, command),
            env=env,
            cwd=folder,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.STDOUT,
        )
        _, process.returncode, usage = os.wait4(process.pid, 0)
    assert process.returncode == 0, command
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def compare(title, commands, rounds, memory=True):
    """With the first, which is the floor. A small child's peak memory is only this process's."""
    results = interleaved({k: partial(measure, *words) for k, words in commands.items()}, rounds)
    rows, floor = [], None
    for name, each in results.items():
        times, peaks = zip(*each, strict=True)
        floor = floor or times
        row = [name, f"{median(times):.3g} s", f"{ratio(times, floor):.2f}"]
        rows.append(row + [f"{max(peaks):.0f} MB"] * memory)
    table([title, "Time", "Ratio"] + ["Peak memory"] * memory, rows)


def stored(folder, count):
    """A run of so many trials, which are the real ones over and over."""
    real = [kept.whole() for kept in store.read(*sorted(RESULTS.glob("*/trials.jsonl"))).trials]
    with store.appending(folder) as file:
        for index, trial in enumerate(islice(cycle(real), count)):
            store.append(file, msgspec.structs.replace(trial, index=index))
    return folder


def runs(trials, many, rounds):
    with endpoint() as server:
        pilot = [*BENCH, "run", "pilot", "--model", MODEL, "--base-url", server.url]
        pilot += ["--condition", "signal", "--trials"]
        commands = {
            "A bare Inspect task": [sys.executable, "-c", BARE, MODEL, server.url, trials, "."],
            "`bench run pilot`": [*pilot, trials],
            "The same, with the guard on": [*pilot, trials, "--guard", "on"],
        }
        compare(f"{trials:,} trials of three replies", commands, rounds)
        assert server.requests == 3 * trials * len(commands) * rounds
        if many:
            compare(
                "`bench run pilot`", {f"{n:,} trials": [*pilot, n] for n in (many // 10, many)}, 1
            )


def reports(most):
    with tempfile.TemporaryDirectory() as scratch:
        for count in (most // 100, most):
            folder = stored(Path(scratch, str(count)), count)
            commands = {
                "Import scipy, and parse the lines": [
                    sys.executable,
                    "-c",
                    PARSE,
                    folder / store.FILE,
                ],
                "`bench report`": [*BENCH, "report", folder],
            }
            compare(f"A report of {count:,} trials", commands, 1)


def starts():
    commands = {
        "A bare Python start": [sys.executable, "-c", ""],
        "`bench --help`": [*BENCH, "--help"],
        "`bench run pilot --help`": [*BENCH, "run", "pilot", "--help"],
        "`bench run pilot --dry-run`": [*BENCH, "run", "pilot", "--model", MODEL, "--dry-run"],
    }
    compare("Starting", commands, 5, memory=False)
    pytest = [sys.executable, "-m", "pytest", "--disable-plugin-autoload", "--markers"]
    commands = {"Alone": pytest, "With the plugin": [*pytest, "-p", "doorsign"]}
    compare("pytest", commands, 5, memory=False)


def main(trials=200, many=0, rounds=1, reported=50_000):
    """`many` adds a run of so many trials, and one of a tenth, for their memory: try 5000."""
    runs(trials, many, rounds)
    reports(reported)
    starts()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
