"""`sessions`, `halt` and `resume` on the proxy."""

import json
import os
import pty
import signal
import socket
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from hashlib import md5
from pathlib import Path

import psycopg
import pytest

from doorsign import parse, scan
from tests.support import NOBODY, doorsign, eventually, records, require, stories
from tests.support.postgres import PASSWORD, dial, message, query, receive, startup

WARN = '[[rule]]\nusers = ["old"]\ndirective = "warn"\n'
LOOKS_DONE = "'\\x5a0000000549'::bytea"  # a ReadyForQuery


def listening(connection):
    notices = []
    connection.add_notice_handler(lambda notice: notices.extend(scan(notice.message_primary)))
    return lambda: (connection.execute("select"), [each.directive for each in notices])[1]


def running(server, sql):
    return server.value(f"select count(*) from pg_stat_activity where query = '{sql}'")


def test_a_halt_reaches_open_and_new_sessions_until_resume(any_proxy):
    proxy = any_proxy
    with proxy.connect() as app, proxy.connect(user="backup") as backup:
        heard, spared = listening(app), listening(backup)
        assert heard() == ["deny"]
        live = eventually(lambda: len(found := proxy.sessions()) == 2 and found)
        assert [(s["user"], s["directive"], s["exempt"]) for s in live] == [
            ("app", "deny", False),
            ("backup", None, True),
        ]
        done = json.loads(proxy.control("halt", "--json").stdout)
        assert (done["reached"], done["exempt"]) == (1, 1)
        assert (heard(), heard(), spared()) == (["deny", "halt"], ["deny", "halt"], [])
        assert scan(proxy.psql("select").stderr)[0].directive == "halt"
        assert "halt" in doorsign("probe", f"postgres://app@127.0.0.1:{proxy.port}").stdout
        proxy.control("resume")
        assert scan(proxy.psql("select").stderr)[0].directive == "deny"
        proxy.control("halt", "--user", "a*")
        assert heard() == ["deny", "halt", "halt"]
    story = stories(proxy.log, 3)[live[0]["id"]]
    assert story == ["signalled", "went_on"] * 3 + ["closed"]
    eventually(lambda: not proxy.sessions())


def test_selectors(start):
    proxy = start("--workers", "2", policy=WARN)  # so no rule matches these
    with ExitStack() as stack:
        names = ("report", "ai-agent-x", "other")
        heard = [listening(stack.enter_context(proxy.connect(application_name=n))) for n in names]
        live = eventually(lambda: len(found := proxy.sessions()) == 3 and found)
        assert records(proxy.log) == []
        proxy.control("halt", "--user", "nobody")
        proxy.control("halt", "--user", "nobody", "--agents")
        assert [each() for each in heard] == [[], [], []]
        proxy.control("halt", "--agents")
        proxy.control("halt", "--id", live[0]["id"])
        assert [each() for each in heard] == [["halt"], ["halt"], []]
    assert proxy.control("resume", "--user", "app", check=False).returncode == 2
    assert len(json.loads(proxy.control("resume", "--agents", "--json").stdout)["in_force"]) == 3
    assert proxy.psql("select", PGAPPNAME="ai-agent-x").stderr == ""


def test_it_holds_across_a_restart(start, proxy):
    proxy.control("halt", "--user", "app", "--terminate")
    os.killpg(proxy.process.pid, signal.SIGKILL)
    again = start("--state-dir", proxy.log.parent)
    done = again.psql("select", check=False)
    assert (done.returncode, "FATAL:  RECUSE/0.3 halt" in done.stderr) == (2, True)
    assert again.psql("select 1", PGUSER="old").stdout == "1\n"
    assert [r["cause"] for r in records(proxy.log) if r["event"] == "refused"] == ["halt"]


@pytest.mark.parametrize("size", [50, 500_000])
@pytest.mark.parametrize("form", ["{}", "copy ({}) to stdout (format binary)"])
def test_a_notice_never_lands_in_a_row(server, proxy, form, size):
    count = 20_000_000 // (size * 6 + 30)
    value = f"decode(repeat(encode({LOOKS_DONE}, 'hex'), {size}), 'hex')"
    sql = query(form.format(f"select {value} from generate_series(1, {count})"))
    results = []
    for target in (server, proxy):
        with dial(target.port) as sock:
            sock.sendall(startup())
            receive(sock, until=b"Z")
            sock.sendall(sql)
            eventually(lambda sock=sock: len(sock.recv(9999, socket.MSG_PEEK)) == 9999)
            if target is proxy:
                proxy.control("halt")
            results.append(receive(sock, until=b"Z"))
    direct, proxied = results
    assert [each for each in proxied if each[0] != b"N"] == direct
    notices = [at for at, (kind, body) in enumerate(proxied) if kind == b"N" and b"halt" in body]
    assert len(notices) == 1
    assert 0 < notices[0] < len(direct) - 1


def test_terminate_cancels_the_query_and_gives_the_signal(any_proxy):
    sql, server = "select pg_sleep(61)", any_proxy.upstream
    with any_proxy.connect() as connection, ThreadPoolExecutor() as pool:
        asked = pool.submit(connection.execute, sql)
        eventually(lambda: running(server, sql))
        any_proxy.control("halt", "--user", "app", "--terminate")
        error = asked.exception()
    assert isinstance(error, psycopg.errors.AdminShutdown)
    assert parse(error.diag.message_primary).directive == "halt"
    eventually(lambda: not running(server, sql))
    stories(any_proxy.log, 1)
    assert records(any_proxy.log)[-1]["cause"] == "halt"


