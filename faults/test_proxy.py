"""The PostgreSQL proxy in crowds, shortages and failures. SOAK_SECONDS shortens the last test."""

import json
import os
import re
import resource
import signal
import socket
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from itertools import cycle
from pathlib import Path

import pytest

from doorsign import scan
from doorsign.cli.dispatch import dispatch
from doorsign.doors.daemon import raise_descriptor_limit
from tests.e2e.postgres.conftest import start
from tests.support import DOORSIGN, POLICY, eventually, memory_kb, records, require, run
from tests.support import postgres as pg
from tests.support.postgres import SSL_REQUEST, dial, message, query, receive, startup
from tests.support.web import on_small_disk, small_disk

__all__ = ["start"]

CROWD = 10_000
SOAK_SECONDS = int(os.environ.get("SOAK_SECONDS", "300"))
PLAIN = ("--upstream-tls", "off")
FLAT_KB = 2000
# Rows on both sides of the size that is held back, made of what looks like the end of a result.
ROWS = """select n, decode(repeat('5a0000000549', case n % 500 when 0 then 30000 else n % 40 end),
    'hex') from generate_series(1, {}) n"""


def logged_in(sock):
    sock.sendall(startup())
    assert receive(sock, until=b"Z")[-1][0] == b"Z"
    return sock


def unbound(port):
    """`dial` binds, and so many bound ports would leave the machine none."""
    return socket.create_connection(("127.0.0.1", port), 60)


def is_ours(kind, body):
    return kind == b"N" and b"RECUSE/" in body


def answer(sock, sql):
    """The server's own messages."""
    sock.sendall(query(sql))
    return [each for each in receive(sock, until=b"Z") if not is_ours(*each)]


def descriptors(pid):
    return len(os.listdir(f"/proc/{pid}/fd"))


def processor_seconds(pid):
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9


def events(log):
    return Counter(record["event"] for record in records(log))


