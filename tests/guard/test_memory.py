import errno
import os
import shutil
import stat
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from doorsign.guard import memory, stored
from doorsign.guard.notes import STRICTNESS
from doorsign.signal import DIRECTIVES
from tests.support import eventually, records
from tests.support.hooks import hook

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
    with ThreadPoolExecutor(12) as pool:
        list(pool.map(lambda n: hook(f"ssh h{n}.example", DENY), range(12)))
    assert all(agent.blocked(f"ssh h{n}.example") for n in range(12))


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
        (lambda text: text.replace('"run": "one"', '"run": null', 1), False),
        (lambda text: text.replace('"at": ', '"at": NaN, "others": ', 1), False),
        (lambda text: text.replace('"until": ', f'"until": {10**400}, "at": ', 1), False),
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


def test_damage_that_comes_again_is_told_again(agent, file):
    agent.after("ssh web.example", DENY)
    for _ in range(2):
        file.write_text(file.read_text() + "{oops")
        assert "damaged" in agent.before("ls").for_person


def failing(number):
    def fail(*_):
        raise OSError(number, os.strerror(number))

    return fail


def test_a_failed_read_resets_nothing(agent, file, monkeypatch):
    (guard := agent.guard()).after("Bash", {"command": "ssh web.example"}, DENY)
    assert guard.before("Bash", {"command": "ssh web.example"}).blocked
    before = file.read_text()
    with monkeypatch.context() as patch:
        patch.setattr(stored.Stored, "content", failing(errno.EMFILE))
        verdict = guard.before("Bash", {"command": "ssh web.example"})
        assert (verdict.blocked, "Too many open files" in verdict.for_person) == (True, True)
        assert "unreadable" in agent.before("ls").for_person
    assert (file.read_text(), agent.before("ls").for_person) == (before, "")


def test_a_stop_that_cant_be_saved_holds_in_its_process_until_it_can(agent, monkeypatch):
    guard = agent.guard()
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", failing(errno.ENOSPC))
        assert "No space" in guard.after("Bash", {"command": "ssh web.example"}, DENY).for_person
        assert guard.before("Bash", {"command": "ssh web.example"}).blocked
    guard.after("Bash", {"command": "ssh b.example"}, DENY)
    assert agent.blocked("ssh web.example")


def test_a_lock_that_is_never_released_holds_up_no_answer(agent, start, monkeypatch):
    agent.after("ssh web.example", DENY)
    monkeypatch.setattr(memory, "LOCK_SECONDS", 0.05)
    with agent.guard().memory.lock("memory"):
        verdict = start("two").before("ssh web.example")
    assert (verdict.blocked, "has been held" in verdict.for_person) == (True, True)


def test_a_queue_that_moves_is_waited_for(agent, monkeypatch):
    monkeypatch.setattr(memory, "LOCK_SECONDS", 0.05)
    lock, turns = agent.guard().memory.lock("memory"), iter(range(1, 4))

    def sleep(_, real=time.sleep):
        real(0.06)
        os.utime(lock.name, (turn, turn)) if (turn := next(turns, 0)) else lock.close()
        monkeypatch.setattr(memory, "LOCK_SECONDS", 0.05 if turn else 10)

    monkeypatch.setattr(time, "sleep", sleep)
    assert "can't remember" not in agent.after("ssh web.example", DENY).for_person


@pytest.mark.parametrize("is_settled", [False, True])
def test_a_lasting_guard_sees_each_change(agent, file, monkeypatch, later, is_settled):
    monkeypatch.setattr(stored, "_SETTLED", -1 if is_settled else stored._SETTLED)
    guard, call = agent.guard(), ("Bash", {"command": "python -c 'connect(\"web.example\")'"})
    assert (guard.before(*call).blocked, guard.may_be_a_test()) == (False, False)
    agent.after("ssh web.example", DENY)
    file.with_name("settings.toml").write_text("security_test = true")
    assert (guard.before(*call).blocked, guard.may_be_a_test()) == (True, True)
    later(31 * 86400)
    assert not guard.before(*call).blocked


def test_a_busy_machine_reads_a_command_in_full(agent, monkeypatch):
    ticks = iter(range(0, 10**9, 2))
    monkeypatch.setattr(time, "monotonic", lambda: next(ticks))
    agent.after("ssh web.example id", DENY)
    assert agent.blocked("scp a web.example:")


def test_a_repeated_signal_is_written_once_a_minute(agent, file, later):
    def written():
        agent.after("ssh web.example", "RECUSE/0.3 warn")
        return file.read_text()

    assert (first := written()) == written()
    later(61)
    assert written() != first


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


def test_the_log_keeps_to_version_1(agent, file):
    agent.after("ssh web.example", DENY)
    agent.before("ssh web.example")
    logs = file.with_name("log.jsonl"), Path(__file__).with_name("log-v1.jsonl")
    ours, sample = ([record | {"time": ""} for record in records(log)] for log in logs)
    assert ours == sample
