"""Halts, grants and slowing, on a real sshd."""

import json
import socket
import subprocess
from contextlib import ExitStack

import pytest

from doorsign import scan
from tests.support import eventually, records

AGENT = ("-o", "SetEnv=LC_AI_AGENT=1")
WAIT = "echo started; read line; echo $line"


@pytest.fixture
def session(door):
    """Starts ssh, and returns once its command has started."""

    def session(*words, started=True):
        command = [*door.enter, "ssh", "-q", "-F", "/etc/ssh/ssh_config", *words]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        process = stack.enter_context(subprocess.Popen(command, text=True, **pipes))
        stack.callback(door.run, "pkill", "-x", "ssh", check=False)
        while started and "started" not in (line := process.stdout.readline()):
            assert line
        return process

    with ExitStack() as stack:
        yield session


def directives(text):
    return [signal.directive for signal in scan(text)]


def live(door):
    return json.loads(door.doorsign("sessions", "--json").stdout)["sessions"]


def test_a_halt_reaches_a_terminal_a_running_command_and_the_next(door, session):
    terminal, command = session("-tt", "alice@h", WAIT), session("alice@h", WAIT)
    redirected = session("alice@h", f"exec 2>&1; {WAIT}")
    others = [session(f"{user}@h", WAIT) for user in ("bob", "backup")]
    eventually(lambda: len(live(door)) == 5)
    assert "asked to stop: 2" in door.doorsign("halt", "--user", "alice", "--user", "backup").stdout
    assert directives(terminal.communicate("on\n")[0]) == ["halt"]
    out, errors = command.communicate("on\n")
    assert (out, directives(errors), command.returncode) == ("on\n", ["deny", "halt"], 0)
    assert redirected.communicate("on\n")[0] == "on\n"
    assert [directives(each.communicate("on\n")[1]) for each in others] == [["deny"], []]

    door.run("kill", *door.recorders())
    eventually(lambda: not door.recorders())
    done = door.ssh("-q", "alice@h", "echo ran")
    assert (done.stdout, directives(done.stderr)) == ("ran\n", ["halt"])
    door.doorsign("resume")
    assert directives(door.ssh("-q", "alice@h", "true").stderr) == ["deny"]


def test_an_id_holds_for_its_connection(door):
    master = ("-q", "-o", "ControlPath=/srv/master", "alice@h")
    door.ssh("-MNf", *master, capture_output=False)
    (first,) = scan(door.ssh(*master, "true").stderr)
    door.doorsign("halt", "--id", first.params["id"])
    assert directives(door.ssh(*master, "true").stderr) == ["halt"]
    assert directives(door.ssh("-q", "alice@h", "true").stderr) == ["deny"]


def test_terminate_ends_every_process_and_runs_nothing_more(door, session):
    door.ssh("alice@h", "setsid sleep 70 >/dev/null 2>&1 &")
    stubborn = "(trap '' HUP TERM; sleep 71) & setsid sleep 72 &"
    script = session("alice@h", f"{stubborn} echo started; sleep 73; touch after")
    shell = session("-tt", "alice@h", "echo started; exec bash -i")
    (door / "/srv/alice/.ssh/rc").write_text("true\n")
    hidden = session("alice@h", "echo started; sleep 74; touch after")
    tunnel = session("-N", "alice@h", started=False)
    (door / "/srv/alice/.ssh/rc").unlink()
    eventually(lambda: len(live(door)) == 4)
    door.doorsign("halt", "--user", "alice", "--terminate")
    assert all(each.wait(10) for each in (script, shell, hidden, tunnel))
    assert directives(script.stderr.read())[-1] == directives(shell.stdout.read())[-1] == "halt"
    eventually(lambda: door.run("pgrep", "-au", "alice").stdout.split()[1:] == ["sleep", "70"])
    done = door.ssh("-q", "alice@h", "touch after", check=False)
    assert (done.returncode, directives(done.stderr)) == (255, ["halt"])
    assert not (door / "/srv/alice/after").exists()
    eventually(
        lambda: (
            [r.get("cause") for r in records(door.log) if r["event"] == "closed"].count("halt") == 4
        )
    )


