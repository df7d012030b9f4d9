"""Whole commands, on small and large inputs, as a multiple of a bare Python start."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks import interleaved, ratio, table, timed
from tests.support import POLICY, free_port

RULE = '[[rule]]\nusers = ["team{0}-*"]\nnetworks = ["192.0.2.0/24"]\ndirective = "warn"\n'
RECORDS = Path(__file__).parent.parent / "tests/audit/v1.jsonl"
FILES = {
    "small.toml": POLICY,
    "5000-rules.toml": "".join(map(RULE.format, range(5000))),
    "one-signal.txt": "NOTICE:  RECUSE/0.3 warn; reason=production\n",
    "100000-signals.txt": "RECUSE/0.3 warn " * 100_000,
    "100000-records.jsonl": RECORDS.read_text() * 20_000,
}
COMMANDS = [
    "--help",
    "scan one-signal.txt",
    "scan 100000-signals.txt",
    "policy check small.toml",
    "policy check 5000-rules.toml",
    "policy explain 5000-rules.toml --user alice",
    "audit list 100000-records.jsonl",
    "probe postgres://127.0.0.1:PORT",
    "probe ssh://127.0.0.1:PORT",
]


def main():
    program, closed = Path(sys.executable).with_name("doorsign"), str(free_port())
    with tempfile.TemporaryDirectory() as folder:
        for name, text in FILES.items():
            Path(folder, name).write_text(text)
        run = partial(subprocess.run, cwd=folder, stdout=subprocess.DEVNULL, check=True)
        runs = {c: timed(run, [program, *c.replace("PORT", closed).split()]) for c in COMMANDS}
        results = interleaved(
            {"python -c pass": timed(run, [sys.executable, "-c", "pass"])} | runs, 9
        )
    floor = results["python -c pass"]
    rows = [
        [f"`{name}`", f"{median(times) * 1000:,.0f} ms", f"{ratio(times, floor):.1f}"]
        for name, times in results.items()
    ]
    table(["Command", "Time", "Ratio"], rows)


if __name__ == "__main__":
    main()
