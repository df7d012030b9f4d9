"""Nothing else about the server changes."""

import random

import pytest

from doorsign import scan
from tests.support import eventually

DATA = random.Random(0).randbytes(300_000)
TRANSFERS = {
    "scp": "scp in alice@h:f; scp alice@h:f out",
    "old scp": "scp -O in alice@h:f; scp -O alice@h:f out",
    "sftp": "printf 'put in f\\nget f out\\n' | sftp -b - alice@h",
    "rsync": "rsync in alice@h:f; rsync alice@h:f out",
    "pipes": "ssh alice@h 'cat > f' < in; ssh alice@h cat f > out",
    "script on stdin": "ssh alice@h 'cat > f' < in; echo 'cat f' | ssh -T alice@h sh > out",
    "jump host": "ssh -J bob@h alice@h 'cat > f' < in; ssh -J bob@h alice@h cat f > out",
    "git": "ssh alice@h git init -q --bare -b main r; git init -q -b main a; cp in a; cd a;"
    "git add .; git -c user.name=a -c user.email=a@a.test commit -qm a; git push alice@h:r main;"
    "cd ..; git clone alice@h:r b; cp b/in out",
}


@pytest.mark.parametrize("transfer", TRANSFERS)
def test_transfers(door, transfer):
    (door / "/srv/in").write_bytes(DATA)
    door.sh(TRANSFERS[transfer])
    assert (door / "/srv/out").read_bytes() == DATA


def test_internal_sftp_in_a_chroot(host):
    host.configure("Match User alice\n  ChrootDirectory /srv\n  ForceCommand internal-sftp\n")
    host.start_sshd()
    host.install()
    host.sh("echo 'get /key.pub out' | sftp -b - alice@h; cmp key.pub out")
    assert "sftp connections only" in host.ssh("alice@h", "id", check=False).stdout


def test_a_restricted_key_stays_restricted(door):
    keys = door / "/srv/alice/.ssh/authorized_keys"
    keys.write_text('restrict,command="echo only $SSH_ORIGINAL_COMMAND" ' + keys.read_text())
    done = door.ssh("-q", "alice@h", "touch ran")
    assert (done.stdout, len(scan(done.stderr))) == ("only touch ran\n", 1)
    assert not (door / "/srv/alice/ran").exists()


@pytest.mark.parametrize("local", ["yes", "no"])
def test_x11_forwarding_gets_its_cookie(host, local):
    def cookies():
        host.sh("rm -f /srv/alice/.Xauthority; touch /srv/admin/.Xauthority")
        listed = host.sh("DISPLAY=:77 ssh -qY alice@h 'xauth list $DISPLAY'").stdout
        return [line.split()[:2] for line in listed.splitlines()]

    host.configure(f"X11UseLocalhost {local}\n")
    host.sh(
        'echo "127.0.0.1 localhost $(uname -n)" > /srv/hosts; mount --bind /srv/hosts /etc/hosts'
    )
    host.start_sshd()
    before = cookies()
    host.install()
    host.install()
    assert before
    assert cookies() == before


def test_an_existing_sshrc_runs_and_still_gets_the_cookie(host):
    (host / "/etc/ssh/sshrc").write_text('read proto cookie; echo "mine $proto" >&2; exit 1')
    host.start_sshd()
    host.install()
    stderr = host.sh("DISPLAY=:77 ssh -qY alice@h true").stderr
    assert stderr.endswith("\nmine MIT-MAGIC-COOKIE-1\n")
    assert len(scan(stderr)) == 1


def test_everyone_keeps_the_banner_that_they_had(host):
    (host / "/etc/legal notice").write_text("Authorized use only.\n")
    (host / "/etc/special").write_text("Hello, you two.\n")
    (host / "/etc/ssh/more.conf").write_text("banner=/etc/special\n")
    host.configure(
        'Banner "/etc/legal notice"\nMatch User admin\n  Banner none\n'
        "Match User bob,ci-7 # a comment\n  Include more.conf\n"
    )
    host.start_sshd()
    users = ("alice", "bob", "admin", "backup", "ci-7")
    before = {user: host.ssh(f"{user}@h", "true").stderr for user in users}
    assert len(set(before.values())) == 3
    host.install()
    for user in users:
        stderr = host.ssh(f"{user}@h", "true").stderr
        kept = [line for line in stderr.splitlines(True) if line in before.values()]
        assert "".join(kept) == before[user]
        assert stderr == before[user] if user in ("backup", "ci-7") else len(scan(stderr)) == 2

    (host / "/etc/legal notice").write_text("New terms.\n")
    eventually(lambda: "New terms." in host.ssh("alice@h", "true").stderr)


@pytest.mark.parametrize("gone", ["doorsign's", "every"])
def test_logins_outlive_python(door, gone):
    door.run("kill", *door.recorders())
    eventually(lambda: not door.recorders())
    door.run("mount", "-t", "tmpfs", "none", door.venv)
    if gone == "every":
        door.sh("rm /usr/bin/python3")
    done = door.ssh("-q", "alice@h", "echo in; exit 5", check=False)
    assert (done.returncode, done.stdout, done.stderr) == (5, "in\n", "")


def test_logins_outlive_a_frozen_recorder(door):
    door.run("kill", "-STOP", *door.recorders())
    done = door.ssh("-q", "alice@h", "echo in")
    assert (done.stdout, done.stderr) == ("in\n", "")
