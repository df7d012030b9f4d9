import json
import shutil
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from doorsign.guard.notes import STRICTNESS
from doorsign.signal import DIRECTIVES
from tests.support import DOORSIGN, eventually

DENY = "RECUSE/0.3 deny"
WRITER = """
import itertools, doorsign
guard = doorsign.Guard("one", tell=None)
for n in itertools.count():
    guard.after("Bash", {"command": f"ssh w{n}.example"}, "RECUSE/0.3 deny")
    print(n, flush=True)
"""


@pytest.fixture
def file(home):
    return home / "guard/memory.jsonl"


def test_parallel_hooks_forget_nothing(agent):
    hooks = [
        subprocess.Popen([*DOORSIGN, "hook", "claude"], stdin=-1, stdout=-3) for _ in range(20)
    ]
    for n, hook in enumerate(hooks):
        event = {"hook_event_name": "PostToolUse", "session_id": "one", "tool_name": "Bash"}
        event |= {"tool_input": {"command": f"ssh h{n}.example"}, "tool_response": DENY}
        hook.stdin.write(json.dumps(event).encode())
        hook.stdin.close()
    assert [hook.wait() for hook in hooks] == [0] * 20
    assert all(agent.blocked(f"ssh h{n}.example") for n in range(20))


@pytest.mark.parametrize("written", [1, 7, 23])
def test_a_killed_writer_loses_nothing_and_blocks_nobody(agent, written):
    with subprocess.Popen([sys.executable, "-c", WRITER], stdout=subprocess.PIPE) as writer:
        eventually(lambda: int(writer.stdout.readline()) == written - 1)
        writer.kill()
    verdicts = [agent.before(f"ssh w{n}.example") for n in range(written)]
    assert all(verdict.blocked and not verdict.for_person for verdict in verdicts)


@pytest.mark.parametrize(
    ("damage", "kept"),
    [
        (lambda text: text + "{oops", True),
        (lambda text: text[:-20], True),
        (lambda text: text.rsplit("\n", 2)[0] + "\n", True),
        (lambda text: text.split("\n", 1)[1], True),
        (lambda text: text.replace('"v": 1', '"v": 2'), True),
        (lambda text: text.replace('"deny"', '"dny"'), False),
        (lambda text: text.replace('"detail": {"params": {}', '"detail": {"params": 7'), False),
        (
            lambda text: (
                text + '{"kind": "watch", "subject": "x", "run": "one", "at": 1, "until": 9e9}\n'
            ),
            True,
        ),
        (lambda text: "", False),
        (lambda text: "\0" * 99, False),
    ],
)
def test_damage_is_reported_and_set_aside(agent, start, file, damage, kept):
    agent.after("ssh web.example", DENY)
    file.write_text(damaged := damage(file.read_text()))
    assert "lost stops" in agent.before("ls").for_person
    assert not agent.before("ls").for_person
    assert agent.blocked("ssh web.example") == kept
    assert "damaged" in start("two").before("ls").for_person
    copy = file.with_suffix(".jsonl.damaged")
    assert copy.read_text() == damaged
    copy.unlink()
    assert not start("three").before("ls").for_person


def test_without_a_place_to_remember_it_still_answers_and_says_so(agent, file):
    shutil.rmtree(file.parent)
    file.parent.write_text("")
    verdict = agent.after("ssh web.example", "RECUSE/0.3 halt")
    assert (verdict.ends_run, "can't remember" in verdict.for_person) == (True, True)
    assert not agent.before("ls").for_person


def test_files_are_private_and_hold_no_secret(agent, file):
    for command in ("psql postgres://u:hunter2@db.example", "login -p hunter2", "login hunter2"):
        agent.after(command, f"NOTICE:  {DENY}")
        assert agent.blocked(command)
    for path in (file.parent, *file.parent.rglob("*")):
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0
        assert path.is_dir() or "hunter2" not in path.read_text()


def test_it_ranks_directives_as_the_grammar_does():
    assert STRICTNESS == DIRECTIVES


def test_version_1_opens(agent, file):
    shutil.copy(Path(__file__).with_name("memory-v1.jsonl"), file)
    assert len(agent.guard().memory.read()) == 9
    assert not agent.guard().memory.damaged
    assert (agent.blocked("ssh web.example"), agent.blocked("psql -h db.example")) == (True, False)
