"""`doctor` on a real sshd."""

import pytest

from tests.support import POLICY


@pytest.fixture
def door(host):
    host.start_sshd()
    host.install()
    return host


@pytest.fixture
def doctor(host, report):
    def doctor(*words, prefix=()):
        command = (*prefix, host.venv / "bin/python", "-m", "doorsign", "doctor", "--json")
        return report(host.run(*command, *words, check=False))

    return doctor


def test_nothing_installed_and_then_an_sshd_that_was_not_reloaded(host, doctor):
    assert "Nothing is installed" in host.doorsign("doctor").stdout
    host.start_sshd()
    host.install("--no-reload")
    found = doctor("ssh://alice@h")
    assert found.having("failed") == {"banner"}
    assert "running sshd" in found.cause("banner", "failed")


def test_a_healthy_door_passes_and_is_left_as_it_was(door, doctor):
    before = door.snapshot()
    found = doctor("ssh://alice@h")
    assert {each["status"] for each in found.findings} == {"ok"}
    assert found.having("ok") >= {"banner", "session", "record", "recorder", "files", "policy"}
    assert door.snapshot() == before
    assert not (door / "/srv/alice/.ssh/known_hosts").exists()


def test_the_fix_for_one_halt_leaves_the_others(door, doctor):
    for user in ("bob", "ci-7"):
        door.doorsign("halt", "--user", user)
    fix = next(each["fix"] for each in doctor().findings if "bob at" in each["cause"])
    assert "for user ci-7" in door.follow(fix.partition(": ")[2]).stdout


def test_whose_keys_are_tried(door, doctor):
    assert "root's failed" in doctor().cause("session", "not checked")
    assert "gives backup no signal" in doctor("ssh://backup@h").cause("session", "not checked")
    door.sh("chown alice /srv/key")
    found = doctor(prefix=("env", "SUDO_UID=61001", "SUDO_USER=alice"))
    assert "as alice" in found.cause("session", "ok")
    assert found.having("not checked") == {"hooks"}


def test_without_root_it_says_what_it_left_out(door, report):
    door.sh("chown alice /srv/key")
    script = (
        "import os, sys, locale, encodings.idna, doorsign.doctor, doorsign.cli.doctor;"
        "import doorsign.cli.dispatch as cli;"
        "os.setuid(61001); sys.exit(cli.dispatch(['doctor', '--json']))"
    )
    python = ("env", "HOME=/srv/alice", door.venv / "bin/python")
    found = report(door.run(*python, "-c", script, check=False))
    assert found.having("ok") == {"banner", "session", "recorder"}
    assert found.having("not checked") == {"set-up", "record", "doors"}


def test_users_rc_files(door, doctor):
    door.sh(
        "echo ': s3cret # . /etc/ssh/sshrc' | tee alice/.ssh/rc backup/.ssh/rc; mkfifo bob/.ssh/rc;"
        "echo '[ ! -f /etc/ssh/sshrc ] || . /etc/ssh/sshrc' > admin/.ssh/rc"
    )
    found = doctor("ssh://alice@h")
    assert found.cause("~/.ssh/rc", "warning").endswith("for alice, bob")
    assert found.having("failed") == {"session"}
    assert "s3cret" not in found.text
    door.configure("Match User alice\nPermitUserRC no\n")
    assert doctor().cause("~/.ssh/rc", "warning").endswith("for bob")


def test_settings_that_hide_the_signal(door, doctor):
    door.policy.write_text(POLICY + "refuse_agents = true\n")
    door.sh(
        "printf 'Match User bob\\nBanner none\\n' > /etc/ssh/sshd_config.d/00-a.conf;"
        "sed -i '/^AcceptEnv/d; s/^UsePAM.*/UsePAM no/' /etc/ssh/sshd_config"
    )
    door.configure("Match User alice,backup\nChrootDirectory /srv\nForceCommand internal-sftp\n")
    found = doctor()
    assert "/00-a.conf overrides doorsign's banner: bob" in found.cause("banner setting", "failed")
    assert "LC_AI_AGENT" in found.cause("AcceptEnv", "failed")
    assert "of alice get" in found.cause("chroot", "warning")
    assert "of alice get" in found.cause("internal-sftp", "warning")
    assert "PAM" in found.having("warning")


def test_files_and_policy(door, doctor):
    door.policy.write_text(POLICY.replace("deny", "warn"))
    assert doctor().having("failed") == {"policy", "banner"}
    door.policy.write_text("[[rule]")
    door.sh(
        "rm /etc/ssh/sshrc; sed -i /doorsign/d /etc/pam.d/sshd; echo >> /etc/ssh/doorsign/hook.py"
    )
    found = doctor("ssh://alice@h")
    assert "doesn't load" in found.cause("policy", "failed")
    for file in ("/etc/ssh/sshrc", "/etc/pam.d/sshd", "hook.py"):
        assert file in found.cause("files", "failed")
    assert "session" in found.having("failed")


def test_a_recorder_that_loses_records_hangs_or_is_gone(door, doctor):
    door.sh("cd /var/lib/doorsign; rm audit.jsonl; mkfifo audit.jsonl")
    found = doctor("ssh://alice@h")
    assert (found.having("failed"), found.having("warning")) == ({"record"}, {"lost records"})
    (recorder,) = door.recorders()
    door.sh(f"kill -STOP {recorder}")
    assert doctor().having("failed") == {"recorder"}
    door.sh(f"kill -KILL {recorder}")
    assert "isn't running" in doctor().cause("recorder", "warning")


def test_another_sshd_by_its_url(door, doctor):
    door.sh("/usr/sbin/sshd -p 2222 -o PidFile=none")
    found = doctor("ssh://alice@h:2222", "ssh://alice@h:2223")
    said = {(f["subject"][-4:], f["check"]): f["status"] for f in found.findings}
    assert [said["2222", c] for c in ("banner", "session", "record")] == ["ok", "ok", "not checked"]
    assert (said["2223", "banner"], said["2223", "session"]) == ("failed", "not checked")
