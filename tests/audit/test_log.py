import fcntl
import multiprocessing
import resource
import shutil
import stat
import sys
from pathlib import Path

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from doorsign import DoorsignError
from doorsign.audit import AuditLog, Record, read
from doorsign.audit.sources import find
from tests.support import run


@pytest.fixture
def log(tmp_path):
    return AuditLog(tmp_path / "state")


def write(log, *users):
    for user in users:
        log.write(Record.now("signalled", id="1", user=user))


def users(path):
    return [record.user for record in read(path)]


@given(st.text())
def test_any_name_stays_in_its_field(tmp_path_factory, name):
    log = AuditLog(tmp_path_factory.mktemp("log") / "state")
    write(log, name)
    assert log.path.read_bytes().count(b"\n") == 1
    assert users(log.path) == [name]


def test_a_copy_that_stdout_refuses_is_counted(log):
    script = f"""
import pathlib, sys
from doorsign.audit import AuditLog, Record
log = AuditLog(pathlib.Path({str(log.path.parent)!r}), ["stdout"])
log.write(Record.now("signalled", user="alice"))
log.close()
print(log.counts.lost, file=sys.stderr)
"""
    done = run("sh", "-c", '"$@" > /dev/full', "sh", sys.executable, "-c", script)
    assert (done.stderr, users(log.path)) == ("1\n", ["alice"])


def test_version_1_opens_whole():
    stored = Path(__file__).with_name("v1.jsonl")
    assert b"".join(msgspec.json.encode(r) + b"\n" for r in read(stored)) == stored.read_bytes()


def test_rotation(log):
    write(log, "a")
    old = log.path.rename(log.path.with_suffix(".jsonl.1"))
    log.path.touch()
    log.path.chmod(0o644)  # logrotate's `create`
    write(log, "b")
    assert (users(old), users(log.path)) == (["a"], ["b"])
    assert find([log.path.parent]) == [old, log.path]
    assert [stat.S_IMODE(p.stat().st_mode) for p in (log.path.parent, log.path)] == [0o700, 0o600]
    log.path.write_bytes(b"")  # and its `copytruncate`
    write(log, "c")
    assert users(log.path) == ["c"]
    shutil.rmtree(log.path.parent)
    write(log, "d")
    assert users(log.path) == ["d"]


def write_with_little_room(log, *users):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (log.path.stat().st_size + 20, limits[1]))
    try:
        write(log, *users)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_nothing_is_cut_from_under_another_writer(log):
    write(log, "a")
    size = log.path.stat().st_size
    with log.path.open() as other:
        fcntl.flock(other, fcntl.LOCK_SH)
        write_with_little_room(log, "b")
    assert log.path.stat().st_size == size + 20
    write(log, "c")
    assert [record.user or record.count for record in read(log.path)] == ["a", 1, "c"]


def test_a_write_that_half_fits_leaves_no_half_line_and_is_counted(log):
    write(log, "a")
    write_with_little_room(log, "b", "c", "d")
    write(log, "e")
    assert log.path.read_text().count("\n") == 3
    assert [record.user or record.count for record in read(log.path)] == ["a", 3, "e"]


def test_a_line_torn_by_a_crash_costs_only_itself(log, caplog):
    log.prepare()
    log.path.write_text('{"v":1,"ti')
    log.prepare()
    write(log, "a")
    assert users(log.path) == ["a"]
    assert ":1 is not an audit record" in caplog.text


def test_a_line_that_another_writer_tore_takes_no_record_with_it(log):
    write(log, "a")
    with log.path.open("a") as file:
        file.write('{"v":1,"ti')
    write(log, "b", "c")
    assert users(log.path) == ["a", "b", "c"]


def test_processes_do_not_interleave(log):
    fork = multiprocessing.get_context("fork")
    writers = [fork.Process(target=write, args=(log, *[c * 5000] * 200)) for c in "abcd"]
    for writer in writers:
        writer.start()
    for writer in writers:
        writer.join()
    assert sorted(users(log.path)) == [c * 5000 for c in "abcd" for _ in range(200)]


def test_a_place_that_others_could_tamper_with_is_refused(tmp_path):
    (tmp_path / "audit.jsonl").symlink_to(tmp_path / "elsewhere")
    with pytest.raises(DoorsignError, match="symbolic link"):
        AuditLog(tmp_path).prepare()
    tmp_path.chmod(0o777)
    with pytest.raises(DoorsignError, match="other users can write"):
        AuditLog(tmp_path).prepare()
