"""Declared agents: slowed under a throttle, and let in by a grant."""

import json
import threading
import time

import psycopg
import pytest

from doorsign import Guard, scan
from doorsign.doors import door
from doorsign.policy import Visit
from tests.support import doorsign, eventually, records, stories
from tests.support.grants import Owner
from tests.support.postgres import dial, query, receive, startup

AGENT = {"PGAPPNAME": "ai-agent-test"}
THROTTLE = '[[rule]]\ndirective = "throttle"\nrefuse_agents = true\n'
CLOCK = "select extract(epoch from statement_timestamp())::float"


def test_an_agents_requests_wait_and_all_arrive(start):
    proxy = start(policy=THROTTLE)
    with proxy.connect(application_name="ai-agent") as agent:
        first, second = (agent.execute(CLOCK).fetchone()[0] for _ in range(2))
        proxy.control("halt")
        third, fourth = (agent.execute(CLOCK).fetchone()[0] for _ in range(2))
        assert min(second - first, fourth - third) >= door.PACE * 0.9
        threading.Timer(0.3, agent.cancel).start()
        with pytest.raises(psycopg.errors.QueryCanceled):
            agent.execute("select pg_sleep(60)")
        with agent.transaction():  # were these paced, the test would time out
            agent.execute("create temp table t (n int)")
            for n in range(200):
                agent.execute("insert into t values (%s)", [n])
    with proxy.connect() as person:
        assert len([person.execute(CLOCK) for _ in range(200)]) == 200
    with dial(proxy.port) as sock:
        sock.sendall(startup(application_name="ai-agent"))
        receive(sock, until=b"Z")
        sock.sendall(query("select 1"))
        sock.shutdown(1)
        assert b"D" in dict(receive(sock))


@pytest.mark.parametrize(("flag", "delays"), [("true", [1, 2, 3, 4, 5, 5]), ("false", [0] * 6)])
def test_the_wait_is_shared_capped_and_off_by_default(tmp_path, flag, delays):
    (tmp_path / "policy.toml").write_text(THROTTLE.replace("true", flag))
    one, visit = door.Door(tmp_path / "policy.toml", tmp_path), Visit("ssh", "app", agent=True)
    assert [one.delay(one.meet(visit)) for _ in delays] == pytest.approx(delays, abs=0.4)


@pytest.fixture
def owner(tmp_path):
    return Owner(tmp_path)


def test_a_grant_lets_one_user_in_until_it_is_removed(start, owner, home):
    proxy, guard = start(policy=owner.policy()), Guard(tell=None)
    call = {"command": f"psql -h 127.0.0.1 -p {proxy.port} -U app"}
    assert guard.after("Bash", call, proxy.psql("select 1", check=False, **AGENT)).stops
    token = owner.grant("app", f"postgres://localhost:{proxy.port}")
    assert doorsign("guard", "allow", token).returncode == 0
    assert not guard.before("Bash", call).blocked

    grant = json.loads(proxy.control("grants", "add", "--json", input=token).stdout)
    done = proxy.psql("select 1", **AGENT)
    (signal, _) = scan(done.stderr)
    assert (done.stdout, signal.directive) == ("1\n", "warn")
    assert stories(proxy.log, 2)[signal.params["id"]] == [
        "signalled",
        "granted",
        "went_on",
        "closed",
    ]
    (logged,) = (record for record in records(proxy.log) if record["event"] == "granted")
    assert (logged["grant"], logged["by"], logged["why"]) == (
        grant["id"],
        owner.fingerprint,
        "ticket 7",
    )
    assert token not in proxy.log.read_text()
    assert proxy.psql("select 1", check=False, PGUSER="old", **AGENT).returncode == 2

    proxy.control("halt", "--user", "app")
    assert "FATAL:  RECUSE/0.3 halt" in proxy.psql("select 1", check=False, **AGENT).stderr
    proxy.control("resume")
    assert grant["id"] in proxy.control("grants", "list").stdout
    proxy.control("grants", "remove", grant["id"])
    assert proxy.psql("select 1", check=False, **AGENT).returncode == 2


@pytest.mark.parametrize(
    ("target", "counts"),
    [
        ("postgres://db.test:{port}", True),
        ("postgres://pool.test:6432", True),
        ("postgres://db.test", False),
        ("postgres://other.test:{port}", False),
        ("postgres://127.0.0.1:1", False),
        ("ssh://127.0.0.1:{port}", False),
    ],
)
def test_only_for_this_door(start, owner, target, counts):
    proxy = start(policy=owner.policy('hosts = ["DB.test", "pool.test:6432"]'))
    proxy.control("grants", "add", owner.grant("app", target.format(port=proxy.port)))
    assert (proxy.psql("select 1", check=False, **AGENT).returncode == 0) == counts
    assert ("for another target" in proxy.stderr.read_text()) != counts


def test_only_by_an_owner_and_in_its_time(start, owner, tmp_path):
    proxy = start(policy=owner.policy())
    terms = ("app", f"postgres://127.0.0.1:{proxy.port}")
    done = proxy.control("grants", "add", Owner(tmp_path, "stranger").grant(*terms), check=False)
    assert (done.returncode, "won't count" in done.stderr) == (1, True)
    (proxy.log.parent / "grants/any name").write_text(owner.grant(*terms, "--for", "1s") + "\r\n")
    time.sleep(1.5)
    with pytest.raises(psycopg.OperationalError, match=r"RECUSE/0\.3 deny"):
        proxy.connect(application_name="ai-agent")
    eventually(lambda: "the grant ended" in proxy.stderr.read_text())
