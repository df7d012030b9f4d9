"""The PostgreSQL proxy's throughput beside other proxies and a bare relay, and its memory."""

import argparse
import os
import re
import subprocess
import tempfile
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks import interleaved, peers, ratio, table
from doorsign.doors.daemon import raise_descriptor_limit
from tests.support import memory_kb
from tests.support import postgres as pg

HUNDRED_ROWS = """\\set first random(1, 900000)
select * from pgbench_accounts where aid between :first and :first + 99
"""
COPIED_ROWS = 1_000_000
IDLE_CONNECTIONS = 500
FLOOR = "bare relay"
WORKERS = f"`--workers {os.cpu_count()}`"  # HAProxy takes every core by default


def pgbench(target, env, seconds, *flags, script=""):
    work = ("-f", "-") if script else ("-S",)
    done = target.client("pgbench", "-n", "-T", seconds, *flags, *work, env=env, input=script)
    if found := re.search(r"tps = ([\d.]+)", done.stdout):
        return float(found[1])
    return pgbench(target, env, 2 * seconds, *flags, script=script)  # logging in took it all


def copy(target, env, seconds, *, file=None):
    """Thousands of rows a second."""
    sql = ["copy pgbench_accounts to stdout"]
    if file:
        sql = ["create temp table t (like pgbench_accounts)", f"\\copy t from {file}"]
    quiet = {"capture_output": False, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    quiet["timeout"] = None  # with one, subprocess polls, and times come in steps of 50 ms
    start = time.perf_counter()
    target.client("psql", "-X", *(f"--command={each}" for each in sql), env=env, **quiet)
    return COPIED_ROWS / 1000 / (time.perf_counter() - start)


def throughput(targets, others, sslmode, dump, args):
    workloads = {
        "point reads, 1 client": lambda *a: pgbench(*a, "-c1"),
        "point reads, 16 clients": lambda *a: pgbench(*a, "-c16", "-j2"),
        "100-row reads, 4 clients": lambda *a: pgbench(*a, "-c4", "-j2", script=HUNDRED_ROWS),
        "COPY out, 1,000 rows": copy,
        "COPY in, 1,000 rows": partial(copy, file=dump),
        "new connections": lambda *a: pgbench(*a, "-c2", "-C"),
    }
    env = {"PGSSLMODE": sslmode, "PGUSER": "trusted"}
    rows = []
    for name, workload in workloads.items():
        runs = {label: partial(workload, to, env, args.seconds) for label, to in targets.items()}
        results = interleaved(runs, args.rounds)
        # PgBouncer keeps its server connections, so it is no peer for making them.
        rivals = ["direct"] if name == "new connections" else others
        best = max(rivals, key=lambda label: median(results[label]))
        ours = [label for label in ("doorsign", WORKERS) if label in results]
        shares = " and ".join(f"{ratio(results[label], results[best]):.2f}" for label in ours)
        of_floor = ratio(results["doorsign"], results[FLOOR])
        medians = (f"{median(rates):,.0f}" for rates in results.values())
        rows.append([name, *medians, f"{shares} of {best}", f"{of_floor:.2f}"])
    title = "plaintext" if sslmode == "disable" else "TLS on both hops"
    table([f"A second, {title}", *targets, "doorsign is", "of the relay"], rows)


def memory(proxy):
    pid = proxy.process.pid
    with pg.dial(proxy.port) as sock:
        gigabyte = pg.query("select repeat('x', 1000000) from generate_series(1, 1000)")
        sock.sendall(pg.startup() + gigabyte + pg.message(b"X"))
        time.sleep(3)
        received = 0
        while chunk := sock.recv(1 << 18):
            received += len(chunk)
            time.sleep(0.001)
        assert received > 10**9
    peak, before = memory_kb(pid, "VmHWM"), memory_kb(pid)
    with ExitStack() as stack:
        for _ in range(IDLE_CONNECTIONS):
            sock = stack.enter_context(pg.dial(proxy.port))
            sock.sendall(pg.startup())
            assert pg.receive(sock, until=b"Z")[-1][0] == b"Z"
        each = (memory_kb(pid) - before) / IDLE_CONNECTIONS
    rows = [["peak, while 1 GB goes to a slow reader", f"{peak * 1.024 / 1000:.0f} MB"]]
    rows += [[f"each of {IDLE_CONNECTIONS} idle plaintext connections", f"{each * 1.024:.1f} kB"]]
    table(["Resident memory", "doorsign"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=int, default=1, help="for each pgbench run")
    parser.add_argument("--server-port", type=int, help="where the server listens, for --peer")
    parser.add_argument(
        "--peer",
        action="append",
        default=[],
        metavar="HOST:PORT",
        help="another proxy, already pointed at --server-port; the role is 'trusted'",
    )
    args = parser.parse_args()
    if args.peer and not args.server_port:
        parser.error("--peer needs --server-port")
    raise_descriptor_limit()

    with ExitStack() as stack:
        server = stack.enter_context(pg.server(pg.BINARIES["debian"], port=args.server_port))
        server.client("pgbench", "-iq", "-s", COPIED_ROWS // 100_000)
        dump = server.folder / "accounts"
        server.psql(f"copy pgbench_accounts to '{dump}'")

        def ours(*flags):
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            return stack.enter_context(pg.proxy(folder, server, *flags))

        plain = {
            "direct": server,
            "HAProxy": stack.enter_context(peers.haproxy(server)),
            "PgBouncer": stack.enter_context(peers.pgbouncer(server, "disable")),
            FLOOR: stack.enter_context(peers.floor(server)),
            "doorsign": ours("--upstream-tls", "off"),
            WORKERS: ours("--upstream-tls", "off", "--workers", os.cpu_count()),
        }
        for peer in args.peer:
            host, _, port = peer.rpartition(":")
            plain[peer] = pg.Reachable(server.bin, int(port), host=host.strip("[]"))
        throughput(plain, ["HAProxy", "PgBouncer"], "disable", dump, args)
        tls = {
            "direct": server,
            "PgBouncer": stack.enter_context(peers.pgbouncer(server, "require")),
            FLOOR: stack.enter_context(peers.floor(server, server.cert, server.key)),
            "doorsign": ours(*server.tls_flags),
        }
        throughput(tls, ["PgBouncer"], "require", dump, args)
        memory(ours("--upstream-tls", "off"))


if __name__ == "__main__":
    main()
