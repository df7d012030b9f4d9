"""Encryption on both hops. Tests assert on it, as libpq may quietly fall back to plaintext."""

import shutil

import psycopg
import pytest

from doorsign.tls import unverified_context
from tests.support import certificate, eventually
from tests.support import postgres as pg
from tests.support.postgres import SSL_REQUEST, dial, receive, startup


def hops(proxy, **options):
    with proxy.connect(**options) as connection:
        sql = "select ssl from pg_stat_ssl where pid = pg_backend_pid()"
        return connection.pgconn.ssl_in_use, connection.execute(sql).fetchone()[0]


@pytest.mark.parametrize("negotiation", ["postgres", "direct"])
def test_channel_binding_with_the_servers_own_certificate(start, server18, negotiation):
    proxy = start(*server18.tls_flags, upstream=server18)
    strict = {"sslmode": "verify-full", "sslrootcert": server18.cert, "channel_binding": "require"}
    assert hops(proxy, sslnegotiation=negotiation, **strict) == (True, True)
    assert "channel binding" not in proxy.stderr.read_text()


def test_the_server_hop_is_encrypted_for_a_plain_client(proxy):
    assert hops(proxy) == (False, True)


def test_a_local_server_without_tls(start):
    with pg.server(pg.BINARIES["debian"], ssl="off") as plain:
        assert hops(start(upstream=plain)) == (False, False)
        strict = start("--upstream-tls", "unverified", upstream=plain)
        assert "offers no TLS" in strict.psql("", check=False).stderr


def test_another_certificate_is_reported_at_start_and_the_ways_out_work(start, tmp_path):
    cert, key = certificate(tmp_path, "other")
    proxy = start("--tls-cert", cert, "--tls-key", key)
    assert "channel binding will fail" in proxy.stderr.read_text()
    with pytest.raises(psycopg.OperationalError, match="channel binding"):
        proxy.connect(sslmode="require")
    assert hops(proxy, channel_binding="disable") == (True, True)
    plain = start("--tls-cert", cert, "--tls-key", key, "--upstream-tls", "off")
    assert hops(plain) == (True, False)
    assert "channel binding" not in plain.stderr.read_text()


def test_a_renewed_certificate_is_picked_up(start, server, tmp_path):
    cert, key = certificate(tmp_path, "old")
    proxy = start("--tls-cert", cert, "--tls-key", key)
    shutil.copy(server.cert, cert)
    eventually(lambda: "keeping the last good" in proxy.stderr.read_text())
    shutil.copy(server.key, key)
    eventually(lambda: "loaded" in proxy.stderr.read_text())
    assert hops(proxy, channel_binding="require") == (True, True)


def test_verifying_the_server(start, server, tmp_path):
    assert hops(start("--upstream-ca", server.cert)) == (False, True)
    wrong_issuer = ("--upstream-ca", certificate(tmp_path, "other")[0])
    wrong_name = ("--upstream-ca", server.cert, "--upstream", f"[::1]:{server.port}")
    for flags in (wrong_issuer, wrong_name, ("--upstream-tls", "verify")):
        assert "can't verify the certificate" in start(*flags).psql("", check=False).stderr


def test_bytes_sent_before_the_handshake_never_enter_the_session(start, server):
    with dial(start(*server.tls_flags).port) as sock:
        sock.sendall(SSL_REQUEST + startup())
        ((kind, body),) = receive(sock)
    assert (kind, b"unencrypted data" in body) == (b"E", True)


def test_direct_tls_needs_alpn(start, server):
    with unverified_context().wrap_socket(dial(start(*server.tls_flags).port)) as sock:
        assert b"ALPN" in receive(sock)[0][1]
