import json
import shutil
import sys
from pathlib import Path

import msgspec
import pytest

from doorsign.doors.door import Door
from doorsign.doors.ssh.installation import Installation
from doorsign.policy import Visit
from tests.support import POLICY, doorsign, run

HERE = Path(__file__).parent


def test_version_1_opens_and_keeps_the_rules_contact(tmp_path):
    (tmp_path / "halts").mkdir()
    shutil.copy(HERE / "halt-v1.json", tmp_path / "halts")
    (policy := tmp_path / "policy.toml").write_text('[[rule]]\ndirective = "warn"\ncontact = "ops"')
    door = Door(policy, tmp_path)
    agent, person = (door.meet(Visit("ssh", "ci-7", agent=flag)) for flag in (True, False))
    assert agent.sentinel == f"RECUSE/0.3 halt; reason=anomaly; contact=ops; id={agent.id}"
    assert (agent.refuses, person.refuses, person.ruling.halt) == (True, False, None)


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
