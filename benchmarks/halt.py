"""How long a halt takes to reach open sessions, from its command's start. Needs root."""

import os
import selectors
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks import compare, interleaved, table, timed
from doorsign.doors.daemon import raise_descriptor_limit
from tests.support import DOORSIGN, eventually, run
from tests.support import host as hosts
from tests.support import postgres as pg

ROUNDS = 3
SIGNAL = b"RECUSE/0.3 halt"


def arrivals(streams, command, sign):
    """Seconds until the first stream has shown the sign, and until the last has."""
    with selectors.DefaultSelector() as waiting:
        for stream in streams:
            waiting.register(stream, selectors.EVENT_READ)
        start, times = time.perf_counter(), []
        with subprocess.Popen(map(str, command), stdout=subprocess.DEVNULL):
            while len(times) < len(streams):
                ready = waiting.select(60)
                assert ready, "it never arrived"
                for key, _ in ready:
                    assert sign in os.read(key.fd, 4096)
                    waiting.unregister(key.fd)
                    times.append(time.perf_counter() - start)
    return times[0], times[-1]


def rows(door, sessions, program, user, floor):
    """`program` makes a doorsign command. `floor` ends the same sessions, with no signal."""
    found = {"halt": [], "halt --terminate": []}
    for _ in range(ROUNDS):
        with sessions() as streams:
            for words, times in found.items():
                times.append(arrivals(streams, program(*words.split(), "--user", user), SIGNAL))
        run(*program("resume"))
    with sessions() as streams:
        least = arrivals(streams, floor, b"")[1]
    for words, times in found.items():
        firsts, lasts = zip(*times, strict=True)
        figures = (median(firsts), median(lasts), max(lasts), least)
        yield [f"{len(streams):,} {door}", f"`{words}`", *(f"{each:.2f} s" for each in figures)]


@contextmanager
def postgres_sessions(proxy, count):
    eventually(lambda: proxy.upstream.value("select count(*) from pg_stat_activity") < 20, 60)
    with ExitStack() as stack:
        socks = []
        while len(socks) < count:
            socks += [stack.enter_context(pg.dial(proxy.port)) for _ in range(10)]
            for sock in socks[-10:]:
                sock.sendall(pg.startup())
            assert all(pg.receive(sock, until=b"Z")[-1][0] == b"Z" for sock in socks[-10:])
        yield socks


@contextmanager
def ssh_sessions(host, count):
    with host.sessions(count) as clients:
        streams = [client.stderr for client in clients]
        assert all(b"RECUSE/0.3 deny" in os.read(each.fileno(), 4096) for each in streams)
        yield streams


def on_postgres(folder):
    with (
        pg.server(pg.BINARIES["debian"], ssl="off", connections=1050) as server,
        pg.proxy(folder, server) as proxy,
    ):

        def program(*words):
            return [*DOORSIGN, *words, "--state-dir", proxy.log.parent]

        end = "select pg_terminate_backend(pid) from pg_stat_activity where usename = 'trusted'"
        place = ("-h", server.folder, "-p", server.port, "-U", "owner", "postgres")
        floor = [server.bin / "psql", "-Xc", end, *place]
        for count in (10, 1000):
            sessions = partial(postgres_sessions, proxy, count)
            yield from rows("PostgreSQL", sessions, program, "trusted", floor)


def on_ssh(folder):
    (folder / "venv").mkdir()
    with hosts.host(folder, hosts.private_install(folder / "venv")) as host:

        def program(*words):
            return [*host.enter, host.venv / "bin/python", "-m", "doorsign", *words]

        host.start_sshd()
        host.install()
        floor = [*host.enter, "pkill", "-HUP", "-x", "-u", "alice", "cat"]
        for count in (10, 100):
            yield from rows("SSH", partial(ssh_sessions, host, count), program, "alice", floor)


def commands(folder):
    """With no door to wait for. They can't do without the two libraries."""
    program = Path(sys.executable).with_name("doorsign")
    contenders = {
        "python -c pass": (sys.executable, "-c", "pass"),
        "import argparse, msgspec": (sys.executable, "-c", "import argparse, msgspec"),
    }
    for words in ("halt --help", "halt", "halt --user app", "sessions", "resume", "grants list"):
        contenders[words] = (program, *words.split(), "--state-dir", folder)
    timers = {f"`{name}`": timed(run, *each) for name, each in contenders.items()}
    compare("Command", interleaved(timers, 15))


def main():
    raise_descriptor_limit()
    with ExitStack() as stack:
        a, b, c = (Path(stack.enter_context(tempfile.TemporaryDirectory())) for _ in range(3))
        heading = ["Sessions", "", "First, median", "Last, median", "Last, worst"]
        table([*heading, "`pg_terminate_backend` or `pkill`"], [*on_postgres(a), *on_ssh(b)])
        commands(c)


if __name__ == "__main__":
    main()
