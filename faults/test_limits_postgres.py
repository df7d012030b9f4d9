"""Each limit in docs/postgres.md, just under and far over, and features at ten times their size."""

import struct
import time
from contextlib import suppress

import pytest

from doorsign import scan
from doorsign.doors.certificates import MAX_PEM
from doorsign.doors.postgres.login import MAX_EARLY, MAX_SERVER_MESSAGE
from doorsign.doors.postgres.refusals import MAX_RECORDS
from faults import capped
from tests.e2e.postgres.conftest import start
from tests.support import DOORSIGN, POLICY, memory_kb, records
from tests.support.postgres import dial, message, query, receive, startup
from tests.support.trigger import triggered

__all__ = ["start"]

CAP = ("prlimit", f"--data={128 << 20}", "--cpu=30")  # `capped`, for a process that stays


@pytest.fixture
def proxy(start):
    started = start("--upstream-tls", "off", prefix=CAP)
    yield started
    assert started.psql("select 1").stdout == "1\n"


def reply(proxy, data):
    """The last message, up to the first that says the server is ready."""
    with dial(proxy.port) as sock:
        with suppress(ConnectionError):
            sock.sendall(data)
        return receive(sock, until=b"Z")[-1]


def test_a_startup_packet(proxy):
    room = 10_004 - len(startup(application_name=""))
    assert reply(proxy, startup(application_name="x" * room))[0] == b"Z"
    assert b"10004" in reply(proxy, startup(application_name="x" * (room + 1)))[1]
    assert b"10004" in reply(proxy, struct.pack("!II", 1 << 31, 3 << 16))[1]


def test_a_password_message(proxy):
    assert b"doorsign" not in reply(proxy, startup(user="old") + message(b"p", b"x" * 65_535))[1]
    assert b"65539" in reply(proxy, startup(user="old") + b"p\x7f\0\0\0")[1]


def test_queries_before_the_login_has_ended(proxy):
    assert reply(proxy, startup() + query("select".ljust(MAX_EARLY - 6)))[0] == b"Z"
    with dial(proxy.port) as sock:
        sock.sendall(startup(user="app"))
        receive(sock, until=b"R")
        sock.sendall(query("select".ljust(MAX_EARLY - 5)))
        assert b"262144 bytes" in receive(sock, until=b"E")[-1][1]
    with dial(proxy.port) as sock, pytest.raises(ConnectionError):
        sock.sendall(startup(user="app") + query(" " * 200_000_000))


def test_a_servers_message_before_the_first_query(start):
    trigger = """create or replace function talk() returns event_trigger language plpgsql
        as $$ begin raise notice '%', repeat('x', {}); end $$"""
    with triggered() as door, door.admin() as admin:
        proxy = start(upstream=door.server, prefix=("prlimit", f"--data={256 << 20}"))
        admin.execute(trigger.format(MAX_SERVER_MESSAGE - 1000))
        admin.execute("create event trigger talk on login execute function talk()")
        assert reply(proxy, startup())[0] == b"Z"
        admin.execute(trigger.format(10 * MAX_SERVER_MESSAGE))
        assert b"16777216" in reply(proxy, startup())[1]


def test_queries_and_rows_far_larger_than_the_proxys_memory(proxy):
    with dial(proxy.port) as sock:
        sock.sendall(startup())
        receive(sock, until=b"Z")
        sock.sendall(query(f"select '{'x' * 200_000_000}'"))
        assert [len(body) for kind, body in receive(sock, b"Z") if kind == b"D"] == [200_000_006]
    print(f"the proxy's peak was {memory_kb(proxy.process.pid, 'VmHWM')} kB")


def test_refusals(start):
    proxy, began = start("--allow", "192.0.2.0/24", prefix=CAP), time.monotonic()
    for _ in range(5000):
        assert b"not an allowed address" in reply(proxy, startup())[1]
    proxy.process.terminate()
    proxy.process.wait(10)
    found, minutes = records(proxy.log), (time.monotonic() - began) // 60 + 1
    print(f"5,000 refusals left {proxy.log.stat().st_size} bytes")
    assert sum(record.get("count", 1) for record in found) == 5000
    assert len(found) <= (MAX_RECORDS + 1) * minutes


@pytest.mark.parametrize("flag", ["--tls-cert", "--tls-key", "--upstream-ca"])
def test_pem_files(start, server, tmp_path, flag):
    pem = (server.key if flag == "--tls-key" else server.cert).read_bytes()
    (padded := tmp_path / "padded.pem").write_bytes(pem.rjust(MAX_PEM, b"\n"))
    proxy = start(*server.tls_flags, flag, padded, prefix=CAP)
    assert proxy.psql("select 1", PGSSLMODE="require").stdout == "1\n"
    words = ["--policy", proxy.policy, "--state-dir", tmp_path / "state", *server.tls_flags]
    words += ["--upstream", f"127.0.0.1:{server.port}", flag, "/dev/zero"]
    done = capped(*DOORSIGN, "postgres", "proxy", *words)
    assert (done.returncode, "limit of 1,048,576" in done.stderr) == (2, True)


def test_many_workers(start):
    proxy = start("--workers", "20", prefix=CAP)
    assert {proxy.psql("select 1").stdout for _ in range(20)} == {"1\n"}
    assert proxy.control("halt").returncode == 0
    done = capped(*DOORSIGN, "postgres", "proxy", "--workers", "257")
    assert (done.returncode, "1 to 256" in done.stderr) == (2, True)


def test_a_large_policy_in_many_databases(start, tmp_path):
    rule = '[[rule]]\nusers = ["team{0}-*"]\ndatabases = ["db{0}"]\ndirective = "warn"\n'
    text = "".join(map(rule.format, range(900))) + POLICY.partition("\n")[2]
    assert scan(start(policy=text, prefix=CAP).psql("select").stderr)[0].directive == "deny"
    (policy := tmp_path / "policy.toml").write_text(text)
    assert "rule 902" in capped(*DOORSIGN, "postgres", "sql", "--policy", policy).stdout
    with triggered() as door:
        for number in range(30):
            door.provide("team29-a", f"db{number}")
        began = time.monotonic()
        assert door.command("install", "--policy", policy).stdout.count("installed ") == 31
        print(f"902 rules went into 31 databases in {time.monotonic() - began:.1f} s")
        assert "warn" in door.ask("team29-a", "db29")[0]
        assert "deny" in door.ask("team29-a", "db28")[0]