def test_ten_thousand_connections_in_turn(start, server):
    proxy = start(*PLAIN)
    pid, sql = proxy.process.pid, ROWS.format(3)
    with logged_in(dial(server.port)) as direct:
        expected = answer(direct, sql)

    def visit(_):
        with logged_in(unbound(proxy.port)) as sock:
            assert answer(sock, sql) == expected

    def held_after(visits):
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(visit, range(visits)))
        eventually(lambda: not proxy.sessions())
        return memory_kb(pid), descriptors(pid)

    early, late = held_after(CROWD // 5), held_after(CROWD - CROWD // 5)
    print(f"kB and descriptors after {CROWD // 5}: {early}; after {CROWD}: {late}")
    assert late[0] - early[0] < FLAT_KB
    eventually(lambda: descriptors(pid) <= early[1])
    eventually(lambda: events(proxy.log)["closed"] == CROWD)
    assert events(proxy.log) == dict.fromkeys(("signalled", "went_on", "closed"), CROWD)


def test_ten_thousand_connections_at_once(start):
    """A session takes two descriptors, so two workers fit under a hard limit of 20,000."""
    require(resource.getrlimit(resource.RLIMIT_NOFILE)[1] > 1.1 * CROWD, "a higher `ulimit -Hn`")
    raise_descriptor_limit()
    with ExitStack() as stack:
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        command = [sys.executable, "-m", "faults.stand_in", str(listener.fileno())]
        stand_in = stack.enter_context(subprocess.Popen(command, pass_fds=[listener.fileno()]))
        stack.callback(stand_in.kill)
        upstream = f"127.0.0.1:{listener.getsockname()[1]}"
        proxy = start(*PLAIN, "--workers", "2", "--upstream", upstream)
        children = Path(f"/proc/{proxy.process.pid}/task/{proxy.process.pid}/children")
        workers = eventually(lambda: len(found := children.read_text().split()) == 2 and found)
        before = sum(map(memory_kb, workers))
        crowd = []
        while len(crowd) < CROWD:
            batch = [stack.enter_context(unbound(proxy.port)) for _ in range(500)]
            for sock in batch:
                sock.sendall(startup() + query(str(sock.fileno())))
            for sock in batch:
                receive(sock, until=b"Z")
                assert receive(sock, until=b"Z")[-2] == (b"D", b"%d\0" % sock.fileno())
            crowd += batch
        each = (sum(map(memory_kb, workers)) - before) / CROWD
        spent = sum(map(processor_seconds, workers))
        time.sleep(2)
        idle = (sum(map(processor_seconds, workers)) - spent) / 2
        eventually(lambda: len(proxy.sessions()) == CROWD)
        began = time.monotonic()
        assert json.loads(proxy.control("halt", "--json").stdout)["reached"] == CROWD
        took = time.monotonic() - began
        assert all(b"halt" in receive(sock, until=b"N")[0][1] for sock in crowd)
        print(f"{each:.1f} kB each; idle at {idle:.0%} of a core; a halt took {took:.1f} s")
        assert (each < 20, idle < 0.2) == (True, True)
    eventually(lambda: not proxy.sessions(), 30)
    assert events(proxy.log) == {"signalled": 2 * CROWD, "went_on": CROWD, "closed": CROWD}


def test_two_thousand_silent_clients(start, server):
    raise_descriptor_limit()
    proxy = start(*server.tls_flags)
    pid, openings = proxy.process.pid, cycle([b"", b"\0\0", SSL_REQUEST, b"\x16\x03\x01"])
    before = memory_kb(pid), descriptors(pid)
    with ExitStack() as stack:
        silent = [stack.enter_context(unbound(proxy.port)) for _ in range(2000)]
        for sock in silent:
            sock.sendall(next(openings))
        began = time.monotonic()
        for _ in range(20):
            assert proxy.psql("select 1").stdout == "1\n"
        login, held = (time.monotonic() - began) / 20, descriptors(pid)
        assert held > 2000
        assert len(run("pgrep", "-P", postmaster(server)).stdout.split()) < 20
        each = (memory_kb(pid) - before[0]) / 2000
        assert all(sock.makefile("rb").read() in (b"", b"S") for sock in silent)
    print(f"psql took {login * 1000:.0f} ms among them; each cost {each:.0f} kB until its deadline")
    eventually(lambda: descriptors(pid) <= before[1] + 3)
    assert events(proxy.log) == dict.fromkeys(("signalled", "went_on", "closed"), 20)
    assert proxy.stderr.read_text().count("\n") == 1


def postmaster(server):
    return int((server.folder / "data/postmaster.pid").read_text().split()[0])


@pytest.mark.parametrize("left", ["a few", "none"])
def test_running_out_of_descriptors(start, left):
    """The proxy keeps a few for itself. It has none only if its limit is lowered under it."""
    proxy = start(*PLAIN, prefix=("prlimit", "--nofile=128"))
    pid = proxy.process.pid
    with logged_in(dial(proxy.port)) as established, ExitStack() as stack:
        crowd = [stack.enter_context(dial(proxy.port)) for _ in range(400)]
        eventually(lambda: "have to wait" in proxy.stderr.read_text())
        if left == "none":
            resource.prlimit(pid, resource.RLIMIT_NOFILE, (4, 128))
        proxy.policy.write_text(POLICY.replace('"deny"', '"warn"'))
        spent = processor_seconds(pid)
        for sock in crowd[:60]:  # each one that leaves lets another in
            sock.close()
            assert answer(established, "select")[-1] == (b"Z", b"I")
            time.sleep(0.05)
        spent = processor_seconds(pid) - spent
        halted = proxy.control("halt", "--user", "trusted", check=False)
        assert halted.returncode == (left == "none"), halted
        resource.prlimit(pid, resource.RLIMIT_NOFILE, (128, 128))
        assert b"halt" in receive(established, until=b"N")[0][1]
    began = time.monotonic()
    assert scan(proxy.psql("select").stderr)[0].directive == "warn"
    log = proxy.stderr.read_text()
    print(
        f"{spent:.2f} s of processor in 3 s; served {time.monotonic() - began:.1f} s after\n{log}"
    )
    assert (spent < 0.3, log.count("\n") < 12) == (True, True)


def test_a_full_disk(start, tmp_path):
    (state := tmp_path / "small").mkdir()
    proxy = start("--state-dir", state, prefix=on_small_disk(state))
    inside = small_disk(proxy.process.pid, state)
    control = ("nsenter", "--mount", "--target", proxy.process.pid, *DOORSIGN)
    with logged_in(dial(proxy.port)) as established:
        eventually(lambda: list(inside.glob("sessions/[!.]*")))
        with pytest.raises(OSError, match="No space"):
            (inside / "filler").write_bytes(bytes(256 << 10))
        for _ in range(50):
            done = proxy.psql("select 1")
            assert (done.stdout, scan(done.stderr)[0].directive) == ("1\n", "deny")
        run(*control, "halt", "--state-dir", state, check=False)
        assert b"halt" in receive(established, until=b"N")[0][1]
    (inside / "filler").unlink()

    def accounted():
        return sum(record.get("count", 1) for record in records(inside / "audit.jsonl"))

    eventually(lambda: accounted() == 3 * 51)
    print(events(inside / "audit.jsonl"), proxy.stderr.read_text(), sep="\n")
    assert events(inside / "audit.jsonl")["lost"]
    assert proxy.stderr.read_text().count("\n") < 8


@pytest.mark.parametrize("tls", [False, True])
def test_the_server_killed_in_mid_result(start, tls):
    sql = ROWS.format(50_000)
    with pg.server(pg.BINARIES["debian"]) as server:
        proxy = start(*server.tls_flags if tls else PLAIN, upstream=server)
        with logged_in(dial(server.port)) as direct:
            whole = b"".join(message(*each) for each in answer(direct, sql))
        with logged_in(dial(proxy.port, tls=tls)) as sock:
            answer(sock, "select")  # which takes the second notice
            sock.sendall(query(sql))
            received = sock.makefile("rb", buffering=0).read(5)
            children = run("pgrep", "-P", postmaster(server)).stdout.split()
            for pid in (postmaster(server), *map(int, children)):
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            received += sock.makefile("rb").read()
        print(f"{len(received):,} of {len(whole):,} bytes came")
        assert 5 < len(received) < len(whole)
        assert whole.startswith(received)
        assert "is down" in proxy.psql("select 1", check=False).stderr
        (server.folder / "data/postmaster.pid").unlink()
        (server.folder / f".s.PGSQL.{server.port}.lock").unlink()
        server.control("start")
        assert proxy.psql("select 1").stdout == "1\n"
    eventually(lambda: events(proxy.log)["closed"] == 2)


@pytest.mark.timeout(SOAK_SECONDS + 200)
def test_a_policy_edit_and_a_halt_every_second_under_pgbench(start, server, capsys):
    """Every fifth halt terminates one role's sessions, in the middle of their transactions."""
    server.client("pgbench", "-iq", "-s4")
    proxy = start(*server.tls_flags)
    end = time.monotonic() + SOAK_SECONDS

    def bank(user, *flags, seconds=SOAK_SECONDS):
        options = {"env": {"PGUSER": user}, "timeout": SOAK_SECONDS + 100, "check": user != "old"}
        return proxy.client("pgbench", "-n", "-T", seconds, *flags, **options)

    def control(*words):
        """In this process, so that a busy machine keeps the pace."""
        assert dispatch([*words, "--state-dir", str(proxy.log.parent)]) == 0, capsys.readouterr()
        capsys.readouterr()

    def be_terminated():
        ended = 0
        while (left := int(end - time.monotonic())) > 0:
            ended += "aborted in command" in bank("old", "-c2", seconds=left).stderr
            time.sleep(0.5)
        return ended

    def compare():
        forms = (rows := ROWS.format(3000), f"copy ({rows}) to stdout (format binary)")
        with logged_in(dial(server.port)) as direct, logged_in(dial(proxy.port)) as sock:
            expected = cycle([(sql, answer(direct, sql)) for sql in forms])
            compared = 0
            while time.monotonic() < end:
                sql, messages = next(expected)
                assert answer(sock, sql) == messages
                compared += 1
        return compared

    with ThreadPoolExecutor(4) as pool:
        steady = pool.submit(bank, "app", "-c6", "-Mprepared")
        fleeting = pool.submit(bank, "trusted", "-c1", "-C")
        terminated, compared = pool.submit(be_terminated), pool.submit(compare)
        memory = []
        while time.monotonic() < end:
            tick = len(memory)
            proxy.policy.write_text(POLICY.replace("production", f"edit-{tick}"))
            whom = ("--user", "old", "--terminate") if tick % 5 == 4 else ()
            control("halt", *whom)
            if whom:
                control("resume")
            memory.append(memory_kb(proxy.process.pid))
            time.sleep(max(0, end - SOAK_SECONDS + len(memory) - time.monotonic()))
    done = [int(re.search(r"processed: (\d+)", r.result().stdout)[1]) for r in (steady, fleeting)]
    heard = steady.result().stderr.count(" halt; ") // 6
    totals = "abalance) from pgbench_accounts", "tbalance) from pgbench_tellers"
    totals += "bbalance) from pgbench_branches", "delta) from pgbench_history"
    sums = {server.value(f"select sum({each}") for each in totals}
    edits, fifth = proxy.stderr.read_text().count("loaded"), len(memory) // 5
    # Buffers come and go with the traffic. A leak would raise the least of each fifth.
    spans = [(min(part := memory[n * fifth :][:fifth]), max(part)) for n in range(5)]
    print(f"{len(memory)} halts, of which each client heard {heard}; {edits} edits were loaded")
    print(f"{sum(done):,} transactions; {terminated.result()} runs terminated; balances: {sums}")
    print(f"{compared.result()} results matched; least and most kB in each fifth: {spans}")
    assert len(sums) == 1
    assert server.value("select count(*) from pgbench_history") >= sum(done)
    assert min(heard, edits) > 0.6 * len(memory)
    assert terminated.result()
    assert spans[-1][0] - spans[1][0] < FLAT_KB
