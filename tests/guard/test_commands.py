"""`doorsign guard status`, `explain` and `allow`, and what the hook imports."""

import json
import os
import pty
import sys

import pytest

from tests.support import doorsign, records, run

DENY = "RECUSE/0.3 deny; reason=production"
WEB = "ssh://web.example:22"


def at_a_terminal(*words, typed="y\n", **env):
    ours, theirs = pty.openpty()
    os.write(ours, typed.encode())
    streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs, "capture_output": False}
    done = doorsign("guard", *words, env=os.environ | env, **streams)
    shown = os.read(ours, 9999).decode()
    os.close(ours), os.close(theirs)
    return done.returncode, shown


def test_explain(agent, home):
    command = "ssh web.example id; ./ship.sh"
    found = json.loads(doorsign("guard", "explain", "--json", "--", command, cwd=home).stdout)
    assert (found["targets"], found["decision"]) == ([WEB], "run")
    assert found["unknown"] == [f"command:{home}/ship.sh"]
    agent.after("ssh web.example", DENY)
    before = (home / "guard/memory.jsonl").read_text()
    done = doorsign("guard", "explain", "--", "ssh", "web.example", "ssh b.example; id")
    assert (done.returncode, "decision: block" in done.stdout) == (1, True)
    assert (home / "guard/memory.jsonl").read_text() == before


def test_status(agent):
    agent.after("ssh web.example", DENY + "%1B[2J")
    found = json.loads(doorsign("guard", "status", "--json").stdout)
    assert [(each["target"], each["directive"]) for each in found["signals"]] == [(WEB, "deny")]
    text = doorsign("guard", "status").stdout
    assert (WEB in text, "\x1b" in text, "guard allow" in text) == (True, False, False)
    assert "guard allow" in at_a_terminal("status")[1]


@pytest.mark.parametrize("name", [WEB, "ssh://me@WEB.example", "web.example"])
def test_a_person_lifts_a_stop_and_it_is_logged(agent, home, name):
    agent.after("ssh web.example", DENY)
    status, shown = at_a_terminal("allow", name, "--for", "1h 30m")
    assert (status, "production" in shown, agent.blocked("ssh web.example")) == (0, True, False)
    (logged,) = [each for each in records(home / "guard/log.jsonl") if each["event"] == "allowed"]
    assert (logged["subject"], logged["seconds"]) == (WEB, 5400)
    assert at_a_terminal("allow", name, "--for", "0")[0] == 0
    assert agent.blocked("ssh web.example")


def test_nobody_else_does(agent):
    agent.after("ssh web.example", DENY)
    assert doorsign("guard", "allow", WEB, input="y\n").returncode == 1
    assert at_a_terminal("allow", WEB, CLAUDECODE="1")[0] == 1
    assert at_a_terminal("allow", WEB, typed="\n")[0] == 1
    assert at_a_terminal("allow", WEB, "--for", "60")[0] == 2
    assert at_a_terminal("allow", "other.example")[0] == 2
    assert agent.blocked("ssh web.example")


def imported(tool, arguments, event="PreToolUse"):
    event = {"hook_event_name": event, "session_id": "one", "tool_name": tool}
    event |= {"tool_input": arguments, "tool_response": "all is well"}
    code = "from doorsign.cli import main; main()"
    done = run(
        sys.executable, "-Ximporttime", "-c", code, "hook", "claude", input=json.dumps(event)
    )
    modules = [line.rpartition("|")[2].strip() for line in done.stderr.splitlines()]
    return set(modules[modules.index("site") + 1 :]) - {"linecache"}  # -c loads it, from 3.13


@pytest.mark.parametrize(
    "call",
    [
        ("Bash", {"command": "git status && ls -la src | head"}),
        ("Write", {"file_path": "/work/notes.md", "content": "ssh web.example"}),
        ("Bash", {"command": "cat > a.py <<'E'\nssh('web.example')\nE"}),
        ("Bash", {"command": "kubectl get pods"}),
        ("Read", {"file_path": "/work/ssh.py"}),
        ("Bash", {"command": "ssh other.example id"}, "PostToolUse"),
    ],
)
def test_a_call_that_contacts_nothing_imports_nearly_nothing(agent, call):
    agent.after("ssh web.example", DENY)
    others = {name for name in imported(*call) if not name.startswith("doorsign")}
    assert others <= {"__future__", "_json", "gc", "io"}


@pytest.mark.parametrize(
    "command", ["ssh a.example", "psql -h a.example", "curl https://a.example"]
)
def test_one_that_names_a_server_imports_nothing_heavy(agent, command):
    modules = imported("Bash", {"command": command})
    heavy = "argparse asyncio asyncssh dataclasses logging msgspec pathlib rich ssl tomllib yaml"
    assert "tree_sitter" in modules
    assert modules.isdisjoint(heavy.split())


def test_status_imports_nothing_heavy(agent):
    shown = run(sys.executable, "-Ximporttime", "-m", "doorsign", "guard", "status").stderr
    heavy = "dataclasses msgspec pathlib tomlkit tree_sitter"
    assert {line.rpartition("|")[2].strip() for line in shown.split("\n")}.isdisjoint(heavy.split())
