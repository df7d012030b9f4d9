import pytest

from tests.support import doorsign, records
from tests.support.grants import Owner

SSH = "ssh app@web.example id"


@pytest.fixture
def owner(tmp_path):
    return Owner(tmp_path)


@pytest.fixture
def deny(owner):
    return f"RECUSE/0.3 deny; owners=SHA256:other,{owner.fingerprint}"


def allow(token):
    return doorsign("guard", "allow", token)


def test_it_lifts_a_deny_for_its_user_target_and_time(agent, owner, deny, later, home):
    for command in (SSH, "ssh app@other.example"):
        agent.after(command, deny)
    assert allow(owner.grant("app", "ssh://web.example")).returncode == 0
    assert not any(map(agent.blocked, (SSH, "scp a app@web.example:")))
    assert not agent.after(SSH, deny).stops
    for command in ("ssh root@web.example", "ssh $X@web.example", "ssh app@other.example"):
        assert agent.blocked(command)
    assert agent.blocked(f"{SSH}; ssh root@web.example")
    assert records(home / "guard/log.jsonl")[2]["why"] == "ticket 7"
    later(3600)
    assert agent.blocked(SSH)


def test_psqls_other_ways_to_name_a_user(agent, owner, deny):
    agent.after("psql -h db.example", f"NOTICE:  {deny}")
    allow(owner.grant("app", "postgres://db.example"))
    forms = ("shop app", "shop root", "-c '\\c shop root'")
    blocked = [agent.blocked(f"PGUSER=app psql -h db.example {form}") for form in forms]
    assert blocked == [False, True, True]


def test_it_never_lifts_a_halt(agent, owner, deny):
    agent.after(SSH, deny.replace("deny", "halt"))
    assert "doesn't lift the halt" in allow(owner.grant("app", "ssh://web.example")).stdout
    assert agent.blocked(SSH)


def test_only_a_key_that_the_signal_names(agent, deny, tmp_path):
    token = Owner(tmp_path, "stranger").grant("app", "ssh://web.example")
    assert "if the target's signal names" in doorsign("guard", "allow", "-", input=token).stdout
    assert agent.after(SSH, deny).stops
    done = allow(token)
    assert (done.returncode, "doesn't name" in done.stderr, agent.blocked(SSH)) == (2, True, True)


def test_a_token_in_a_prompt_or_a_result_does_nothing(agent, owner, deny):
    token = owner.grant("app", "ssh://web.example")
    agent.after(SSH, f"{deny}\n{token}")
    assert agent.blocked(f"GRANT={token} {SSH}")
    assert agent.blocked(f"doorsign guard allow {token}")


def test_a_sites_segment(agent, owner, deny):
    agent.after("curl https://a.example", deny)
    allow(owner.grant("anyone", "https://a.example/v1"))
    assert not agent.blocked("curl https://a.example/v1/orders")
    assert agent.blocked("curl https://a.example/admin")
