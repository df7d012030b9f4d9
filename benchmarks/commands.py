"""The light commands, and the policy at full size, as multiples of a bare Python start."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks import interleaved, ratio, table, timed
from tests.support import POLICY

RULE = '[[rule]]\nusers = ["team{0}-*"]\nnetworks = ["192.0.2.0/24"]\ndirective = "warn"\n'
FILES = {
    "small.toml": POLICY,
    "5000-rules.toml": "".join(map(RULE.format, range(5000))),
    "one-signal.txt": "NOTICE:  RECUSE/0.3 warn; reason=production\n",
    "100000-signals.txt": "RECUSE/0.3 warn " * 100_000,
}
# Each command, and the libraries that it can't do without, which are its floor.
COMMANDS = {
    "--help": "argparse",
    "--version": "argparse",
    "postgres --help": "argparse",
    "scan one-signal.txt": "argparse, json",
    "scan 100000-signals.txt": "argparse, json",
    "guard status": "argparse",
    "sessions": "argparse, msgspec",
    "policy check small.toml": "argparse, pathlib, tomllib, zoneinfo",
    "policy check 5000-rules.toml": "argparse, pathlib, tomllib, zoneinfo",
    "policy explain 5000-rules.toml --user alice": "argparse, pathlib, tomllib, zoneinfo",
    "http snippet nginx --policy small.toml": "argparse, pathlib, tomllib, zoneinfo",
    "postgres sql --policy small.toml": "argparse, pathlib, tomllib, zoneinfo",
}


def main():
    program = Path(sys.executable).with_name("doorsign")
    with tempfile.TemporaryDirectory() as folder:
        for name, text in FILES.items():
            Path(folder, name).write_text(text)
        env = {"HOME": folder, "DOORSIGN_HOME": folder}
        run = partial(subprocess.run, cwd=folder, env=env, stdout=subprocess.DEVNULL, check=True)
        lines = {"bare": [sys.executable, "-c", "pass"]}
        lines |= {names: [sys.executable, "-c", f"import {names}"] for names in COMMANDS.values()}
        lines |= {command: [program, *command.split()] for command in COMMANDS}
        lines["sessions"] += ["--state-dir", folder]
        results = interleaved({name: timed(run, line) for name, line in lines.items()}, 11)
    starts = {name: f"{ratio(times, results['bare']):.1f}" for name, times in results.items()}
    rows = [
        [f"`{name}`", f"{median(results[name]) * 1000:,.0f} ms", starts[name], starts[names], names]
        for name, names in COMMANDS.items()
    ]
    table(["Command", "Time", "Bare starts", "The floor", "which imports"], rows)


if __name__ == "__main__":
    main()