def test_terminate_finds_what_has_no_session(door, session):
    job = session("alice@h", "(while sleep 0.2; do :; done) & echo started")
    master = ("-o", "ControlPath=/srv/master", "alice@h")
    tunnel = session("-MN", *master, started=False)
    eventually((door / "/srv/master").exists)
    door.ssh(*master, "true")
    eventually(lambda: [each["directive"] for each in live(door)] == [None, None])
    door.doorsign("halt", "--user", "alice", "--terminate")
    assert (job.wait(10), tunnel.wait(10)) == (0, 255)
    (door / "/srv/alice/.ssh/rc").write_text("true\n")
    assert door.ssh("alice@h", "echo ran", check=False).stdout == ""
    eventually(lambda: not door.run("pgrep", "-u", "alice", check=False).stdout)
    assert "resume first" in door.install("--state-dir", "/srv/new", check=False).stderr


def test_a_halt_works_on_a_full_disk(host):
    host.sh("mkdir /var/lib/doorsign; mount -t tmpfs -o size=64k,mode=700 none /var/lib/doorsign")
    host.start_sshd()
    host.install()
    eventually((host / "/var/lib/doorsign/halts/.spare-2").exists)
    with host.sessions(1):
        eventually(lambda: live(host))
        host.fill("/var/lib/doorsign")
        assert "asked to stop: 1" in host.doorsign("halt", "--user", "alice").stdout
        assert directives(host.ssh("-q", "alice@h", "true").stderr) == ["halt"]
        assert "terminated: 1" in host.doorsign("halt", "--user", "alice", "--terminate").stdout


def test_the_operator_is_spared_and_can_come_back(door, session):
    others = [session(f"{user}@h", WAIT) for user in ("admin", "bob", "backup")]
    command = f"{door.venv}/bin/python -m doorsign"
    done = door.ssh("admin@h", f"{command} halt --all --terminate --yes; sleep 1; echo alive")
    assert (done.stdout.split()[-1], "halt" in directives(done.stderr)) == ("alive", False)
    assert [each.communicate("on\n")[0] for each in others] == ["", "", "on\n"]
    assert door.ssh(*AGENT, "admin@h", "true", check=False).returncode == 255
    door.ssh("admin@h", f"{command} halt --user nobody; sleep 1.5; {command} resume")
    assert door.ssh("bob@h", "echo ran").stdout == "ran\n"


def test_a_throttle_slows_an_agent_and_runs_its_command(door):
    door.policy.write_text('[[rule]]\ndirective = "throttle"\nrefuse_agents = true\n')
    done = door.ssh("-q", *AGENT, "alice@h", "ps -o etimes= -p $$")
    assert (int(done.stdout) >= 1, directives(done.stderr)) == (True, ["throttle"])


def test_metrics_and_syslog_follow_the_install(door, session):
    door.sh("mkdir /srv/dev; cp -a /dev/null /dev/urandom /srv/dev; mount --bind /srv/dev /dev")
    get = "import sys, urllib.request as r; print(r.urlopen(sys.argv[1]).read().decode())"
    scrape = ("python3", "-c", get, "http://127.0.0.1:9543/metrics")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as syslog:
        syslog.bind(str(door / "/dev/log"))
        syslog.settimeout(10)
        door.install("--metrics", "127.0.0.1:9543", "--audit-to", "syslog")
        door.install()
        session("alice@h", WAIT)
        while b"doorsign-audit" not in (line := syslog.recv(9999)):
            pass
    assert json.loads(line[line.index(b"{") :]) == records(door.log)[0]
    eventually(lambda: "doorsign_sessions 1" in door.run(*scrape, check=False).stdout)
    door.install("--metrics", "off")
    eventually(lambda: door.run(*scrape, check=False).returncode)
    assert len(live(door)) == 1
