import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import msgspec
import pytest

from doorsign import DoorsignError
from doorsign.cli import controls
from doorsign.doors import roster
from doorsign.doors.door import Door
from doorsign.doors.ssh.installation import Installation
from doorsign.policy import Visit
from tests.support import POLICY, doorsign, records, run

HERE = Path(__file__).parent


def test_version_1_opens_and_keeps_the_rules_contact(tmp_path):
    (tmp_path / "halts").mkdir()
    shutil.copy(HERE / "halt-v1.json", tmp_path / "halts")
    (policy := tmp_path / "policy.toml").write_text('[[rule]]\ndirective = "warn"\ncontact = "ops"')
    door = Door(policy, tmp_path)
    agent, person = (door.meet(Visit("ssh", "ci-7", agent=flag)) for flag in (True, False))
    assert agent.sentinel == f"RECUSE/0.3 halt; reason=anomaly; contact=ops; id={agent.id}"
    assert (agent.refuses, person.refuses, person.ruling.halt) == (True, False, None)


def test_a_door_forgets_a_halt_that_has_ended(tmp_path):
    (policy := tmp_path / "policy.toml").write_text('[[rule]]\ndirective = "warn"')
    door = Door(policy, tmp_path)
    door.roster.join(door.meet(Visit("ssh", "ci-7", agent=True)))
    door.halts.put("halt.json", (HERE / "halt-v1.json").read_text())
    door.refresh()
    assert [*door.presence().reached.values()] == [1]
    door.halts.remove("halt.json")
    door.refresh()
    assert door.presence().reached == {}


def test_a_door_owns_up_to_what_its_forerunners_sessions_lose(tmp_path):
    (policy := tmp_path / "policy.toml").write_text(POLICY)
    old, new = Door(policy, tmp_path), Door(policy, tmp_path)
    old.log.lose()
    new.succeed(old)
    old.log.lose()
    new.tick()
    assert [(each["event"], each["count"]) for each in records(new.log.path)] == [("lost", 2)]


def test_a_door_that_moves_is_no_longer_awaited_in_its_old_folder(tmp_path):
    (policy := tmp_path / "policy.toml").write_text(POLICY)
    old, new = (Door(policy, tmp_path / name) for name in ("old", "new"))
    for door in old, new:
        door.log.prepare()
    old.tick()
    new.succeed(old)
    new.tick()
    assert [len(roster.presences(door.state_dir)) for door in (old, new)] == [0, 1]


def test_a_killed_door_is_not_taken_for_the_one_that_has_its_pid(tmp_path):
    (policy := tmp_path / "policy.toml").write_text(POLICY)
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    with subprocess.Popen(["sh", "-c", "echo; read x", "proxy"], **pipes) as process:
        process.stdout.readline()
        for is_killed in True, False:
            door = Door(policy, tmp_path)
            door.roster.publish(tmp_path, msgspec.structs.replace(door.presence(), pid=process.pid))
            if is_killed:
                os.utime(*tmp_path.glob("sessions/*"), (time.time() - 60,) * 2)
            assert [each.door for each in roster.presences(tmp_path)] == [door.roster.door]


def test_version_1_of_a_doors_sessions_opens(tmp_path):
    (tmp_path / "sessions").mkdir()
    shutil.copy(HERE / "sessions-v1.json", tmp_path / "sessions")
    (session,) = json.loads(doorsign("sessions", "--json", "--state-dir", tmp_path).stdout)[
        "sessions"
    ]
    assert (session["user"], session["directive"], session["host"]) == ("app", "deny", "db.example")


def test_version_1_of_an_ssh_install_opens():
    found = msgspec.json.decode((HERE / "installation-v1.json").read_bytes(), type=Installation)
    assert (found.start_recorder[0], found.banners[0].rule) == ("/opt/doorsign/bin/python", 1)


@pytest.mark.parametrize("text", ['{"by":{"x":' + "[" * 60_000, " " * 70_000], ids=["deep", "long"])
def test_a_bad_file_is_reported_once_and_hides_no_halt(tmp_path, caplog, text):
    (tmp_path / "halts").mkdir()
    (tmp_path / "halts/bad.json").write_text(text)
    (policy := tmp_path / "policy.toml").write_text(POLICY)
    door = Door(policy, tmp_path)
    shutil.copy(HERE / "halt-v1.json", tmp_path / "halts")
    door.refresh()
    assert ([*door.halts.items], caplog.text.count("bad.json")) == (["halt-v1.json"], 1)


@pytest.mark.parametrize("command", ["halt", "sessions", "resume"])
def test_the_commands_import_only_what_they_use(tmp_path, command):
    python = (sys.executable, "-X", "importtime", "-m", "doorsign")
    loaded = run(*python, command, "--state-dir", tmp_path).stderr
    heavy = ("doorsign.policy", "doorsign.audit", "kubernetes", "cryptography", "logging")
    assert [name for name in heavy if name in loaded] == []


def test_a_user_who_has_no_door_is_pointed_to_sudo(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    monkeypatch.setattr(Installation, "find", lambda: None)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    with pytest.raises(DoorsignError, match="use sudo"):
        controls.usual_folders()
