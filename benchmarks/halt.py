"""How long a halt takes to reach 1,000 open PostgreSQL sessions, from the command's start."""

import selectors
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from benchmarks import table
from doorsign.doors.daemon import raise_descriptor_limit
from tests.support import eventually
from tests.support import postgres as pg

SESSIONS = 1000
ROUNDS = 5


def reach(proxy, *flags):
    """Seconds until the first session has the halt, and until the last has."""
    with ExitStack() as stack, selectors.DefaultSelector() as waiting:
        for _ in range(SESSIONS):
            sock = stack.enter_context(pg.dial(proxy.port))
            sock.sendall(pg.startup())
            assert pg.receive(sock, until=b"Z")[-1][0] == b"Z"
            waiting.register(sock, selectors.EVENT_READ)
        program = Path(sys.executable).with_name("doorsign")
        command = [program, "halt", "--state-dir", proxy.log.parent, *flags]
        start, times = time.perf_counter(), []
        stack.enter_context(subprocess.Popen(command, stdout=subprocess.DEVNULL))
        while len(times) < SESSIONS:
            for key, _ in waiting.select():
                assert b"RECUSE/0.3 halt" in key.fileobj.recv(4096)
                waiting.unregister(key.fileobj)
                times.append(time.perf_counter() - start)
    proxy.control("resume")
    eventually(lambda: proxy.upstream.value("select count(*) from pg_stat_activity") < 20, 60)
    return times[0], times[-1]


def main():
    raise_descriptor_limit()
    with (
        tempfile.TemporaryDirectory() as folder,
        pg.server(pg.BINARIES["debian"], ssl="off", connections=SESSIONS + 50) as server,
        pg.proxy(Path(folder), server) as proxy,
    ):
        rows = []
        for flags in (["--user", "trusted"], ["--user", "trusted", "--terminate"]):
            firsts, lasts = zip(*(reach(proxy, *flags) for _ in range(ROUNDS)), strict=True)
            times = (median(firsts), median(lasts), max(lasts))
            rows.append([f"`{' '.join(['halt', *flags[2:]])}`", *(f"{t:.2f} s" for t in times)])
    table([f"{SESSIONS:,} sessions", "First, median", "Last, median", "Last, worst"], rows)


if __name__ == "__main__":
    main()
