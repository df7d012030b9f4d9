"""Outages, bad clients, shutdown and limits."""

import os
import signal
import socket
import struct
import time
from contextlib import ExitStack
from pathlib import Path

import psycopg
import pytest

from doorsign import scan
from tests.support import doorsign, eventually, free_port, memory_kb, records, run, stories
from tests.support.postgres import SSL_REQUEST, dial, message, query, receive, startup


def test_with_the_server_down(start):
    proxy = start("--upstream", f"127.0.0.1:{free_port()}")
    assert "FATAL:  doorsign: the PostgreSQL server" in proxy.psql("", check=False).stderr
    assert proxy.client("pg_isready", check=False).returncode == 1
    assert proxy.stderr.read_text().count("is down") == 1


def test_with_a_server_that_never_answers(start):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        upstream = f"127.0.0.1:{mute.getsockname()[1]}"
        proxy = start("--upstream", upstream, "--handshake-timeout", "0.3")
        assert "no answer in time" in proxy.psql("", check=False).stderr


@pytest.mark.parametrize("said", [b"", b"\0\0", SSL_REQUEST, b"\x16\x03", startup(user="app")])
def test_handshakes_have_a_deadline(start, server, said):
    proxy = start(*server.tls_flags, "--handshake-timeout", "0.5", "--login-timeout", "0.5")
    with dial(proxy.port) as sock:
        sock.sendall(said)
        while sock.recv(4096):  # times out, and fails, if the proxy never closes
            pass
    assert records(proxy.log) == []


@pytest.mark.parametrize(
    ("said", "cause"),
    [
        (b"GET / HTTP/1.1\r\n\r\n", b"a message claims"),
        (struct.pack("!II", 10_005, 3 << 16), b"10005 bytes"),
        (struct.pack("!II", 8, 2 << 16), b"protocol 3"),
        (startup(user="app") + b"p\x7f\0\0\0", b"a message claims"),
    ],
)
def test_nonsense_is_refused_at_once(proxy, said, cause):
    with dial(proxy.port) as sock:
        sock.sendall(said)
        assert cause in receive(sock)[-1][1]


def test_it_keeps_accepting_after_running_out_of_descriptors(start):
    proxy = start(prefix=("prlimit", "--nofile=64"))
    with proxy.connect() as established, ExitStack() as flood:
        for _ in range(100):
            flood.enter_context(dial(proxy.port))
        eventually(lambda: "have to wait" in proxy.stderr.read_text())
        assert established.execute("select 1").fetchone() == (1,)
    eventually(lambda: proxy.psql("select 2", check=False).stdout == "2\n")
    assert list(stories(proxy.log, 2).values()) == [["signalled", "went_on", "closed"]] * 2
    assert proxy.stderr.read_text().count("have to wait") == 1


def test_a_timeout_of_nothing_is_misuse():
    words = ("--policy", "unread.toml", "--upstream", "127.0.0.1:1", "--login-timeout", "0")
    done = doorsign("postgres", "proxy", *words)
    assert (done.returncode, "would let nobody in" in done.stderr) == (2, True)


@pytest.mark.parametrize("workers", ["1", "3"])
def test_sigterm_drains(start, workers):
    proxy = start("--workers", workers)
    with proxy.connect() as connection:
        os.killpg(proxy.process.pid, signal.SIGTERM)  # as systemd does
        eventually(lambda: "refused" in proxy.psql("", check=False).stderr)
        assert connection.execute("select 1 from pg_sleep(0.5)").fetchone() == (1,)
    assert proxy.process.wait(10) == 0
    assert all(events[-1] == "closed" for events in stories(proxy.log, 1).values())


@pytest.mark.parametrize("workers", ["1", "2"])
@pytest.mark.parametrize("by", ["deadline", "second signal"])
def test_draining_ends(start, workers, by):
    proxy = start("--workers", workers, "--drain-timeout", "0.5" if by == "deadline" else "600")
    with proxy.connect() as connection:
        proxy.process.terminate()
        eventually(lambda: "draining" in proxy.stderr.read_text())
        if by == "second signal":
            proxy.process.terminate()
        assert proxy.process.wait(10) == 0
        with pytest.raises(psycopg.OperationalError):
            connection.execute("select 1")
    assert records(proxy.log)[-1]["cause"] == "shutdown"


def test_workers_share_one_log_and_are_replaced(start, server):
    proxy = start("--workers", "2", "--upstream", f"localhost:{server.port}")

    def workers():
        return set(run("pgrep", "-P", proxy.process.pid, check=False).stdout.split())

    eventually(lambda: len(workers()) == 2)
    first = workers()
    for pid in first:
        os.kill(int(pid), signal.SIGKILL)
    eventually(lambda: len(workers() - first) == 2)
    script = ("-n", "-C", "-c8", "-j2", "-t10", "-f", "-")
    ids = {s.params["id"] for s in scan(proxy.client("pgbench", *script, input="select 1").stderr)}
    assert len(ids) >= 80
    assert set(stories(proxy.log, len(ids))) == ids


@pytest.mark.parametrize("tls", [False, True])
def test_a_slow_reader_gets_everything_and_costs_no_memory(start, server, tls):
    proxy = start(*(server.tls_flags if tls else ("--upstream-tls", "off")))
    with dial(proxy.port, tls=tls) as sock:
        before = memory_kb(proxy.process.pid)
        rows = query("select repeat('x', 1000000) from generate_series(1, 200)")
        sock.sendall(startup() + rows + message(b"X"))
        time.sleep(2)
        assert [len(body) for kind, body in receive(sock) if kind == b"D"] == [1_000_006] * 200
    assert memory_kb(proxy.process.pid, "VmHWM") - before < 10_000


def test_a_closed_sessions_tls_buffers_are_freed_at_once(start, server):
    proxy, memory = start(*server.tls_flags), []
    for _ in range(30):
        with dial(proxy.port, tls=True) as sock:
            sock.sendall(startup() + query("select repeat('x', 2000000)") + message(b"X"))
            assert receive(sock)[-1][0] == b"Z"
        memory.append(memory_kb(proxy.process.pid))
    assert max(memory) - max(memory[:5]) < 4000


@pytest.mark.parametrize("tls", [False, True])
def test_clients_that_reset_in_mid_result_leave_nothing_behind(start, server, tls):
    proxy = start(*(server.tls_flags if tls else ("--upstream-tls", "off")))
    descriptors = Path(f"/proc/{proxy.process.pid}/fd")
    proxy.psql("select 1")
    stories(proxy.log, 1)
    before = len(list(descriptors.iterdir()))
    for count in range(15):
        with dial(proxy.port, tls=tls) as sock:
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            sock.sendall(startup() + query("copy (select generate_series(1, 9999999)) to stdout"))
            for _ in range(count):
                sock.recv(1 << 16)
    eventually(lambda: len(list(descriptors.iterdir())) <= before)
    events = [record["event"] for record in records(proxy.log)]
    assert events.count("closed") == events.count("signalled")
    assert proxy.stderr.read_text().count("\n") == 1
