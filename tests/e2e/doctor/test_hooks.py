"""`doctor` on what `guard install` writes."""

import json
import os
from pathlib import Path

import pytest

from doorsign.agents import install, setups
from doorsign.agents.dialects import DIALECTS
from doorsign.doors.roster import presences
from tests.support import doorsign, require


@pytest.fixture
def doctor(home, report, monkeypatch):
    require(not os.path.exists("/etc/ssh/doorsign"), "a machine with no SSH door of its own")
    require(not presences(Path("/var/lib/doorsign")), "a machine with no proxy of its own")
    monkeypatch.delenv("GEMINI_CLI_HOME", raising=False)
    monkeypatch.delenv("SUDO_USER", raising=False)
    monkeypatch.chdir(home)

    def doctor():
        found = report(doorsign("doctor", "--json"))
        found.findings = [f for f in found.findings if not f["subject"].startswith("state")]
        return found

    return doctor


def contents(folder):
    return {p: (p.stat().st_mtime_ns, p.is_file() and p.read_bytes()) for p in folder.rglob("*")}


def settings(agent="claude"):
    assert doorsign("guard", "install", agent).returncode == 0
    return Path(DIALECTS[agent].hooks_path())


def test_every_host_denies_and_a_pinned_folder_is_left_alone(doctor, home, monkeypatch):
    monkeypatch.setenv("DOORSIGN_HOME", str(home / "it's $pinned"))
    for agent in DIALECTS:
        install.install(agent)
    monkeypatch.delenv("DOORSIGN_HOME")
    before, found = contents(home), doctor()
    assert len(found.cause("deny", "ok").splitlines()) == len(DIALECTS)
    assert (found.having("warning"), found.having("failed")) == ({"fired"}, set())
    assert f"guard folder {home}/it's $pinned" in {each["subject"] for each in found.findings}
    assert contents(home) == before


def test_a_hook_that_has_fired(doctor):
    settings()
    for name in ("PreToolUse", "PostToolUse"):
        event = {"hook_event_name": name, "session_id": "s", "tool_name": "Read"}
        doorsign("hook", "claude", input=json.dumps(event))
    assert {each["status"] for each in doctor().findings} == {"ok"}


def test_a_command_that_is_gone_or_does_nothing(doctor, home):
    file, program = settings("gemini"), home / "doorsign"
    file.write_text(file.read_text().replace(setups.command("gemini"), f"{program} hook gemini"))
    assert f"{program} no longer exists" in doctor().cause("deny", "failed")
    program.write_text("#!/bin/sh\nprintf 'no \\033[2Jmodule' >&2; exit 1")
    program.chmod(0o755)
    assert doctor().cause("deny", "failed").endswith("that server's deny: no \\x1b[2Jmodule")


def test_settings_that_keep_the_hooks_from_running(doctor):
    file = settings()
    data = json.loads(file.read_text())
    file.write_text(json.dumps(data | {"disableAllHooks": True}))
    assert f"disableAllHooks is set in {file}" in doctor().cause("settings", "failed")
    data["hooks"]["PreToolUse"][0]["matcher"] = "Read"
    file.write_text(json.dumps(data))
    assert "every PreToolUse" in doctor().cause("settings", "failed")
    file.write_text(json.dumps(data)[:-1])
    assert "can't be parsed" in doctor().cause("settings", "failed")


def test_damaged_memory_and_bad_settings_as_a_person_sees_them(doctor, home):
    settings()
    (home / "guard/memory.jsonl").write_text("torn")
    (home / "guard/settings.toml").write_text("knock = 3")
    assert doctor().having("failed") == {"memory", "settings"}
    shown = doorsign("doctor")
    assert shown.returncode == 1
    assert "  failed       memory: the guard's memory is damaged" in shown.stdout
    assert "               fix: mend the file" in shown.stdout