@pytest.mark.parametrize("upstream", ["off", "auto", "socket"])
def test_nothing_that_was_sent_behind_the_cancelled_query_runs(server, start, upstream):
    by_socket = ("--upstream", f"{server.folder}:{server.port}")
    proxy = start(*by_socket if upstream == "socket" else ("--upstream-tls", upstream))
    server.psql(f"create table kept_{upstream} as select 1")
    with dial(proxy.port) as sock:
        sock.sendall(startup(user="old"))
        salt = receive(sock, until=b"R")[0][1][4:]
        secret = md5(md5(f"{PASSWORD}old".encode()).hexdigest().encode() + salt).hexdigest()
        sock.sendall(message(b"p", f"md5{secret}\0".encode()))
        receive(sock, until=b"Z")
        sock.sendall(
            query(slow := "select pg_sleep(62)") + query(f"delete from kept_{upstream}") * 9
        )
        eventually(lambda: running(server, slow))
        proxy.control("halt", "--user", "old", "--terminate")
        assert receive(sock)[-1][0] == b"E"
    eventually(
        lambda: not server.value("select count(*) from pg_stat_activity where usename = 'old'")
    )
    assert server.value(f"select count(*) from kept_{upstream}") == 1


@pytest.mark.parametrize("workers", ["1", "2"])
def test_a_statement_that_waits_for_a_terminated_sessions_lock_never_runs(server, start, workers):
    proxy, table = start("--workers", workers), f"locked_{workers}"
    server.psql(f"create table {table} as select 1 as n")
    sql = f"update {table} set n = n + 1"
    with ExitStack() as stack, ThreadPoolExecutor(10) as pool:
        holder, *waiters = (stack.enter_context(proxy.connect()) for _ in range(11))
        holder.execute(f"begin; lock {table}")
        asked = [pool.submit(waiter.execute, sql) for waiter in waiters]
        eventually(lambda: running(server, sql) == 10)
        proxy.control("halt", "--user", "app", "--terminate")
        assert running(server, sql) == 0
        assert all(each.exception() for each in asked)
        holder.close()
    assert server.value(f"select n from {table}") == 1


def test_giving_up_is_not_going_on_and_a_resume_forgives_nothing(proxy):
    with proxy.connect() as obedient, proxy.connect(user="old") as later:
        obedient.execute("begin")
        proxy.control("halt")
        obedient.execute("ROLLBACK;")
        obedient.close()
        proxy.control("resume")
        later.execute("select")
    stories(proxy.log, 2)
    went_on = [(r["user"], r["directive"]) for r in records(proxy.log) if r["event"] == "went_on"]
    assert went_on == [("app", "deny"), ("old", "deny")]


def test_a_door_that_hangs_is_not_taken_for_gone(proxy):
    (file,) = eventually(lambda: list(proxy.log.parent.glob("sessions/[!.]*")))
    proxy.process.send_signal(signal.SIGSTOP)
    os.utime(file, (0, 0))
    assert proxy.control("halt", check=False).returncode == 1


def test_terminate_does_not_wait_for_a_client_that_has_stopped_reading(server, proxy):
    sql = "select repeat(chr(120), 100000000)"
    with dial(proxy.port) as sock:
        sock.sendall(startup() + query(sql))
        eventually(lambda: proxy.sessions() and running(server, sql))
        proxy.control("halt", "--user", "trusted", "--terminate")
        eventually(lambda: not running(server, sql))


def test_it_asks_before_terminating_everyone(proxy):
    for selector in ((), ("--all",), ("--user", "*")):
        assert proxy.control("halt", "--terminate", *selector, check=False).returncode == 2
    for typed, status in (("\n", 1), ("y\n", 0)):
        assert proxy.psql("select 1").stdout == "1\n"
        ours, theirs = pty.openpty()
        os.write(ours, typed.encode())
        assert proxy.control("halt", "--terminate", stdin=theirs, check=False).returncode == status
        os.close(ours), os.close(theirs)
    assert proxy.psql("select 1", check=False).returncode == 2
    assert proxy.psql("select 1", PGUSER="backup").stdout == "1\n"


def test_a_damaged_halt_is_reported_and_hides_no_other(proxy):
    proxy.control("halt", "--user", "app")
    (proxy.log.parent / "halts/new.json").write_text('{"v": 1, "network": "10.0.0.0/8"}')
    eventually(lambda: "ignoring" in proxy.stderr.read_text())
    assert "new.json" in proxy.control("sessions").stderr
    assert "halt" in proxy.psql("select").stderr
    assert "halt" not in proxy.psql("select", PGUSER="old").stderr


def test_root_writes_as_the_folders_owner():
    require(os.geteuid() == 0, "root")
    with tempfile.TemporaryDirectory() as folder:
        os.chown(folder, NOBODY, NOBODY)
        done = doorsign("halt", "--state-dir", folder)
        assert (done.returncode, "no door is running" in done.stderr) == (0, True)
        assert {path.stat().st_uid for path in Path(folder).rglob("*")} == {NOBODY}
    assert doorsign("halt", "--state-dir", folder).returncode == 2
