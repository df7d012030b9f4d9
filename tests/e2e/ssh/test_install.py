"""Installing, and leaving no trace."""

import json

import pytest

from doorsign import scan
from tests.support import POLICY, eventually

OWN_RELEASE = "from doorsign.doors.ssh.pythons import own_release; print(own_release())"
SERVERS = {
    "Debian's": "true",
    "no drop-ins, ends in a Match": "sed -i /^Include/d /etc/ssh/sshd_config;"
    "printf 'Match User bob\\n  X11Forwarding no' >> /etc/ssh/sshd_config",
    "an earlier drop-in": "echo hi > /etc/hi;"
    "printf 'Match all\\nBanner /etc/hi\\n' > /etc/ssh/sshd_config.d/00-a.conf",
    "an odd sshrc": "printf '#!/bin/sh\\n# caf\\351\\ntrue' > /etc/ssh/sshrc;"
    "chown 0:61001 /etc/ssh/sshrc; chmod 755 /etc/ssh/sshrc",
    "an empty sshrc": "touch /etc/ssh/sshrc",
    "links": "mv /etc/pam.d/sshd /etc/pam.d/real; ln -s real /etc/pam.d/sshd",
    "CRLF": "sed -i '/^Include/d; s/$/\\r/' /etc/ssh/sshd_config",
}


@pytest.mark.parametrize("server", SERVERS)
def test_install_twice_and_uninstall_to_the_same_bytes(host, server):
    host.sh(SERVERS[server])
    host.start_sshd()
    before, stderr = host.snapshot(), host.ssh("alice@h", "true").stderr
    host.install()
    installed, recorders = host.snapshot(), host.recorders()
    assert "No file needed to change" in host.install().stdout
    assert (host.snapshot(), host.recorders()) == (installed, recorders)
    assert len(scan(host.ssh("alice@h", "true").stderr)) == 2

    host.uninstall()
    assert host.snapshot() == before
    assert host.ssh("alice@h", "true").stderr == stderr
    eventually(lambda: not host.recorders())
    assert "No file needed to change" in host.uninstall().stdout


def test_with_sshd_stopped_and_a_strict_umask(host):
    install = f"{host.venv}/bin/python -m doorsign ssh install --policy policy.toml"
    assert "No running sshd" in host.sh(f"umask 077; {install}").stdout
    assert not (host / "/run/sshd").exists()
    host.start_sshd()
    assert len(scan(host.ssh("alice@h", "true").stderr)) == 2


def test_no_reload(host):
    host.start_sshd()
    assert "Reload sshd" in host.install("--no-reload").stdout
    assert ["id" in signal.params for signal in scan(host.ssh("alice@h", "true").stderr)] == [True]


def test_dry_runs_change_nothing(host):
    before = host.snapshot()
    assert "+Match User backup,ci-*" in host.install("--dry-run").stdout
    assert (host.snapshot(), host.recorders(), host.log.parent.exists()) == (before, [], False)
    host.install()
    installed = host.snapshot()
    changes = json.loads(host.uninstall("--dry-run", "--json").stdout)["changes"]
    assert ("/etc/ssh/sshrc", "remove") in [(c["path"], c["action"]) for c in changes]
    assert host.snapshot() == installed


def test_uninstall_keeps_what_was_added_since(door):
    door.sh("echo 'echo mine >&2' >> /etc/ssh/sshrc; rm /etc/ssh/doorsign/installation.json")
    door.uninstall()
    assert (door / "/etc/ssh/sshrc").read_text() == "echo mine >&2\n"
    assert "doorsign" not in (door / "/etc/pam.d/sshd").read_text()


def test_a_second_uninstall_finishes_one_that_was_killed(door):
    door.uninstall("--no-reload")
    before = door.snapshot()
    door.sh("touch /etc/pam.d/.sshd.doorsign /etc/ssh/.sshrc.doorsign")
    door.uninstall("--no-reload")
    assert door.snapshot() == before
    assert "sshd was reloaded" in door.uninstall().stdout


