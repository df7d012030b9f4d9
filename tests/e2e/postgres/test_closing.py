"""Nothing is lost when either side closes, with TLS on either hop."""

import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import eventually
from tests.support.postgres import dial, message, query, receive, startup

TERMINATE = message(b"X")


@pytest.fixture(params=["plain-off", "plain-auto", "tls-off", "tls-auto"])
def session(request, start, server):
    client_hop, server_hop = request.param.split("-")
    proxy = start(*server.tls_flags, "--upstream-tls", server_hop)

    def log_in():
        sock = dial(proxy.port, tls=client_hop == "tls")
        sock.sendall(startup())
        receive(sock, until=b"Z")
        return sock

    return log_in


def test_a_result_that_ends_while_its_reader_is_away(session):
    def rows(count):
        with session() as sock:
            sock.sendall(query(f"select repeat('x', 10000) from generate_series(1, {count})"))
            sock.sendall(TERMINATE)
            time.sleep(1.5)
            return sum(kind == b"D" for kind, _ in receive(sock))

    counts = list(range(250, 900, 13))  # some will end just as the buffers on the way are full
    with ThreadPoolExecutor(len(counts)) as pool:
        assert list(pool.map(rows, counts)) == counts


def test_a_client_that_half_closes_gets_its_result(session):
    with session() as sock:
        sock.sendall(query("select pg_sleep(0.3), 'hello'"))
        socket.socket.shutdown(sock, socket.SHUT_WR)  # beneath TLS, if there is any
        assert any(kind == b"D" and b"hello" in body for kind, body in receive(sock))


def test_a_large_first_statement_whose_client_does_not_wait(session, server):
    server.psql("drop table if exists sent; create table sent (x text)")
    for _ in range(4):
        with session() as sock:
            sock.sendall(query(f"insert into sent values ('{'x' * 1_000_000}')") + TERMINATE)
    eventually(lambda: server.value("select count(*) from sent") == 4)


def test_a_tls_goodbye_alone_ends_the_session(start, server):
    with dial(start(*server.tls_flags).port, tls=True) as sock:
        sock.sendall(startup())
        receive(sock, until=b"Z")
        assert sock.unwrap().recv(1) == b""


def test_a_refusal_reaches_a_client_that_has_half_closed(proxy):
    with dial(proxy.port, source="127.0.0.2") as sock:
        sock.sendall(startup())
        sock.shutdown(socket.SHUT_WR)
        assert b"without a password" in receive(sock)[-1][1]
