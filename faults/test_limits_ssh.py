"""The limits of the SSH door, halts, grants and doctor, and each at ten times its usual size."""

import json
import socket
import time
from contextlib import ExitStack, contextmanager

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from doorsign import grants, scan
from doorsign.doors import halts
from faults import capped
from tests.support import DOORSIGN, POLICY, eventually, free_port, memory_kb, records
from tests.support.grants import Owner
from tests.support.host import long_policy
from tests.support.kubernetes import started

KEY = Ed25519PrivateKey.generate()


@contextmanager
def took(what):
    began = time.monotonic()
    yield
    print(f"{what}: {time.monotonic() - began:.2f} s")


@pytest.fixture
def control(tmp_path):
    return lambda *words, **options: capped(*DOORSIGN, *words, "--state-dir", tmp_path, **options)


@pytest.fixture
def door(host):
    host.start_sshd()
    host.install()
    return host


def test_the_size_of_a_halt(control, tmp_path):
    def users(count):
        return [f"--user={number:0100}" for number in range(count)]

    assert control("halt", *users(630)).returncode == 0
    refused = control("halt", *users(3000))
    assert (refused.returncode, "64 KiB" in refused.stderr) == (2, True)
    with (tmp_path / "halts/huge.json").open("w") as file:
        file.truncate(10 << 30)
    listed = control("sessions", "--json")
    assert [len(halt["users"]) for halt in json.loads(listed.stdout)["halts"]] == [630]
    assert "huge.json: it is over 64 KiB" in listed.stderr


def test_the_size_of_a_token_and_of_a_key(control, tmp_path):
    longest = grants.sign(KEY, "app", ["ssh://a.test"], 60, "x" * 2880)
    assert grants.MAX_TOKEN - 10 < len(longest) <= grants.MAX_TOKEN
    assert control("grants", "add", input=longest.center(grants.MAX_TEXT)).returncode == 0
    for text in ("dsg1." * 20_000_000, f"dsg1.{'A' * 16_000}.{'A' * 128}"):
        assert "4096 characters at most" in control("grants", "add", input=text).stderr

    owner = Owner(tmp_path)
    sign = (*DOORSIGN, "grant", "--user", "app", "--target", "ssh://a.test", "--key")
    assert "4096 characters" in capped(*sign, owner.key, "--why", "x" * 100_000).stderr
    owner.key.write_text(owner.key.read_text().ljust(1 << 16))
    assert capped(*sign, owner.key, "--why", "x").returncode == 0
    assert "limit of 65,536" in capped(*sign, "/dev/zero", "--why", "x").stderr


def test_a_thousand_halts_and_grants(door):
    folder = door / "/var/lib/doorsign"
    door.doorsign("halt", "--user", "user-0")
    template = next(folder.glob("halts/*.json")).read_text()
    (folder / "grants").mkdir()
    for number in range(1, 1000):
        text = template.replace("user-0", f"user-{number}")
        text = text.replace(halts.parse(text).id, f"{number:016}")
        (folder / f"halts/{number}.json").write_text(text)
        token = grants.sign(KEY, f"user-{number}", ["ssh://a.test"], 600, "x")
        (folder / f"grants/{number}").write_text(token)
    with door.sessions(10):
        with took("one more halt"):
            assert "asked to stop: 10" in door.doorsign("halt", "--user", "alice").stdout
        with took("a login"):
            assert scan(door.ssh("-q", "bob@h", "true").stderr)[0].directive == "deny"
    with took("grants list"):
        assert len(door.doorsign("grants", "list").stdout.splitlines()) == 999
    with took("resume"):
        assert len(json.loads(door.doorsign("resume", "--json").stdout)["resumed"]) == 1001


def test_a_thousand_rules(door):
    door.policy.write_text(long_policy(1000))
    with took("install"):
        door.install()
    with took("a login"):
        assert [s.directive for s in scan(door.ssh("alice@h", "true").stderr)] == ["deny", "deny"]
    assert scan(door.ssh("user-999@h", "true", check=False).stderr)[0].directive == "warn"
    with took("uninstall"):
        door.uninstall()


def test_two_hundred_sessions_that_ignore_a_polite_end(door):
    with door.sessions(200, before="trap '' HUP TERM") as sessions:
        with took("halt --terminate, until the last has ended"):
            done = door.doorsign("halt", "--user", "alice", "--terminate")
            assert all(session.wait(30) for session in sessions)
        assert "terminated: 200" in done.stdout
        assert all(scan(session.stderr.read())[-1].directive == "halt" for session in sessions)
        eventually(lambda: sum(r.get("cause") == "halt" for r in records(door.log)) >= 200)


def test_callers_that_are_no_hook_hold_up_no_login(door):
    with ExitStack() as stack:
        for _ in range(500):
            caller = stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
            caller.settimeout(10)
            caller.connect(str(door / "/run/doorsign/ssh.sock"))
        with took("a login"):
            assert len(scan(door.ssh("alice@h", "true").stderr)) == 2
        assert caller.recv(1) == b""


def test_the_clients_of_metrics(tmp_path):
    (tmp_path / "policy.toml").write_text(POLICY)
    address = ("127.0.0.1", free_port())
    command = [*DOORSIGN, "postgres", "proxy", "--policy", str(tmp_path / "policy.toml")]
    command += ["--listen=127.0.0.1:0", f"--upstream=127.0.0.1:{free_port()}"]
    command += [f"--state-dir={tmp_path}/state", "--metrics={}:{}".format(*address)]

    def ask(padding=0):
        with socket.create_connection(address, 10) as client:
            try:
                client.sendall(b"GET /healthz HTTP/1.1\r\nX: %b\r\n\r\n" % (b"x" * padding))
                return client.recv(12)
            except ConnectionError:
                return b""

    with started(command, tmp_path) as (process, _), ExitStack() as stack:
        assert ask(65_000) == b"HTTP/1.1 200"
        before = memory_kb(process.pid)
        assert ask(50_000_000) == b""
        silent = [stack.enter_context(socket.create_connection(address, 10)) for _ in range(80)]
        assert silent[-1].recv(1) == b""
        with took("until a silent client is dropped"):
            assert silent[0].recv(1) == b""
        eventually(ask)
        assert memory_kb(process.pid) < before + 5000


def test_doctor_with_many_accounts_and_large_files(door):
    accounts = "".join(f"user{n}:*:{2000 + n}:100::/srv/none:/bin/sh\n" for n in range(2000))
    with (door / "/etc/passwd").open("a") as file:
        file.write(accounts)
    door.sh("truncate -s 10G bob/.ssh/rc")  # sparse, as is the log
    door.sh("cd /var/lib/doorsign; truncate -s 10G audit.jsonl; echo >> audit.jsonl")
    command = (*door.enter, door.venv / "bin/python", "-m", "doorsign", "doctor", "ssh://alice@h")
    with took("doctor"):
        done = capped(*command)
    assert done.returncode == 0, done.stdout
    assert "not checked  sshd settings: those of user" in done.stdout
    assert "ok           record:" in done.stdout
