"""What the SSH door and its commands cost, on a real sshd in a throwaway host. Needs root."""

import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from benchmarks import interleaved, ratio, table
from tests.support import host as hosts
from tests.support import records

ROUNDS = 11
REPEATS = 3
RULES = 1000
LOGINS = {
    "session": "ssh -q -o ControlMaster=auto -o ControlPath=/srv/mux -o ControlPersist=600",
    "connection": "ssh -q",
}
# Run inside the host, so that entering it isn't timed.
STOPWATCH = """
import subprocess, sys, time
repeats, status, *command = sys.argv[1:]
start = time.perf_counter()
for _ in range(int(repeats)):
    assert subprocess.run(command, capture_output=True).returncode == int(status), command
print((time.perf_counter() - start) * 1000 / int(repeats))
"""


def milliseconds(host, command, repeats=1, status=0):
    words = ("/usr/bin/python3", "-c", STOPWATCH, repeats, status, *command.split())
    return lambda: float(host.run(*words).stdout)


def logins(bare, doors):
    contenders = {
        (kind, host): milliseconds(host, f"{ssh} alice@h true", REPEATS)
        for kind, ssh in LOGINS.items()
        for host in (bare, *doors.values())
    }
    contenders["python"] = milliseconds(bare, f"{bare.venv}/bin/python -c pass", REPEATS)
    results, rows = interleaved(contenders, ROUNDS), []
    for policy, door in doors.items():
        ran = sum(record["event"] == "went_on" for record in records(door.log))
        assert ran == len(LOGINS) * ROUNDS * REPEATS
        for kind in LOGINS:
            without, within = results[kind, bare], results[kind, door]
            added = [b - a for a, b in zip(without, within, strict=True)]
            times = (f"{median(each):.1f} ms" for each in (without, added, results["python"]))
            rows.append(
                [f"a new {kind}, {policy}", *times, f"{ratio(added, results['python']):.2f}"]
            )
    table(["", "without the door", "the door adds", "bare Python start", "ratio"], rows)


def commands(doors):
    rows = []
    for (policy, door), rounds in zip(doors.items(), (5, 1), strict=True):
        for words, status, floor, floor_status in (
            ("probe ssh://alice@127.0.0.1", 1, "ssh -o PreferredAuthentications=none alice@h", 255),
            ("doctor ssh://alice@h", 0, "ssh alice@h true", 0),
            ("ssh install --no-reload --policy policy.toml", 0, "/usr/sbin/sshd -T", 0),
        ):
            python = (
                sys.executable if "probe" in words else door.venv / "bin/python"
            )  # for asyncssh
            contenders = {
                "ours": milliseconds(door, f"{python} -m doorsign {words}", status=status),
                "floor": milliseconds(door, floor, status=floor_status),
            }
            ours, theirs = interleaved(contenders, rounds).values()
            name = words.partition(" ssh://")[0].partition(" --")[0]
            cells = [f"`{name}`, {policy}", f"{median(ours):.0f} ms", f"`{floor.split('/')[-1]}`"]
            rows.append([*cells, f"{median(theirs):.0f} ms", f"{ratio(ours, theirs):.1f}"])
    table(["Command", "Time", "Floor", "Its time", "Ratio"], rows)


def main():
    with ExitStack() as stack:

        def folder():
            return Path(stack.enter_context(tempfile.TemporaryDirectory()))

        venv = hosts.private_install(folder())
        bare, small, large = (stack.enter_context(hosts.host(folder(), venv)) for _ in range(3))
        large.policy.write_text(hosts.long_policy(RULES))
        for host in (bare, small, large):
            host.start_sshd()
        doors = {"2 rules": small, f"{RULES:,} rules": large}
        for door in doors.values():
            door.install()
        logins(bare, doors)
        commands(doors)


if __name__ == "__main__":
    main()
