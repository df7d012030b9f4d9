"""The proxy lets in nobody whom the server would have kept out."""

import os

import pytest

from doorsign.doors.postgres.refusals import MAX_RECORDS
from tests.support import DOORSIGN, doorsign, eventually, free_port, records, require
from tests.support import postgres as pg
from tests.support.postgres import UNPRIVILEGED, dial, message, query, receive, startup


def test_trust_holds_for_the_address_that_the_server_saw(proxy):
    assert proxy.psql("select 1", PGUSER="trusted").stdout == "1\n"


@pytest.mark.parametrize("before", [b"", message(b"p", b"unasked\0")])
def test_trust_does_not_reach_another_address(proxy, server, before):
    with dial(proxy.port, source="127.0.0.2") as sock:
        sock.sendall(startup() + before + query("create table got_in ()"))
        ((kind, body),) = receive(sock)
    assert (kind, b"without a password" in body) == (b"E", True)
    assert server.value("select to_regclass('got_in')") is None
    ((event, cause, client),) = [(r["event"], r["cause"], r["client"]) for r in records(proxy.log)]
    assert (event, cause, client) == ("refused", "no-password", "127.0.0.2")


def test_a_flood_of_refusals_is_counted_and_hides_no_other_kind(start):
    proxy = start("--allow", "127.0.0.2")
    for source in ["127.0.0.3"] * (MAX_RECORDS + 30) + ["127.0.0.2"]:
        with dial(proxy.port, source) as sock:
            sock.sendall(startup())
            assert receive(sock)[-1][0] == b"E"
    proxy.process.terminate()
    proxy.process.wait(10)
    assert [(r["event"], r["cause"], r.get("count")) for r in records(proxy.log)] == [
        *[("refused", "network", None)] * MAX_RECORDS,
        ("refused", "no-password", None),
        ("lost", "network", 30),
    ]
    assert "30 records" in doorsign("audit", "report", proxy.log).stderr


def test_a_unix_sockets_trust_is_for_the_proxys_own_uid(start, server):
    require(os.geteuid() == 0, "root, to be two users")
    port = free_port()
    proxy = start(
        "--upstream", f"{server.folder}:{server.port}", "--listen", f"{server.folder}:{port}"
    )
    unix = {"PGHOST": str(server.folder), "PGPORT": str(port)}

    def psql(role, **options):
        env = unix | {"PGUSER": role}
        return proxy.client("psql", "-XAtc", "select 1", env=env, check=False, cwd="/", **options)

    assert psql("trusted").stdout == "1\n"
    assert "without a password" in psql("trusted", **UNPRIVILEGED).stderr
    assert psql("app", **UNPRIVILEGED).stdout == "1\n"
    assert "without a password" in proxy.psql("", False, PGUSER="trusted").stderr  # over TCP


# Two machines, as network namespaces inside the throwaway host.
TWO_MACHINES = """
ip netns add far
ip link add near0 type veth peer name far0 netns far
ip addr add 192.0.2.1/24 dev near0; ip link set near0 up
ip -n far addr add 192.0.2.2/24 dev far0; ip -n far link set far0 up; ip -n far link set lo up
printf '192.0.2.1 db.test\n192.0.2.2 proxy.test\n' > hosts; mount --bind hosts /etc/hosts
"""


def test_across_a_network(host):
    with pg.server(pg.BINARIES["debian"]) as server:
        server.control("stop")
        host.sh(TWO_MACHINES)
        host.run(
            *("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", server.bin / "pg_ctl"),
            *(
                "-D",
                server.folder / "data",
                "-l",
                server.folder / "log",
                "-o",
                "-h db.test",
                "start",
            ),
        )
        try:
            check_across_a_network(host, server)
        finally:
            host.run("pkill", "-KILL", "-x", "postgres")  # its pid file names a pid in there
            (server.folder / "data/postmaster.pid").unlink()


def check_across_a_network(host, server):
    def start(port, *flags):
        words = [
            *DOORSIGN,
            "postgres",
            "proxy",
            "--policy",
            "policy.toml",
            *server.tls_flags,
            *flags,
        ]
        words += ["--upstream", f"db.test:{server.port}", "--listen", f"proxy.test:{port}"]
        host.sh(f"ip netns exec far {' '.join(map(str, words))} > {port}.log 2>&1 &")
        eventually(lambda: "listening" in (host / f"/srv/{port}.log").read_text())

    def psql(port, options=""):
        target = f"host=proxy.test port={port} dbname=postgres user=app password={pg.PASSWORD} "
        done = host.run("psql", "-XAtc", "select 'in'", target + options, check=False)
        return done.stdout + done.stderr

    start(1, "--allow", "192.0.2.0/24", "--upstream-ca", server.cert)
    assert psql(1, "channel_binding=require").startswith("in\n")
    assert "TLS is required" in psql(1, "sslmode=disable")
    assert "without a password" in psql(1, "user=trusted sslmode=require")
    start(2, "--allow", "192.0.2.128/25", "--upstream-ca", server.cert)
    assert "192.0.2.1 is not an allowed address" in psql(2, "sslmode=require")
    start(3, "--allow", "192.0.2.0/24")
    assert "can't verify the certificate" in psql(3)
    causes = [record["cause"] for record in records(host.log) if record["event"] == "refused"]
    assert causes == ["plaintext", "no-password", "network"]
