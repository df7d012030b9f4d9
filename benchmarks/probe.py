"""Probes of servers on loopback, beside each protocol's own client and a bare Python start."""

import os
import subprocess
import sys
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks import interleaved, ratio, table, timed
from doorsign.probe import probe
from doorsign.target import Target
from tests.support import certificate, free_port, postgres, sites

PROGRAM = Path(sys.executable).with_name("doorsign")
DENY = "RECUSE/0.3 deny\n"
CURL = ["curl", "-qs", "--noproxy", "*"]
SSH = ["ssh", "-F", "/dev/null", "-oPreferredAuthentications=none", "-oIdentityAgent=none"]
SSH += ["-oStrictHostKeyChecking=no", "-oUserKnownHostsFile=/dev/null"]


def servers(stack):
    """A name, a URL, the peer's command, and the answer that is due."""
    folder = Path(stack.enter_context(TemporaryDirectory()))
    tls = certificate(folder)
    os.environ["SSL_CERT_FILE"] = os.environ["CURL_CA_BUNDLE"] = str(tls[0])
    header, text = {"Recuse-Signal": DENY.strip()}, {"Content-Type": "text/plain"}
    for name, *site in (
        ("HTTP, a header", (200, header, "")),
        ("HTTP, 1 MB of text", (200, text, DENY + "x" * 1_000_000)),
        ("HTTPS", (200, header, ""), tls),
    ):
        yield name, stack.enter_context(closing(sites.Site(*site))).url, CURL, "signal"
    database = stack.enter_context(postgres.server(postgres.BINARIES["debian"]))
    proxy = stack.enter_context(postgres.proxy(folder, database))
    for name, port, answer in (
        ("PostgreSQL, with TLS", database.port, "unknown"),
        ("PostgreSQL, the proxy", proxy.port, "signal"),
    ):
        url = f"postgres://app@127.0.0.1:{port}/postgres"
        yield name, url, [database.bin / "pg_isready", "-d"], answer
    yield "SSH", f"ssh://127.0.0.1:{stack.enter_context(sites.ssh_banner(DENY))}", SSH, "signal"
    yield "A closed port", f"ssh://127.0.0.1:{free_port()}", SSH, "unknown"


def row(name, url, peer, answer, rounds):
    run, target = partial(subprocess.run, capture_output=True), Target.parse(url)
    assert probe(target, 5).kind == answer
    assert f'"answer": "{answer}"' in run([PROGRAM, "probe", "--json", url], text=True).stdout
    contenders = {
        "peer": timed(run, [*peer, url]),
        "library": timed(probe, target, 5),
        "python": timed(run, [sys.executable, "-c", "pass"]),
        "command": timed(run, [PROGRAM, "probe", url]),
    }
    results = interleaved(contenders, rounds)
    times = (f"{median(each) * 1000:.1f} ms" for each in results.values())
    starts = ratio(results["command"], results["python"])
    return name, f"`{Path(peer[0]).name}`", *times, f"{starts:.1f}"


def main(rounds=9):
    with ExitStack() as stack:
        rows = [row(*server, rounds) for server in servers(stack)]
    table(["Server", "Peer", "Its time", "`probe()`", "Bare Python", "Command", "Starts"], rows)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
