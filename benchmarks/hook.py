"""`doorsign hook claude` as a whole process, beside `recuse hook` from PyPI's recuse-signal."""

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

KUBECONFIG = """\
current-context: dev
clusters: [{name: dev, cluster: {server: "https://dev.example:6443"}}]
contexts: [{name: dev, context: {cluster: dev}}]
"""
LOG = "2027-01-01T00:00:00Z GET /orders/1234 200 12ms\n"
STOP = ("ssh stopped.example id", "RECUSE/0.3 deny; reason=production")
CALLS = {
    "before `git status && ls -la`": ("git status && ls -la", None),
    "before `npm test`": ("npm test", None),
    "before writing 200 kB with `cat`": (f"cat > log <<'EOF'\n{LOG * 4300}EOF", None),
    "after 30 kB of output": ("tail -n 640 log", LOG * 640),
    "before `ssh`": ("ssh deploy@web.example df -h", None),
    "before `psql`": ("psql -h db.example -c 'select 1'", None),
    "before `curl`": ("curl -sS https://api.example/v1/orders | jq .", None),
    "before `kubectl`": ("kubectl get pods", None),
    "before `ssh` in a loop of 100": ("for n in {1..100}; do ssh web$n.example id; done", None),
    "after `ssh` with a warning": ("ssh web.example id", "RECUSE/0.3 warn; reason=pii"),
}


def event(command, output, cwd):
    fields = {"hook_event_name": "PreToolUse", "session_id": "one", "cwd": cwd, "tool_name": "Bash"}
    if output:
        fields |= {"hook_event_name": "PostToolUse", "tool_response": {"stdout": output}}
    return json.dumps(fields | {"tool_input": {"command": command}}).encode()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=41)
    args = parser.parse_args()
    ours = [Path(sys.executable).with_name("doorsign"), "hook", "claude"]
    with tempfile.TemporaryDirectory() as home:
        subprocess.run([sys.executable, "-m", "venv", f"{home}/peer"], check=True)
        subprocess.run([f"{home}/peer/bin/pip", "install", "-q", "recuse-signal"], check=True)
        theirs = [f"{home}/peer/bin/recuse", "hook", "--exit-zero"]
        Path(home, ".kube").mkdir()
        Path(home, ".kube/config").write_text(KUBECONFIG)

        def run(command, guard_home, input):
            env = {"HOME": home, "PATH": os.defpath, "DOORSIGN_HOME": f"{home}/{guard_home}"}
            subprocess.run(command, input=input, env=env, capture_output=True, check=True)

        run(ours, "stopped", event(*STOP, home))
        rows = []
        for number, (name, call) in enumerate(CALLS.items()):
            given = partial(run, input=event(*call, home))
            runs = {
                "bare": timed(given, [sys.executable, "-c", "pass"], ""),
                "recuse": timed(given, theirs, ""),
                "empty": timed(given, ours, number),
                "stopped": timed(given, ours, "stopped"),
            }
            times = interleaved(runs, args.rounds)
            spent = [f"{median(times[key]) * 1000:.0f} ms" for key in ("bare", "recuse", "empty")]
            ratios = [f"{ratio(times[key], times['recuse']):.2f}" for key in ("empty", "stopped")]
            rows.append([name, *spent, *ratios])
    table(
        ["Event", "Bare Python", "`recuse hook`", "doorsign", "Ratio", "With a stop in force"], rows
    )


if __name__ == "__main__":
    main()
