"""The SSH installer killed at each of its steps, and the door on a full disk."""

import json
import time
from itertools import count

import pytest

from doorsign import scan
from tests.support import POLICY, eventually, records

# Runs doorsign, and kills it just before it would change a file, or start or signal a process, for
# the Nth time. Python's audit events say when that is.
KILLER = """
import os, sys
left = int(sys.argv.pop(1))
STEPS = "os.chmod os.chown os.kill os.link os.mkdir os.remove os.rename os.rmdir os.setxattr"
STEPS = {*STEPS.split(), "os.symlink", "os.truncate", "os.utime", "subprocess.Popen"}

def step(event, details):
    global left
    if event in STEPS or (event == "open" and details[2] & (os.O_WRONLY | os.O_RDWR | os.O_CREAT)):
        left -= 1
        if not left:
            print(event, details[0], flush=True)
            os.kill(os.getpid(), 9)

os.umask(0o077)
sys.addaudithook(step)
from doorsign.cli import main
sys.exit(main())
"""
TERMS = "Terms of use.\n"
SERVERS = {
    "drop-ins": "true",
    "no drop-ins": "sed -i /^Include/d /etc/ssh/sshd_config; echo true > /etc/ssh/sshrc",
}
CHANGED = '[[rule]]\ndirective = "warn"\n'
INSTALL = ("install", "--policy", "/srv/policy.toml")


def log_in(host):
    done = host.ssh("alice@h", "cat; exit 7", input="data", check=False)
    assert (done.returncode, done.stdout) == (7, "data"), done.stderr
    return done.stderr


def killed(host, words, step):
    """What it was about to do, or None if it has fewer steps."""
    python = (host.venv / "bin/python", "-B", "-c", KILLER)
    done = host.run(*python, step, "ssh", *words, check=False)
    assert done.returncode in (0, -9, 137), done.stderr
    return done.stdout.strip() if done.returncode else None


@pytest.mark.parametrize(
    ("change", "server"),
    [
        ("install", "drop-ins"),
        ("install", "no drop-ins"),
        ("uninstall", "no drop-ins"),
        ("new policy", "drop-ins"),
    ],
)
def test_killed_at_each_step(host, change, server):
    host.sh(f"{SERVERS[server]}; printf '{TERMS}' > /etc/terms")
    host.configure("Banner /etc/terms\n")
    host.start_sshd()
    pristine = host.snapshot()
    words = ("uninstall",) if change == "uninstall" else INSTALL
    finish = host.uninstall if change == "uninstall" else host.install
    directives = {"install": ["deny"] * 2, "uninstall": [], "new policy": ["warn"] * 2}[change]

    def start():
        host.policy.write_text(POLICY)
        host.uninstall() if change == "install" else host.install()
        host.policy.write_text(CHANGED if change == "new policy" else POLICY)

    start()
    finish()
    clean, began, drafts = host.snapshot(), time.monotonic(), 0
    for step in count(1):
        start()
        if not (before := killed(host, words, step)):
            break
        print(f"{step}: {before}")
        log_in(host)
        host.reload_sshd()
        log_in(host)
        host.restart_sshd()
        log_in(host)
        has_draft = any(path.name.endswith(".doorsign") for path in host.snapshot())

        assert "sshd was reloaded" in finish().stdout
        assert host.snapshot() == clean
        shown = log_in(host)
        assert ([signal.directive for signal in scan(shown)], TERMS in shown) == (directives, True)
        eventually(lambda: len(host.recorders()) == bool(directives))

        if has_draft and before.startswith("os.rename") and change != "uninstall":
            start()  # one may also give up
            killed(host, words, step)
            host.uninstall()
            assert host.snapshot() == pristine
        drafts += has_draft
    assert step > 15
    print(f"{step - 1} kills, {drafts} of which left a draft, in {time.monotonic() - began:.0f} s")


@pytest.fixture
def small(host):
    """A door whose state folder is on a disk of 256 kB."""
    host.sh("mkdir /var/lib/doorsign; mount -t tmpfs -o size=256k,mode=700 no /var/lib/doorsign")
    host.start_sshd()
    host.install()
    eventually((host / "/var/lib/doorsign/halts/.spare-2").exists)
    return host


def test_logins_on_a_full_disk_get_the_signal_and_their_records_are_counted(small):
    small.fill("/var/lib/doorsign")
    for _ in range(10):
        assert len(scan(log_in(small))) == 2
    small.run("kill", "-KILL", *small.recorders())  # so that one also starts on it
    for _ in range(5):
        assert len(scan(log_in(small))) == 2
    time.sleep(1)
    small.sh("rm /var/lib/doorsign/filler")
    lost = eventually(lambda: [r["count"] for r in records(small.log) if r["event"] == "lost"])
    assert lost == [5 * 3]  # the killed recorder's count went with it
    print(f"15 logins of 15 got both signals; {lost[0]} records were counted as lost")


@pytest.mark.parametrize("opened_before", [True, False])
def test_halts_on_a_full_disk_are_confirmed(small, opened_before):
    def control(*words):
        return json.loads(small.doorsign(*words, "--json").stdout)

    if not opened_before:
        small.fill("/var/lib/doorsign")
    with small.sessions(50) as sessions:
        if opened_before:
            eventually(lambda: len(control("sessions")["sessions"]) == 50)
            small.fill("/var/lib/doorsign")
        else:
            eventually(lambda: "50 open sessions are not" in small.doorsign("sessions").stderr)
        began = time.monotonic()
        assert control("halt", "--user", "alice")["reached"] == 50
        print(
            f"50 sessions were halted, and that was confirmed, in {time.monotonic() - began:.2f} s"
        )
        assert control("halt", "--user", "bob")["doors"] == 1
        assert control("halt", "--user", "alice", "--terminate")["reached"] == 50
        assert all(session.wait(10) for session in sessions)
    fourth = small.doorsign("halt", "--agents", check=False)
    assert (fourth.returncode, "No space left" in fourth.stderr) == (2, True)
    assert len(control("resume")["resumed"]) == 3
    assert [signal.directive for signal in scan(log_in(small))] == ["deny", "deny"]


def test_an_install_that_runs_out_of_room_at_each_file_puts_everything_back(host):
    host.sh("cp -a /etc/ssh ssh; mount -t tmpfs -o size=256k,mode=755 no /etc/ssh; cp -a ssh /etc")
    host.start_sshd()
    host.fill("/etc/ssh")
    before, failures = host.snapshot(), 0
    while (done := host.install(check=False)).returncode:
        assert (done.returncode, "No space left" in done.stderr) == (2, True), done.stderr
        assert (host.snapshot(), log_in(host)) == (before, "")
        host.sh("truncate -s -4096 /etc/ssh/filler")
        before, failures = host.snapshot(), failures + 1
    print(f"{failures} installs ran out of room")
    assert (failures > 4, len(scan(log_in(host)))) == (True, 2)
    host.sh("head -c 1M /dev/zero >> /etc/ssh/filler", check=False)
    host.uninstall()
    assert log_in(host) == ""
