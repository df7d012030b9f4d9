"""What is recorded, and who can touch it."""

import pytest

from doorsign import scan
from tests.support import eventually, records, stories

HOOK = "/usr/bin/python3 /etc/ssh/doorsign/hook.py /run/doorsign/ssh.sock"
AS_BOB = ("setpriv", "--reuid=61004", "--regid=61004", "--clear-groups")


def test_a_connection_with_no_session_did_not_go_on(door):
    door.ssh("-W", "127.0.0.1:22", "alice@h")
    assert list(stories(door.log, 1).values()) == [["signalled", "closed"]]


def test_no_command_text_and_no_access_for_users(door):
    done = door.ssh("alice@h", "cat /var/lib/doorsign/audit.jsonl # hunter2", check=False)
    stories(door.log, 1)
    assert (done.returncode, done.stdout) == (1, "")
    assert "hunter2" not in door.log.read_text()


@pytest.mark.parametrize("kind", ["session", "login true"])
def test_users_cannot_forge_records(door, kind):
    forge = f"PAM_USER=alice SSH_CONNECTION=192.0.2.9 {HOOK} {kind}"
    door.run(*AS_BOB, "sh", "-c", forge, check=False)
    door.ssh("bob@h", f"cp /bin/sh sshd; {forge}; setsid -w ./sshd -c '{forge}; true'", check=False)
    assert len(stories(door.log, 1)) == 1
    assert {(r["user"], r["client"]) for r in records(door.log)} == {("bob", "127.0.0.1")}


def test_a_users_own_rc_hides_the_session_unless_it_calls_the_hook(door):
    rc = door / "/srv/alice/.ssh/rc"
    rc.write_text("true\n")
    assert scan(door.ssh("-q", "alice@h", "true").stderr) == []
    rc.write_text(". /etc/ssh/sshrc\n")
    assert len(scan(door.ssh("-q", "alice@h", "true").stderr)) == 1


def test_many_logins_after_a_reboot_start_one_recorder(door):
    door.sh("rm -r /run/doorsign")
    eventually(lambda: not door.recorders())
    done = door.sh("for i in 1 2 3 4 5 6 7 8; do ssh -q alice@h true & done; wait")
    assert set(stories(door.log, 8)) == {signal.params["id"] for signal in scan(done.stderr)}
    assert len(door.recorders()) == 1


def test_without_pam(host):
    (host / "/etc/ssh/sshd_config.d/pam.conf").write_text("UsePAM no\n")
    host.start_sshd()
    assert "`doorsign ssh recorder` run at boot" in host.install().stdout
    (signal,) = scan(host.ssh("-q", "alice@h", "true").stderr)
    assert stories(host.log, 1) == {signal.params["id"]: ["signalled", "went_on", "closed"]}
    assert records(host.log)[0]["user"] == "alice"


def test_a_full_disk_costs_records_and_nothing_else(host):
    host.sh("mkdir /var/lib/doorsign; mount -t tmpfs -o size=64k,mode=700 none /var/lib/doorsign")
    host.start_sshd()
    host.install()
    host.sh("cat /dev/zero > /var/lib/doorsign/filler", check=False)
    done = host.ssh("-q", "alice@h", "echo in")
    assert (done.stdout, len(scan(done.stderr)), records(host.log)) == ("in\n", 1, [])
    host.sh("rm /var/lib/doorsign/filler")
    eventually(lambda: sum(record.get("count", 1) for record in records(host.log)) == 3)
    assert records(host.log)[0]["event"] == "lost"


@pytest.mark.parametrize(("directive", "signals"), [("none", 1), ("warn", 2)])
def test_a_command_after_an_outdated_banner_went_on(door, directive, signals):
    door.policy.write_text(f'[[rule]]\ndirective = "{directive}"')
    door.ssh("alice@h", "true")
    (story,) = stories(door.log, 1).values()
    assert story == ["signalled"] * signals + ["went_on", "closed"]


def test_a_state_folder_gone_bad_does_not_cost_the_signal(door):
    door.sh("chmod 775 /var/lib/doorsign; rm /run/doorsign/ssh.sock")
    assert len(scan(door.ssh("-q", "alice@h", "true").stderr)) == 1