FAULTS = {
    "sshd -T fails": "echo Nonsense >> /etc/ssh/sshd_config",
    "did you mean": "echo '[[rule]]\ndirective = \"dney\"' > policy.toml",
    "Read-only": "mount --bind -o ro /etc/pam.d /etc/pam.d",
    "recorder doesn't start": "mkdir /run/doorsign; mount -t tmpfs -o nr_inodes=1 no /run/doorsign",
    "other users can write": "mkdir -m 777 /var/lib/doorsign",
    "no Python here that every user can run": "for p in /usr/bin/python3 /usr/local/bin/python3 "
    "{venv}/bin/python; do [ ! -e $p ] || {{ cp -L $p py; chmod 700 py; mount --bind py $p; rm py; "
    "}} ; done",
    "would run it as root": "cp -a {venv}/lib lib; chown 61001 lib/*/*/msgspec/json.py;"
    "mount --bind lib {venv}/lib",
    # An sshd that takes the door badly: only the check after writing can catch these two.
    "sshd -t fails": "mv /usr/sbin/sshd real; echo '[ -e /etc/ssh/sshrc ] && exit 255\n"
    'exec /srv/real "$@"\' | sed "1i#!/bin/sh" > /usr/sbin/sshd; chmod +x /usr/sbin/sshd',
    "would change sshd's maxsessions": "mv /usr/sbin/sshd real; echo '[ -e /etc/ssh/sshrc ] && "
    'set -- -oMaxSessions=1 "$@"\nexec /srv/real "$@"\' | sed "1i#!/bin/sh" > /usr/sbin/sshd;'
    "chmod +x /usr/sbin/sshd",
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_failed_install_says_why_and_leaves_nothing(host, cause):
    host.sh(FAULTS[cause].format(venv=host.venv))
    before = host.snapshot()
    done = host.install(check=False)
    assert done.returncode == 2
    assert cause in done.stderr
    assert host.snapshot() == before


def test_a_name_cannot_write_sshd_config(host):
    name = 'x\\" PermitRootLogin yes # !y'
    host.policy.write_text(POLICY.replace("ci-*", name))
    assert "unusual characters" in host.install().stdout
    conf = (host / "/etc/ssh/sshd_config.d/00-doorsign.conf").read_text()
    assert "Match User backup,x**PermitRootLogin*yes****y\n" in conf


def test_installing_again_takes_up_a_new_banner_line(door):
    (door / "/etc/a #b").write_text("New terms.\n")
    door.configure('Banner "/etc/a #b" # it\'s new\n')
    door.install()
    assert door.ssh("backup@h", "true").stderr == "New terms.\n"
    assert "New terms." in door.ssh("alice@h", "true").stderr


def test_installing_again_keeps_the_state_folder_and_the_configuration(host):
    host.start_sshd()
    host.sh("sed /^Include/d /etc/ssh/sshd_config > /etc/ssh/other")
    host.install("--state-dir", "/srv/state", "--sshd-config", "/etc/ssh/other")
    assert "No file needed to change" in host.install().stdout
    host.ssh("alice@h", "true")
    assert "alice@127.0.0.1" in host.doorsign("audit", "list").stdout
    assert not host.log.exists()


def test_installing_after_an_upgrade_restarts_the_recorder(door):
    before = door.recorders()
    door.sh(f"cp -a {door.venv}/lib lib; mount --bind lib {door.venv}/lib")
    door.sh("cd lib/*/*/doorsign; echo '# newer' >> errors.py")
    upgraded = door.run(door.venv / "bin/python", "-c", OWN_RELEASE).stdout.strip()
    door.sh(f'sed -i \'/"release":/s/: .*/: "{upgraded}",/\' /etc/ssh/doorsign/installation.json')
    door.install()  # as after one that was killed once it had written that file
    eventually(lambda: door.recorders() not in ([], before) and len(door.recorders()) == 1)
