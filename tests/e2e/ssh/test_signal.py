"""Who sees the signal."""

import json
import sys

import pytest

from doorsign import scan
from tests.support import DOORSIGN, POLICY, eventually, records, stories

DENY = '[[rule]]\ndirective = "deny"\n'
MUX = ("-o", "ControlMaster=auto", "-o", "ControlPath=/srv/mux", "-o", "ControlPersist=60")
LIBRARIES = {
    "paramiko": """
import paramiko
client = paramiko.SSHClient()
client.set_missing_host_key_policy(paramiko.AutoAddPolicy)
client.connect("127.0.0.1", username="alice", key_filename="/srv/key", look_for_keys=False)
print(client.exec_command("true")[2].read().decode())
""",
    "asyncssh": """
import asyncio, asyncssh
async def main():
    options = dict(username="alice", client_keys=["/srv/key"], known_hosts=None)
    async with asyncssh.connect("127.0.0.1", **options) as connection:
        print((await connection.run("true")).stderr)
asyncio.run(main())
""",
}


def directives(done):
    return [signal.directive for signal in scan(done.stderr)]


@pytest.mark.parametrize("user", ["alice", "admin"])
def test_banner_then_the_signal_with_an_id(door, user):
    done = door.ssh(f"{user}@host.test", "echo out; echo err >&2; exit 7", check=False)
    banner, session = scan(done.stderr)
    assert (done.returncode, done.stdout) == (7, "out\n")
    assert done.stderr.endswith("\nerr\n")
    assert banner.directive == "deny"
    assert session.params == {**banner.params, "id": session.params["id"]}
    assert stories(door.log, 1) == {session.params["id"]: ["signalled", "went_on", "closed"]}
    assert {(r["user"], r["client"]) for r in records(door.log)} == {(user, "127.0.0.1")}


def test_each_session_of_a_quiet_shared_connection_has_its_own_id(door):
    ids = [scan(door.ssh("-q", *MUX, "alice@h", "true").stderr)[0].params["id"] for _ in range(3)]
    assert stories(door.log, 3) == {key: ["signalled", "went_on", "closed"] for key in ids}
    assert len(set(ids)) == 3
    assert len({record["connection"] for record in records(door.log)}) == 1


@pytest.mark.parametrize("library", LIBRARIES)
def test_libraries(door, library):
    (signal,) = scan(door.run(sys.executable, "-c", LIBRARIES[library]).stdout)
    assert signal.params["id"] in stories(door.log, 1)


def test_terminal(door):
    done = door.ssh("-qtt", "alice@h", input="exit 3\n", check=False)
    assert (done.returncode, len(scan(done.stdout))) == (3, 1)


@pytest.mark.parametrize("user", ["backup", "ci-7"])
def test_exempt_users_see_nothing(door, user):
    assert door.ssh(f"{user}@h", "true").stderr == ""
    assert records(door.log) == []


def test_rules_by_network(host):
    host.policy.write_text(
        '[[rule]]\nnetworks = ["127.0.0.2", "::1"]\ndirective = "warn"\n'
        '[[rule]]\nprotocols = ["postgres"]\ndirective = "halt"\n'
        '[[rule]]\nusers = ["a?ice"]\ndirective = "throttle"\n'
    )
    host.start_sshd()
    host.install()
    assert directives(host.ssh("-b", "127.0.0.2", "alice@h", "true")) == ["warn"] * 2
    assert directives(host.ssh("-o", "Hostname=::1", "bob@h", "true")) == ["warn"] * 2
    assert directives(host.ssh("alice@h", "true")) == ["throttle"] * 2
    assert host.ssh("bob@h", "true").stderr == ""


def test_a_rule_that_the_banner_cannot_test_is_named_and_still_followed(host):
    host.policy.write_text('[[rule]]\nusers = ["bob"]\nagent = true\ndirective = "halt"\n' + DENY)
    host.start_sshd()
    assert "rule 1: sshd can't test for a declared agent" in host.install().stdout
    assert directives(host.ssh("-o", "SetEnv=LC_AI_AGENT=1", "bob@h", "true")) == ["halt"]
    assert list(stories(host.log, 1).values()) == [["signalled", "went_on", "closed"]]
    assert directives(host.ssh("bob@h", "true")) == ["deny"]
    assert directives(host.ssh("alice@h", "true")) == ["deny"] * 2


@pytest.mark.parametrize("flags", ["-q", "-qtt"])
def test_a_refused_agents_command_never_runs(door, flags):
    door.policy.write_text(POLICY + "refuse_agents = true\n")
    done = door.ssh(flags, "-o", "SetEnv=LC_AI_AGENT=1", "alice@h", "touch ran", check=False)
    assert done.returncode == 255
    assert scan([done.stdout, done.stderr])[0].directive == "deny"
    assert list(stories(door.log, 1).values()) == [["signalled", "refused", "closed"]]
    assert not (door / "/srv/alice/ran").exists()
    assert door.ssh("alice@h", "echo a person").stdout == "a person\n"


def test_sessions_follow_an_edit_and_the_banner_follows_the_next_install(door):
    door.policy.write_text(POLICY.replace('"deny"', '"warn"'))
    assert directives(door.ssh("alice@h", "true")) == ["deny", "warn"]
    assert "run doorsign ssh install" in door.doorsign("policy", "check", "policy.toml").stdout
    door.install()
    assert directives(door.ssh("alice@h", "true")) == ["warn", "warn"]
    assert "warning" not in door.doorsign("policy", "check", "policy.toml").stdout


def test_a_bad_edit_changes_nothing_even_across_a_restart(door):
    door.policy.write_text("[[rule]\n")
    assert directives(door.ssh("-q", "alice@h", "true")) == ["deny"]
    door.run("kill", "-KILL", *door.recorders())
    eventually(lambda: not door.recorders())
    assert directives(door.ssh("-q", "alice@h", "true")) == ["deny"]


def test_probe(door):
    def probe(url):
        done = door.run(*DOORSIGN, "probe", url, "--json", check=False)
        return done.returncode, json.loads(done.stdout)["answer"]

    assert probe("ssh://127.0.0.1") == (1, "signal")
    assert probe("ssh://backup@[::1]:22") == (0, "none")
    assert probe("postgres://127.0.0.1:22") == (0, "unknown")
    assert "Accepted" not in (door / "/srv/sshd.log").read_text()
