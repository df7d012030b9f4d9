"""Real hook processes, in a crowd, killed, and with damaged memory or a full disk."""

import itertools
import json
import random
import re
import shutil
import signal
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from doorsign.guard.memory import LOCK_SECONDS, Memory
from faults import small_disk
from tests.support import DOORSIGN, records, require, run
from tests.support.hooks import DENY, HOOK, event, hook

# Without these, root is refused by a file's mode as anyone is.
AS_A_USER = ("setpriv", "--bounding-set=-dac_override,-dac_read_search")


@pytest.fixture
def folder(home):
    """The guard's, with two stops in it."""
    hook("ssh first.example; ssh second.example", DENY)
    return home / "guard"


def status(under=()):
    done = run(*under, *DOORSIGN, "guard", "status", "--json", check=False)
    found = json.loads(done.stdout)
    assert done.returncode == bool(found["problems"])
    return {each["target"][6:-11] for each in found["signals"]}, "".join(found["problems"])


@pytest.mark.parametrize("count", [50, 500])
def test_a_crowd_of_hooks_forgets_nothing(home, count):
    names = [f"h{n}" for n in range(count)]
    started = time.monotonic()
    for wave in range(0, count, 50):
        hooks = [subprocess.Popen(HOOK, stdin=-1, stdout=-1, text=True) for _ in range(50)]
        for name, process in zip(names[wave:], hooks, strict=False):
            process.stdin.write(event(f"ssh {name}.example id", DENY))
        for process in hooks:  # none starts its work before this
            process.stdin.close()
        for process in hooks:
            with process:
                assert "can't remember" not in process.stdout.read()
    print(f"{count} hooks, 50 at a time, took {time.monotonic() - started:.1f} s")
    assert status() == (set(names), "")
    assert len(records(home / "guard/log.jsonl")) == count
    with ThreadPoolExecutor(50) as pool:
        assert all(pool.map(lambda name: hook(f"ssh {name}.example")[0], names[:: count // 50]))


@pytest.mark.parametrize("is_damaged", [False, True])
def test_a_hook_killed_at_each_file_operation(folder, tmp_path, is_damaged):
    require(shutil.which("strace"), "strace")
    memory, trace = folder / "memory.jsonl", tmp_path / "trace"
    memory.write_text(before := memory.read_text() + "{oops\n" * is_damaged)
    saved = shutil.copytree(folder, tmp_path / "saved")
    watched = [f"-P{path}" for path in (*folder.iterdir(), f"{memory}.damaged")]

    def traced(*options):
        shutil.rmtree(folder)
        shutil.copytree(saved, folder)
        command = ("strace", "-qq", "-o", trace, *watched, *options, *HOOK)
        done = run(*command, input=event("ssh third.example", DENY), check=False)
        return done.returncode, re.findall(r"(?m)^(\w+)\(", trace.read_text())

    def kills():
        """At the first of each kind of operation, then the second, until the hook outlives it."""
        _, operations = traced()
        assert {"flock", "write", "fsync"} <= {*operations}
        only_read = {"newfstatat", "fstat", "ioctl", "lseek", "read", "close"}
        for name in sorted({*operations} - only_read if is_damaged else {*operations}):
            for nth in itertools.count(1):
                code, done = traced(f"--inject={name}:signal=KILL:when={nth}")
                if code == 0:
                    assert 0 < done.count(name) < nth
                    break
                assert (code, done[-1], done.count(name)) == (-signal.SIGKILL, name, nth)
                yield

    outcomes = Counter()
    for _ in kills():
        left = Memory(str(folder))
        stops = {note.subject[6:-11] for note in left.read() if note.kind == "signal"}
        assert (stops - {"third"}, left.damaged) == ({"first", "second"}, is_damaged)
        outcomes["with the new stop" if "third" in stops else "without it"] += 1
        assert "can't remember" not in hook("ssh fourth.example", DENY)[1]
        assert {note.subject[6:-11] for note in left.read()} >= stops | {"fourth"}
        assert not is_damaged or Path(left.set_aside).read_text() == before
    print(f"killed at each of {outcomes.total()} operations: {dict(outcomes)}")
    assert len(outcomes) == 2


def edited(key, value):
    def edit(content):
        lines = [json.loads(line) for line in content.splitlines()]
        lines[2][key] = value
        return "\n".join(map(json.dumps, lines)).encode()

    return edit


DAMAGE = {  # and the stops that outlive it
    "cut in a line": (lambda c: c[: c.index(b"second")], {"first"}),
    "cut at a line's end": (lambda c: b"".join(c.splitlines(True)[:2]), {"first"}),
    "cut to nothing": (lambda c: b"", set()),
    "all zeros": (lambda c: bytes(len(c)), set()),
    "a tail of zeros": (lambda c: c[:-100] + bytes(100), {"first", "second"}),
    "garbage": (lambda c: random.Random(0).randbytes(4096), set()),
    "deep nesting": (lambda c: c + b"[" * 100_000, {"first", "second"}),
    "a line that is a list": (lambda c: c + b'["kind"]', {"first", "second"}),
    "a subject that is a list": (edited("subject", ["ssh://second.example:22"]), {"first"}),
    "a run that is null": (edited("run", None), {"first"}),
    "a time that is a word": (edited("until", "soon"), {"first"}),
    "a time that is NaN": (edited("until", float("nan")), {"first"}),
    "a time of 400 digits": (edited("until", 10**400), {"first"}),
    "a detail that is a number": (edited("detail", 7), {"first"}),
    "a newer version": (lambda c: c.replace(b'"v": 1', b'"v": 2'), {"first", "second"}),
}


@pytest.mark.parametrize("name", DAMAGE)
def test_damage_is_reported_and_kept(folder, name):
    damage, left = DAMAGE[name]
    memory, copy = folder / "memory.jsonl", folder / "memory.jsonl.damaged"
    memory.write_bytes(damaged := damage(memory.read_bytes()))
    stops, problem = status()
    assert (stops, str(copy) in problem, memory.read_bytes()) == (left, True, damaged)
    assert ("newer" in problem) == ("newer" in name)
    for session in ("one", "two"):
        assert str(copy) in hook("ls", session=session)[1]
    assert hook("ssh first.example")[0] == bool(left)
    stops, problem = status()
    assert (stops, str(copy) in problem, copy.read_bytes()) == (left, True, damaged)
    copy.unlink()
    assert status() == (left, "")


@pytest.mark.parametrize("name", ["memory.jsonl", "."])
def test_unreadable_memory_is_reported_and_left_alone(folder, name):
    (path := folder / name).chmod(0)
    assert "unreadable (Permission denied)" in status(AS_A_USER)[1]
    for call in (["ls"], ["ssh third.example", DENY], ["ls"]):
        assert "unreadable (Permission denied)" in hook(*call, under=AS_A_USER)[1]
    path.chmod(0o700)
    assert status(AS_A_USER) == ({"first", "second"}, "")


def test_a_hook_that_hangs_with_the_lock_lets_no_call_through(folder):
    with Memory(str(folder)).lock("memory"):
        started = time.monotonic()
        blocked, told = hook("ssh first.example", session="two")
    print(f"answered in {(spent := time.monotonic() - started):.1f} s")
    assert (blocked, "has been held" in told, spent < LOCK_SECONDS + 10) == (True, True, True)


@pytest.fixture
def disk(home, monkeypatch):
    """A small one for the guard, in a mount namespace of its own."""
    with small_disk(home, "512k") as (_, disk):
        monkeypatch.setenv("DOORSIGN_HOME", f"{disk}/guard")
        yield disk


def fill(disk):
    with open(disk / "filler", "ab", buffering=0) as file, pytest.raises(OSError, match="space"):
        list(map(file.write, [bytes(4096)] * 200))


def test_a_full_disk_forgets_nothing(disk):
    hook("ssh h0.example", DENY)
    fill(disk)
    for n in range(1, 21):
        assert "can't remember" not in hook(f"ssh h{n}.example", DENY)[1]
    assert hook("ssh h20.example", session="two")[0]
    assert status() == ({f"h{n}" for n in range(21)}, "")


@pytest.mark.parametrize("has_memory", [True, False])
def test_past_the_spare_room_the_person_is_told(disk, has_memory):
    if has_memory:
        hook("ssh first.example", DENY)
    fill(disk)
    told = hook("for n in {1..900}; do ssh h$n.example; done", DENY)[1]
    assert "can't remember this: [Errno 28] No space left" in told
    assert hook("ssh first.example", session="two")[0] == has_memory
    (disk / "filler").unlink()
    hook("ssh second.example", DENY)
    assert status() == ({"first", "second"} if has_memory else {"second"}, "")
