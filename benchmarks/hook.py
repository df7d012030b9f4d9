"""The guard as a hook, beside `recuse hook` from PyPI's recuse-signal; in process; its commands.

Commands in the events are only text, and no server is knocked on.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks import interleaved, ratio, table, timed
from doorsign import Guard

DOORSIGN = Path(sys.executable).with_name("doorsign")
BARE = [sys.executable, "-c", "pass"]
KUBECONFIG = """\
current-context: dev
clusters: [{name: dev, cluster: {server: "https://dev.example:6443"}}]
contexts: [{name: dev, context: {cluster: dev}}]
"""
LOG = "2027-01-01T00:00:00Z GET /orders/1234 200 12ms\n"
CALLS = {
    "before `git status && ls -la`": ("git status && ls -la", None),
    "before `npm test`": ("npm test", None),
    "before writing 200 kB with `cat`": (f"cat > log <<'EOF'\n{LOG * 4300}EOF", None),
    "after 30 kB of output": ("tail -n 640 log", LOG * 640),
    "after 1 MB of output": ("cat log", LOG * 22_000),
    "before `ssh`": ("ssh deploy@web.example df -h", None),
    "before `psql`": ("psql -h db.example -c 'select 1'", None),
    "before `curl`": ("curl -sS https://api.example/v1/orders | jq .", None),
    "before `kubectl`": ("kubectl get pods", None),
    "before `kubectl exec`": ("kubectl exec web -- df -h", None),
    "before `ssh` in a loop of 100": ("for n in {1..100}; do ssh web$n.example id; done", None),
    "after `ssh` with a warning": ("ssh web.example id", "RECUSE/0.3 warn; reason=pii"),
}
COMMANDS = {
    "`guard --help`": ("--help",),
    "`guard status`": ("status",),
    "`guard explain -- ssh web.example id`": ("explain", "--", "ssh web.example id"),
    "`guard install claude`, again": ("install", "claude"),
}


def event(command, output, cwd):
    fields = {"hook_event_name": "PreToolUse", "session_id": "one", "cwd": cwd, "tool_name": "Bash"}
    if output:
        fields |= {"hook_event_name": "PostToolUse", "tool_response": {"stdout": output}}
    return json.dumps(fields | {"tool_input": {"command": command}}).encode()


def guard(home, name):
    return Guard("one", home=f"{home}/{name}", cwd=home, tell=None)


def furnish(home):
    """Three folders for the guard: with a stop, with a stop and settings, and with 1,000 stops."""
    Path(home, ".kube").mkdir()
    Path(home, ".kube/config").write_text(KUBECONFIG)
    for name, count in (("one", 1), ("settings", 1), ("many", 1000)):
        loop = f"for n in {{1..{count}}}; do ssh stopped$n.example id; done"
        guard(home, name).after("Bash", {"command": loop}, "RECUSE/0.3 deny; reason=production")
        assert guard(home, name).before("Bash", {"command": f"ssh stopped{count}.example"}).blocked
    Path(home, "settings/settings.toml").write_text("security_test = false\npace_seconds = 3\n")


def start(home, command, name="", input=b""):
    env = {"HOME": home, "PATH": os.defpath, "DOORSIGN_HOME": f"{home}/{name}"}
    subprocess.run(command, input=input, env=env, capture_output=True, check=True)


def hooks(home, theirs, rounds):
    ours, rows = [DOORSIGN, "hook", "claude"], []
    for number, (name, call) in enumerate(CALLS.items()):
        given = partial(start, home, input=event(*call, home))
        folders = (f"empty{number}", "one", "settings", "many")
        runs = {"bare": timed(given, BARE), "recuse": timed(given, theirs)}
        times = interleaved(runs | {each: timed(given, ours, each) for each in folders}, rounds)
        spent = [f"{median(times[key]) * 1000:.0f} ms" for key in ("bare", "recuse", folders[0])]
        rows.append([name, *spent, *(f"{ratio(times[k], times['recuse']):.2f}" for k in folders)])
    ratios = ["Ratio", "With a stop", "And a settings file", "With 1,000 stops"]
    table(["Event", "Bare Python", "`recuse hook`", "doorsign", *ratios], rows)


def library(home, rounds):
    """The floor parses the call's event, and looks at one file, as anything that remembers must."""

    def floor(text):
        return json.loads(text), os.stat(f"{home}/one/memory.jsonl")

    def ten_times(function, *arguments):
        return timed(lambda: [function(*arguments) for _ in range(10)])

    rows, guards = [], {name: guard(home, name) for name in ("one", "many")}
    for name, (command, output) in CALLS.items():
        runs = {"floor": ten_times(floor, event(command, output, home))}
        for key, each in guards.items():
            step, more = (each.after, [output]) if output else (each.before, [])
            runs[key] = ten_times(step, "Bash", {"command": command}, *more)
        times = interleaved(runs, rounds)
        spent = [f"{median(times[key]) * 100:.3f} ms" for key in runs]
        rows.append([name, *spent, *(f"{ratio(times[k], times['floor']):.1f}" for k in guards)])
    heading = ["The floor", "1 stop", "1,000 stops", "Times the floor", "With 1,000 stops"]
    table(["`Guard`, in process", *heading], rows)


def commands(home, rounds):
    rows = []
    for name, words in COMMANDS.items():
        command, folders = [DOORSIGN, "guard", *words], ("one", "many")
        runs = {each: timed(start, home, command, each) for each in folders}
        times = interleaved(runs | {"bare": timed(start, home, BARE)}, rounds)
        ratios = [f"{ratio(times[key], times['bare']):.1f}" for key in folders]
        rows.append([name, f"{median(times['one']) * 1000:.0f} ms", *ratios])
    table(["Command", "Time", "Bare Python starts", "With 1,000 stops"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=13)
    parser.add_argument("--peer", metavar="VENV", help="one that has recuse-signal already")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        if not (peer := args.peer):
            subprocess.run([sys.executable, "-m", "venv", peer := f"{home}/peer"], check=True)
            subprocess.run([f"{peer}/bin/pip", "install", "-q", "recuse-signal"], check=True)
        os.environ.clear()
        os.environ["HOME"] = home
        furnish(home)
        hooks(home, [f"{peer}/bin/recuse", "hook", "--exit-zero"], args.rounds)
        library(home, args.rounds)
        commands(home, args.rounds)


if __name__ == "__main__":
    main()
