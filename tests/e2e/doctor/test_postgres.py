"""`doctor` on a real PostgreSQL and proxy."""

import os
import shutil
import sys

import pytest

from doorsign.doors.roster import presences
from tests.support import doorsign, eventually, free_port, postgres, records, require
from tests.support.postgres import PASSWORD

STRICT = """\
host all all 192.0.2.0/24 trust
local all all trust
host all all all scram-sha-256
host all all all trust
"""


@pytest.fixture(scope="module")
def server():
    with postgres.server(postgres.BINARIES["debian"]) as started:
        with started.connect() as connection:
            connection.execute(f"create role plain login password '{PASSWORD}'")
        yield started


def use_rules(server, text):
    (server.folder / "data/pg_hba.conf").write_text(text)
    server.control("restart")


@pytest.fixture
def proxy(server, tmp_path):
    with postgres.proxy(tmp_path, server) as started:
        yield started


@pytest.fixture
def doctor(home, report):
    require(not os.path.exists("/etc/ssh/doorsign"), "a machine with no SSH door of its own")

    def doctor(proxy, *urls, **variables):
        eventually(lambda: presences(proxy.log.parent))
        words = ("doctor", "--json", "--state-dir", proxy.log.parent, *urls)
        found = report(doorsign(*words, env=os.environ | variables))
        assert PASSWORD not in found.text
        return found

    return doctor


def url(proxy, user="app", password=PASSWORD):
    return f"postgres://{user}:{password}@127.0.0.1:{proxy.port}/postgres"


def test_a_healthy_proxy_passes_with_each_kind_of_login(server, proxy, doctor, home):
    use_rules(server, STRICT)
    assert doctor(proxy).having("not checked") == {"psql", "trust lines"}
    passfile = home / "pgpass"
    passfile.write_text(f"localhost:{proxy.port}:*:app:{PASSWORD}\n")
    passfile.chmod(0o600)
    login = {"PGUSER": "app", "PGDATABASE": "postgres", "PGHOSTADDR": "127.0.0.9"}
    for found in (
        doctor(proxy, url(proxy)),
        doctor(proxy, **login, PGPASSWORD=PASSWORD),
        doctor(proxy, **login, PGPASSFILE=str(passfile)),
    ):
        assert {each["status"] for each in found.findings} == {"ok"}
        assert found.having("ok") >= {"probe", "server", "psql", "record", "trust lines"}
        assert found.cause("record", "ok")[-16:] in {each["id"] for each in records(proxy.log)}


def test_trust(server, proxy, doctor):
    use_rules(server, "host all trusted 127.0.0.0/8 trust\n" + STRICT)
    assert "lets in trusted" in doctor(proxy, PGUSER="trusted").cause("password", "warning")
    assert doctor(proxy, url(proxy)).cause("trust lines", "warning").endswith(":1 (trusted)")
    assert doctor(proxy, url(proxy, "plain")).having("not checked") == {"trust lines"}


def test_what_cannot_be_tried_is_not_ok(server, proxy, doctor, home):
    use_rules(server, "host all shut all reject\nhost all postgres all reject\n" + STRICT)
    assert "rejects" in doctor(proxy, PGUSER="shut").cause("password", "not checked")
    assert "no signal" in doctor(proxy, url(proxy, "backup")).cause("psql", "not checked")
    wrong = doctor(proxy, url(proxy, password=PASSWORD + "x"))
    assert "authentication failed" in wrong.cause("psql", "not checked")
    assert "isn't installed" in doctor(proxy, PATH=str(home)).cause("psql", "not checked")


def test_the_password_is_on_no_command_line_of_its_making(proxy, doctor, home):
    (home / "psql").write_text(f'#!/bin/sh\necho "$@" > ~/words\nexec {shutil.which("psql")} "$@"')
    (home / "psql").chmod(0o755)
    found = doctor(proxy, url(proxy), "--json", url(proxy, "plain"), PATH=f"{home}:{os.defpath}")
    assert len(found.cause("psql", "ok").splitlines()) == 2
    assert PASSWORD not in (home / "words").read_text()
    refused = doorsign("doctor", f"postgres://localhost:1/{PASSWORD}@db.test")
    assert (refused.returncode, PASSWORD in refused.stdout + refused.stderr) == (2, False)


def test_faults_in_the_policy_and_the_controls(proxy, doctor):
    proxy.control("halt", "--user", "bob")
    (proxy.log.parent / "halts/torn").write_text("{")
    proxy.policy.write_text("[[rule]")
    eventually(lambda: not presences(proxy.log.parent)[0].policy_is_current)
    found = doctor(proxy, url(proxy.upstream))
    assert "ignores it" in found.cause("policy", "failed")
    assert "halts/torn" in found.cause("controls", "failed")
    assert "user bob" in found.cause("halt", "warning")
    assert "no doorsign proxy" in found.cause("probe", "failed")


def test_a_proxy_that_keeps_loopback_out(server, tmp_path, doctor):
    with postgres.proxy(tmp_path, server, "--allow", "192.0.2.0/24") as proxy:
        assert "not an allowed address" in doctor(proxy).cause("probe", "not checked")


def test_a_server_that_is_down_on_each_listener_and_a_proxy_that_is(
    server, tmp_path, doctor, report
):
    flags = ("--upstream", f"127.0.0.1:{free_port()}", "--listen", f"{server.folder}:1")
    with postgres.proxy(tmp_path, server, *flags) as proxy:
        assert doctor(proxy).cause("server", "failed").count("down or unreachable") == 2
        proxy.process.terminate()
        proxy.process.wait()
    found = report(doorsign("doctor", "--json", "--state-dir", proxy.log.parent))
    assert found.having("failed") == {"doors"}


def test_a_proxy_is_found_with_no_arguments_and_a_public_server_is_named(host, report):
    listener = "import socket; s = socket.create_server(('', 5432))\nwhile 1: s.accept()[0].close()"
    proxy = "-m doorsign postgres proxy --policy policy.toml --upstream 127.0.0.1:5432"
    host.sh(f'exec >log 2>&1; {sys.executable} -c "{listener}" & {host.venv}/bin/python {proxy} &')
    eventually(lambda: presences(host.log.parent))
    found = report(host.doorsign("doctor", "--json", check=False))
    assert "0.0.0.0:5432" in found.cause("way round", "warning")
    assert "deny" in found.cause("probe", "ok")
