"""`doorsign audit` on a fleet's log. Each floor only parses that log, with the same library.

Sizes, in records, may be given as arguments.
"""

import heapq
import itertools
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path
from statistics import median

from isal import igzip

from benchmarks import interleaved, ratio, table, timed
from doorsign.audit import AuditLog, Record
from tests.support import DOORSIGN

START, DAYS, HALTS = datetime(2027, 1, 4, tzinfo=UTC).timestamp(), 90, 20
APPLICATIONS = ["psql", "PostgreSQL JDBC Driver", "ai-agent/claude-code", "ai-agent/codex", "dbt"]
APPLICATIONS += [f"billing-worker-{number}" for number in range(300)]
LIST_FLOOR = """
import msgspec, sys
for line in open(sys.argv[1], "rb"): msgspec.json.decode(line)
"""
LONGEST_LIST = 1_000_000
REPORT_FLOOR = """
import duckdb, sys
duckdb.execute("FROM read_ndjson(?, columns={v: 'INT'}) SELECT sum(v)", sys.argv[1:]).fetchall()
"""


def sessions(count, dice):
    """Each session's records. A few names are busy, and most are seen rarely."""

    def one_of(size):
        return int(size ** dice.random()) - 1

    for number in itertools.count():
        now, client, halt = START + number * DAYS * 86400 / count, one_of(50_000), None
        who = {
            "id": dice.randbytes(8).hex(),
            "host": f"db-{one_of(2000)}.prod.example.org",
            "protocol": "ssh",
            "user": f"analyst-{one_of(5000)}",
            "client": f"10.20.{client >> 8}.{client & 255}",
            "directive": dice.choice(["deny", "deny", "warn", "throttle"]),
            "reason": "production",
            "rule": 2,
            "agent": dice.random() < 0.2,
        }
        if dice.random() < 0.7:
            application = APPLICATIONS[one_of(len(APPLICATIONS))]
            who |= {"protocol": "postgres", "database": "sales", "application": application}
        steps, fate = [(0, "signalled", {"via": "notice"})], dice.random()
        if fate < 0.08:
            steps.append((0, "refused", {"cause": "agent"}))
        elif fate < 0.11:
            who |= {"directive": "warn", "grant": "5b1e0c7d9a3f2c48"}
            steps += [(0, "granted", {"by": "SHA256:owner", "why": "migration"})]
            steps += [(2, "went_on", {})]
        elif fate < 0.7:
            steps.append((dice.random(), "went_on", {}))
        length, end = 3 + dice.expovariate(1 / 60), {}
        if fate > 0.11 and dice.random() < 0.01:
            halt = f"{(number * HALTS // count + 1) * 0x9E3779B9 % 2**32:08x}"
            end = {"directive": "halt", "halt": halt}
            steps.append((length, "signalled", end | {"by": "oncall"}))
            if dice.random() < 0.3:
                steps.append((length + 0.01, "went_on", end))
            length += 0.02 + dice.expovariate(1 / 4)
            end = end | {"cause": dice.choice(["halt", None, None])}
        steps.append((length, "closed", end | {"seconds": round(length, 3)}))
        yield [
            Record(1, datetime.fromtimestamp(now + after, UTC), event, **who | fields)
            for after, event, fields in steps
        ]


def generate(path, size):
    """A log of `size` records, in which sessions overlap as they would on a busy day."""

    def in_order():
        waiting, order = [], itertools.count()
        for session in sessions(int(size / 2.7), random.Random(0)):
            while waiting and waiting[0][0] <= session[0].time:
                yield heapq.heappop(waiting)[-1]
            for record in session:
                heapq.heappush(waiting, (record.time, next(order), record))

    with open(path, "wb") as log:
        log.writelines(map(Record.line, itertools.islice(in_order(), size)))


def measure(*command):
    """Seconds on the clock, seconds of CPU, and peak megabytes."""
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def trials(folder, size):
    """Groups of commands, each with its floor first."""
    generate(log := folder / "audit.jsonl", size)
    with log.open("rb") as plain, igzip.open(packed := folder / "audit.jsonl.gz", "wb") as copy:
        shutil.copyfileobj(plain, copy)
    report, listing = ([*DOORSIGN, "audit", name] for name in ("report", "list"))
    yield {
        "floor: DuckDB": [sys.executable, "-c", REPORT_FLOOR, log],
        "`report`": [*report, log],
        "`report --json`": [*report, log, "--json"],
        "`report --html`": [*report, log, "--html", folder / "report.html"],
    }
    yield {
        "floor: DuckDB, gzipped": [sys.executable, "-c", REPORT_FLOOR, packed],
        "`report`, gzipped": [*report, packed],
    }
    if size <= LONGEST_LIST:
        yield {
            "floor: msgspec": [sys.executable, "-c", LIST_FLOOR, log],
            "`list`": [*listing, log],
            "`list --json`": [*listing, log, "--json"],
        }


def writing(folder, count=1000):
    log, [record, *_] = AuditLog(folder), next(sessions(1, random.Random(0)))

    def append():
        with open(folder / "floor", "ab", buffering=0) as file:
            file.write(record.line())

    runs = {"floor": append, "ours": lambda: log.write(record)}
    runs = {k: timed(lambda f: [f() for _ in range(count)], write) for k, write in runs.items()}
    floor, ours = interleaved(runs, 9).values()
    times = (f"{median(each) / count * 1e6:.1f} µs" for each in (floor, ours))
    table(
        ["Open, append and close", "Writing a record", "Ratio"],
        [[*times, f"{ratio(ours, floor):.1f}"]],
    )


def main(sizes):
    rows = []
    for size in sizes:
        with tempfile.TemporaryDirectory() as folder:
            for group in trials(Path(folder), size):
                floor = None
                for name, command in group.items():
                    clock, cpu, peak = measure(*command)
                    floor = floor or clock
                    figures = f"{clock:.2f} {clock / floor:.1f} {cpu:.2f} {peak:.0f}".split()
                    rows.append([f"{size:,}", name, *figures])
    table(["Records", "Command", "Seconds", "Times the floor", "CPU seconds", "Peak MB"], rows)
    with tempfile.TemporaryDirectory() as folder:
        writing(Path(folder))


if __name__ == "__main__":
    main([int(size) for size in sys.argv[1:]] or [1000, 100_000, 10_000_000])
