"""Logs as people save, join and compress them give the same records to each reader."""

import bz2
import gzip
import lzma
import time
from contextlib import closing
from pathlib import Path

import pytest

from doorsign import DoorsignError, audit
from doorsign.audit.report import summarize
from doorsign.audit.sources import find
from doorsign.audit.tail import Tail
from tests.audit.logs import line

SAMPLE = Path(__file__).with_name("v1.jsonl")
V1 = SAMPLE.read_bytes()
SAME = {
    "windows.txt": b"\xef\xbb\xbf" + V1.replace(b"\n", b"\r\n"),
    "no-zone": V1.replace(b'Z"', b'"'),
    "offset": V1.replace(b"T09:00", b"T14:30").replace(b'Z"', b'+05:30"'),
    "gzip-without-the-name": gzip.compress(V1),
    "LOG.GZ": gzip.compress(V1),
    "joined.gz": gzip.compress(V1[:99]) + gzip.compress(V1[99:]),
    "unpacked-by-a-browser.gz": V1,
}
UNREAD = {
    "powershell": (V1.decode().encode("utf-16"), "UTF-16"),
    "xz": (lzma.compress(V1), "not with gzip"),
    "bz2": (bz2.compress(V1), "not with gzip"),
}


@pytest.fixture(autouse=True)
def far_from_utc():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "EAST-12")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize("name", SAME)
def test_the_same_records(tmp_path, name):
    (log := tmp_path / name).write_bytes(SAME[name])
    assert b"".join(record.line() for record in audit.read(log)) == V1
    assert summarize([log]) == summarize([SAMPLE])


@pytest.mark.parametrize(("content", "cause"), UNREAD.values(), ids=UNREAD)
def test_one_unreadable_log_among_others_is_an_error(tmp_path, content, cause):
    (tmp_path / "audit.jsonl").write_bytes(V1)
    (old := tmp_path / "audit.jsonl.1").write_bytes(content)
    with pytest.raises(DoorsignError, match=cause):
        summarize(find([tmp_path]))
    with pytest.raises(DoorsignError, match=cause):
        next(audit.read(old))
    with pytest.raises(DoorsignError, match=cause), closing(Tail([old])) as tail:
        tail.start(1)


def test_a_time_that_utc_cannot_hold_costs_its_line(tmp_path, caplog):
    (log := tmp_path / "log").write_bytes(line("closed", time="0001-01-01T00:00:00+10:00") + V1)
    assert len([*audit.read(log)]) == 5
    assert "log:1 is not an audit record" in caplog.text


def test_a_wrong_checksum_is_damage(tmp_path, caplog):
    (log := tmp_path / "log.gz").write_bytes(gzip.compress(V1)[:-8] + bytes(8))
    assert len([*audit.read(log)]) == 5
    assert "log.gz is damaged" in caplog.text
