"""What the SSH door costs, on a real sshd in a throwaway host. Needs root."""

import tempfile
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from benchmarks import interleaved, ratio, table
from tests.support import host as hosts
from tests.support import records

MUX = "-q -o ControlMaster=auto -o ControlPath=/srv/mux -o ControlPersist=600"
# Run inside the host, so that entering it isn't timed.
STOPWATCH = """
import subprocess, sys, time
start = time.perf_counter()
for _ in range(10):
    subprocess.run(sys.argv[1:], check=True, stderr=subprocess.DEVNULL)
print((time.perf_counter() - start) * 100)
"""


def milliseconds(host, command):
    return lambda: float(host.run("/usr/bin/python3", "-c", STOPWATCH, *command.split()).stdout)


def main():
    with ExitStack() as stack:

        def folder():
            return Path(stack.enter_context(tempfile.TemporaryDirectory()))

        venv = hosts.private_install(folder())
        bare, door = (stack.enter_context(hosts.host(folder(), venv)) for _ in range(2))
        for host in (bare, door):
            host.start_sshd()
        door.install()
        commands = {"session": f"ssh {MUX} alice@h true", "connection": "ssh -q alice@h true"}
        contenders = {
            (kind, host): milliseconds(host, command)
            for kind, command in commands.items()
            for host in (bare, door)
        }
        contenders["python"] = milliseconds(door, f"{venv}/bin/python -c pass")
        results = interleaved(contenders, rounds=15)
        assert sum(record["event"] == "went_on" for record in records(door.log)) == 300

    rows = []
    for kind in commands:
        without, within = results[kind, bare], results[kind, door]
        added = [b - a for a, b in zip(without, within, strict=True)]
        times = (f"{median(each):.1f} ms" for each in (without, added, results["python"]))
        rows.append([f"a new {kind}", *times, f"{ratio(added, results['python']):.2f}"])
    table(["", "without the door", "the door adds", "bare Python start", "ratio"], rows)


if __name__ == "__main__":
    main()
