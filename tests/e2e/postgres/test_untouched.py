"""All else passes as it is."""

import hashlib
import os
import random
import re
import socket
import threading
import time

import psycopg
import pytest

from tests.support import eventually, free_port
from tests.support.postgres import GSSENC_REQUEST, SSL_REQUEST, dial, query, receive, startup

SLEEPING = "select count(*) from pg_stat_activity where wait_event = 'PgSleep'"


def test_the_same_messages_as_a_direct_connection(start, server):
    def conversation(port):
        with dial(port) as sock:
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            for byte in startup(minor=9, options="-c work_mem=77kB", **{"_pq_.new": "1"}):
                sock.sendall(bytes([byte]))
                time.sleep(0.001)
            sock.sendall(query("show work_mem") + query("select repeat('x', 3000000)") + query("?"))
            sock.shutdown(socket.SHUT_WR)  # and it is still owed the answers
            return [message for message in receive(sock) if message[0] != b"K"]

    through = conversation(start("--upstream-tls", "off").port)
    assert [kind for kind, body in through if b"RECUSE" in body] == [b"N", b"S", b"N"]
    assert [m for m in through if b"RECUSE" not in m[1]] == conversation(server.port)


@pytest.mark.parametrize("order", [1, -1])
def test_requests_for_encryption_in_either_order(proxy, order):
    with dial(proxy.port) as sock:
        for request in (SSL_REQUEST, GSSENC_REQUEST)[::order]:
            sock.sendall(request)
            assert sock.recv(9) == b"N"
        sock.sendall(startup())
        assert receive(sock, until=b"Z")[-1] == (b"Z", b"I")


def test_md5(any_proxy):
    assert any_proxy.psql("select user", PGUSER="old").stdout == "old\n"


def test_copy_both_ways(any_proxy):
    generator = random.Random(0)
    rows = b"".join(generator.randbytes(500).hex().encode() + b"\n" for _ in range(20_000))
    with any_proxy.connect() as connection, connection.cursor() as cursor:
        cursor.execute("create temp table t (x text)")
        with cursor.copy("copy t from stdin") as copy:
            copy.write(rows)
        with cursor.copy("copy t to stdout") as copy:
            assert hashlib.md5(b"".join(copy)).digest() == hashlib.md5(rows).digest()


def test_pipeline(any_proxy):
    with any_proxy.connect() as connection, connection.pipeline():
        cursors = [connection.execute("select %s, %s", [n, "x" * 5000]) for n in range(1000)]
        assert [cursor.fetchone()[0] for cursor in cursors] == list(range(1000))


def test_listen_outlasts_every_deadline(start, server):
    proxy = start("--handshake-timeout", "1", "--login-timeout", "1")
    with proxy.connect() as listener, proxy.connect() as idle:
        listener.execute("listen news")
        time.sleep(1.5)
        idle.execute("notify news, 'hello'")
        assert next(listener.notifies(timeout=10)).payload == "hello"


@pytest.mark.parametrize("how", ["cancel", "cancel_safe"])  # in plaintext; as the session is
def test_cancel(any_proxy, how):
    with any_proxy.connect() as connection, any_proxy.connect() as watcher:

        def cancel():
            eventually(lambda: watcher.execute(SLEEPING).fetchone()[0])
            getattr(connection, how)()

        connection.execute("create temp table t (x text)")
        thread = threading.Thread(target=cancel)
        thread.start()
        with pytest.raises(psycopg.errors.QueryCanceled):
            connection.execute("insert into t select pg_sleep(30)::text")
        thread.join()
        assert connection.execute("select count(*) from t").fetchone() == (0,)


def test_protocol_3_2_and_its_long_cancel_key(start, server18):
    proxy = start(*server18.tls_flags, upstream=server18)
    with proxy.connect(min_protocol_version="3.2", max_protocol_version="3.2") as connection:
        assert connection.pgconn.full_protocol_version == 30002
        (timer := threading.Timer(0.5, connection.cancel_safe)).start()
        with pytest.raises(psycopg.errors.QueryCanceled):
            connection.execute("select pg_sleep(30)")
        timer.join()


def test_the_servers_last_error_arrives_before_the_close(any_proxy):
    sql = "select pg_terminate_backend(pg_backend_pid())"
    assert "FATAL:  terminating connection" in any_proxy.psql(sql, check=False).stderr


def test_a_vanished_client_ends_its_backend(any_proxy):
    with any_proxy.connect() as watcher, any_proxy.connect() as connection:
        pid = connection.info.backend_pid
        with socket.socket(fileno=os.dup(connection.fileno())) as sock:
            sock.shutdown(socket.SHUT_RDWR)
        alive = "select 1 from pg_stat_activity where pid = %s"
        eventually(lambda: not watcher.execute(alive, [pid]).fetchone())


def test_pg_dump(proxy, server):
    server.psql("create table if not exists dumped as select generate_series(1, 50000) n")
    dumps = [each.client("pg_dump", "-t", "dumped").stdout for each in (proxy, server)]
    through, direct = (re.sub(r"restrict \w+", "", dump) for dump in dumps)  # a random key
    assert through == direct


def test_physical_replication(any_proxy, tmp_path):
    any_proxy.client("pg_basebackup", "-D", tmp_path / "copy", "-c", "fast", "-X", "stream", "-N")
    any_proxy.client("pg_verifybackup", tmp_path / "copy")


def test_logical_replication(proxy, server):
    slot = ("pg_recvlogical", "-d", "postgres", "-S", "slot")
    proxy.client(*slot, "--create-slot")
    server.psql("create table logical (x text); insert into logical values ('streamed')")
    end = str(server.value("select pg_current_wal_lsn()"))
    assert "'streamed'" in proxy.client(*slot, "--start", "-E", end, "-f", "-").stdout
    server.psql("select pg_drop_replication_slot('slot')", check=False)


def test_unix_sockets_and_ipv6(start, server):
    port = free_port()
    listen = ("--listen", f"{server.folder}:{port}", "--listen", f"[::1]:{port}")
    proxy = start(*listen, "--upstream", f"{server.folder}/.s.PGSQL.{server.port}")
    for host in (str(server.folder), "::1"):
        done = proxy.psql("select inet_client_addr() is null", PGHOST=host, PGPORT=str(port))
        assert (done.stdout, done.stderr.count("RECUSE")) == ("t\n", 2)
    over_ipv6 = start("--upstream", f"[::1]:{server.port}")
    assert over_ipv6.psql("select inet_client_addr()").stdout == "::1\n"


def test_a_statement_whose_client_dies_in_mid_result_does_not_commit(any_proxy):
    sql = "insert into orphan select generate_series(1, 3000) returning repeat('x', 100000)"
    with any_proxy.connect() as watcher, any_proxy.connect() as connection:
        watcher.execute("drop table if exists orphan; create table orphan (n int)")
        connection.pgconn.send_query(sql.encode())
        alive = f"select wait_event from pg_stat_activity where pid = {connection.info.backend_pid}"
        eventually(lambda: watcher.execute(alive).fetchone() == ("ClientWrite",))
        connection.close()
        eventually(lambda: not watcher.execute(alive).fetchone())
        assert watcher.execute("select count(*) from orphan").fetchone() == (0,)
