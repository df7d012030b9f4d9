"""Sessions made of requests, where time and numbers matter."""

import gc
import os
import subprocess
import sys
import weakref
from datetime import UTC, datetime

import msgspec
import pytest

from doorsign.doors import roster, visitors
from doorsign.doors.door import Door
from doorsign.doors.halts import Halt, Operator
from doorsign.policy import Visit
from tests.support import POLICY, eventually, records, stories


@pytest.fixture
def worker(tmp_path):
    (tmp_path / "policy.toml").write_text(POLICY)
    started = []

    def start():
        started.append(visitors.Visitors(Door(tmp_path / "policy.toml", tmp_path)))
        return started[-1]

    yield start
    for each in started:
        each.close()


def test_a_quiet_client_has_withdrawn_and_comes_back_as_a_new_session(worker, monkeypatch):
    monkeypatch.setattr(visitors, "_ROUND", 1)
    monkeypatch.setattr(visitors, "IDLE", 0.3)
    one = worker()
    first = one.meet(Visit("http", "alice")).id
    assert stories(one.door.log.path, 1) == {first: ["signalled", "closed"]}
    assert records(one.door.log.path)[-1]["seconds"] < 0.3
    assert "cause" not in records(one.door.log.path)[-1]
    assert one.meet(Visit("http", "alice")).id != first


def test_a_killed_workers_session_is_closed_by_the_next(worker, tmp_path):
    (link := tmp_path / "visitors/left").parent.mkdir()
    link.symlink_to("0123456789abcdef signalled:2:deny:")
    os.utime(link, (0, 0), follow_symlinks=False)
    worker().start()
    assert stories(tmp_path / "audit.jsonl", 1) == {"0123456789abcdef": ["closed"]}


def test_past_the_limit_clients_get_the_signal_and_are_counted(worker, monkeypatch, tmp_path):
    monkeypatch.setattr(visitors, "MAX_SESSIONS", 3)
    one = worker()
    assert all(one.meet(Visit("http", f"user-{n}")).sentinel for n in range(10))
    one.stop()
    assert sum(record.get("count", 0) for record in records(one.door.log.path)) == 7
    assert len(list((tmp_path / "visitors").iterdir())) == 3


def test_it_works_without_its_folder(worker, tmp_path):
    (tmp_path / "visitors").touch()
    one = worker()
    (only,) = {one.meet(Visit("http", "alice")).id for _ in range(3)}
    one.close()
    assert stories(one.door.log.path, 1) == {only: ["signalled", "went_on", "closed"]}


def halt(one, **selectors):
    given = Halt(1, "one", datetime.now(UTC), Operator("root", "host.test"), **selectors)
    one.door.halts.put("one.json", msgspec.json.encode(given).decode())
    eventually(lambda: "one" in one.door.roster.reached)


def listed(one):
    with one._lock:
        return one.door.presence().live


def test_a_signal_that_was_not_shown_is_not_recorded_as_given(worker):
    one = worker()
    one.meet(Visit("kubernetes", "never-told"), is_shown=False)
    (only,) = {one.meet(Visit("kubernetes", "alice"), shown).id for shown in (False, False, True)}
    assert [record["event"] for record in records(one.door.log.path)] == ["signalled"]
    assert len(listed(one)) == 2
    one.meet(Visit("kubernetes", "alice"), is_shown=False)
    one.close()
    assert stories(one.door.log.path, 1) == {only: ["signalled", "went_on", "closed"]}


def test_a_foretold_answer_knows_a_halt_by_id_and_leaves_no_trace(worker):
    one, other, visit = worker(), worker(), Visit("kubernetes", "alice")
    assert " deny" in one.foretell(visit).sentinel
    assert (listed(one), records(one.door.log.path)) == ([], [])
    halt(one, ids=(one.meet(visit).id,), terminate=True)
    assert " halt" in one.foretell(visit).refusal
    assert " halt" in other.foretell(visit).refusal
    assert not one.foretell(Visit("kubernetes", "carol")).refusal
    assert len(records(one.door.log.path)) == 1


def test_a_session_is_listed_since_its_first_request_and_has_not_gone_past_a_new_halt(worker):
    one, first = worker(), Visit("http", "alice")
    one.meet(first)
    one.meet(Visit("http", "alice"))
    assert [(each.since, each.went_on) for each in listed(one)] == [(first.time, True)]
    halt(one)
    assert [(each.directive, each.went_on) for each in listed(one)] == [("halt", False)]


@pytest.mark.parametrize(("word", "found"), [("webhook", 1), ("proxy", 1), ("other", 0)])
def test_a_door_that_hangs_is_still_present(worker, tmp_path, word, found):
    door = worker().door
    command = [sys.executable, "-c", "print(flush=True); input()", word]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        door.roster.publish(tmp_path, msgspec.structs.replace(door.presence(), pid=process.pid))
        os.utime(next(tmp_path.glob("sessions/*.json")), (0, 0))
        assert len(roster.presences(tmp_path)) == found
        process.kill()


def test_nothing_holds_on_to_one_that_is_closed(tmp_path):
    (tmp_path / "policy.toml").write_text(POLICY)
    one = visitors.Visitors(Door(tmp_path / "policy.toml", tmp_path))
    one.meet(Visit("http", "alice"))
    one.close()
    held, one = weakref.ref(one), None
    eventually(lambda: gc.collect() >= 0 and held() is None)
