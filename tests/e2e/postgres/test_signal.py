"""Who sees the signal, and what is recorded."""

import asyncio
import json
import shutil
import time

import asyncpg
import psycopg
import pytest

from doorsign import parse, scan
from tests.support import POLICY, TOOLS, doorsign, records, require, run, stories
from tests.support.postgres import PASSWORD, client_environment, dial, query, receive, startup

WENT_ON = ["signalled", "went_on", "closed"]
NODE = """
const pool = new (require("pg").Pool)();
pool.on("connect", client => client.on("notice", notice => console.error(notice.message)));
pool.query("select $1::int + 1 as n", [41]).then(r => { console.log(r.rows[0].n); pool.end(); });
"""


def test_psql(any_proxy):
    done = any_proxy.psql("select 'hunter2'", PGAPPNAME="report")
    at_connect, at_query = scan(done.stderr)
    assert done.stdout == "hunter2\n"
    assert at_connect == at_query
    assert "DETAIL:  The owner of this system" in done.stderr
    assert stories(any_proxy.log, 1) == {at_query.params["id"]: WENT_ON}
    who = {"user": "app", "client": "127.0.0.1", "database": "postgres", "application": "report"}
    assert all(record.items() >= who.items() for record in records(any_proxy.log))
    for secret in ("hunter2", PASSWORD):
        assert secret not in any_proxy.log.read_text() + any_proxy.stderr.read_text()


def test_psycopg(any_proxy):
    notices = []
    with any_proxy.connect() as connection:
        sentinel = connection.info.parameter_status("recuse_signal")
        connection.add_notice_handler(lambda notice: notices.append(notice.message_primary))
        assert [connection.execute("select %s", [n]).fetchone() for n in (1, 2)] == [(1,), (2,)]
    assert notices == [sentinel]
    assert parse(sentinel).directive == "deny"


def test_asyncpg(any_proxy):
    async def main():
        notices = []
        connection = await asyncpg.connect(
            f"postgres://app:{PASSWORD}@127.0.0.1:{any_proxy.port}/postgres"
        )
        connection.add_log_listener(lambda _, notice: notices.append(notice.message))
        assert await connection.fetchval("select $1::int + 1", 41) == 42
        sentinel = connection.get_settings().recuse_signal
        await connection.close()
        assert notices == [sentinel]

    asyncio.run(main())


@pytest.mark.parametrize("mode", ["disable", "no-verify"])
def test_node(start, server, mode):
    require(shutil.which("node") and (TOOLS / "node_modules/pg").exists(), "node and its pg")
    port = str(start(*server.tls_flags).port)
    env = client_environment(PGHOST="127.0.0.1", PGPORT=port, PGSSLMODE=mode)
    done = run("node", "-e", NODE, env=env, cwd=TOOLS)
    assert (done.stdout, scan(done.stderr)[0].directive) == ("42\n", "deny")


def test_a_client_that_leaves_did_not_go_on(proxy):
    proxy.connect().close()
    assert list(stories(proxy.log, 1).values()) == [["signalled", "closed"]]


def test_failed_logins_are_the_servers_business(proxy):
    assert "password authentication failed" in proxy.psql("", False, PGPASSWORD="no").stderr
    assert 'database "no" does not exist' in proxy.psql("", False, PGDATABASE="no").stderr
    assert records(proxy.log) == []


@pytest.mark.parametrize(
    "env", [{"PGAPPNAME": "fragile"}, {"PGUSER": "backup"}, {"PGDATABASE": "template1"}]
)
def test_exemptions(start, env):
    exempt = '[[rule]]\n{} = ["{}"]\ndirective = "none"\n'.format
    rules = exempt("applications", "frag*") + exempt("databases", "template?")
    proxy = start(policy=rules + POLICY.partition("\n")[2])
    assert proxy.psql("select 1", **env).stderr == ""
    assert records(proxy.log) == []


def test_a_declared_agent_is_refused_before_its_query(start, server):
    proxy = start(policy=POLICY + "refuse_agents = true\n")
    with pytest.raises(psycopg.OperationalError) as error:
        proxy.connect(application_name="AI-Agent/7")
    assert stories(proxy.log, 1) == {
        scan(error.value)[0].params["id"]: ["signalled", "refused", "closed"]
    }
    with dial(proxy.port) as sock:
        sock.sendall(startup(options="-c application_name=ai-agent") + query("create table ran ()"))
        assert receive(sock)[-1][0] == b"E"
    assert server.value("select to_regclass('ran')") is None
    assert proxy.psql("select 'a person'").stdout == "a person\n"


@pytest.mark.parametrize("workers", ["1", "2"])
def test_edits_are_followed_within_a_second_and_bad_ones_are_not(start, workers):
    proxy = start("--workers", workers)
    for text in (POLICY.replace('"deny"', '"warn"'), "[[rule]]\ndirective = 3", "", None):
        proxy.policy.unlink() if text is None else proxy.policy.write_text(text)
        time.sleep(1)
        assert {scan(proxy.psql("").stderr)[0].directive for _ in range(4)} == {"warn"}
    assert "policy.toml:2: error: rule 1, directive" in proxy.stderr.read_text()


def test_probe(start, server):
    def probe(port, user):
        done = doorsign("probe", "--json", f"postgresql://{user}:secret@127.0.0.1:{port}/postgres")
        assert "secret" not in done.stdout + done.stderr
        found = json.loads(done.stdout)
        return done.returncode, found["answer"], found["directive"]

    for proxy in (start(), start(*server.tls_flags)):
        assert probe(proxy.port, "app") == (1, "signal", "deny")
        assert probe(proxy.port, "backup") == (0, "none", None)
        assert records(proxy.log) == []
    assert probe(server.port, "app") == (0, "unknown", None)
    assert probe(server.port, "trusted") == (0, "none", None)
