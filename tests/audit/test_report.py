"""What is counted, and from which files."""

import gzip
import os
import signal
import stat
import subprocess
import tempfile
import zlib
from collections import Counter, defaultdict
from datetime import timedelta
from pathlib import Path
from statistics import median

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import asdict

from doorsign import DoorsignError, audit
from doorsign.audit.report import COUNTS, Halt, Tally, summarize
from doorsign.audit.sources import find
from tests.audit.logs import HALT, START, line, visit
from tests.support import DOORSIGN

TWO = visit(1) + visit(2)


@pytest.fixture
def report_on(tmp_path):
    def run(content, name="audit.jsonl", **period):
        (tmp_path / name).write_bytes(content)
        return summarize(find([tmp_path / name]), **period)

    return run


def test_version_1():
    report = summarize([Path(__file__).with_name("v1.jsonl")])
    assert report.total == Tally(
        None,
        sessions=3,
        signalled=1,
        withdrew=0,
        went_on=1,
        ignored=0,
        refused=1,
        granted=0,
        open=1,
    )
    assert (report.lost, report.skipped) == (3, {})
    assert [row.name for row in report.by["client"]] == ["192.0.2.7", "2001:db8::7", None]


WARN = {"directive": "warn"}
STORIES = {
    "withdrew": ([line("closed")], "withdrew"),
    "terminated while idle": ([line("closed", cause="halt")], ""),
    "went on under deny": ([line("went_on"), line("closed")], "went_on ignored"),
    "went on under warn": ([line("went_on", **WARN)], "went_on open"),
    "turned away": ([line("refused"), line("closed")], "refused"),
    "granted after the banner": (
        [line("granted", **WARN), line("signalled", **WARN), line("went_on", **WARN)],
        "granted went_on open",
    ),
    "halted, and left": (
        [line("went_on", **WARN), line("signalled", **HALT), line("closed", **HALT)],
        "went_on",
    ),
    "a grant never lifts a halt": (
        [line("granted", **WARN), line("went_on", **WARN), line("went_on", **HALT)],
        "granted went_on ignored open",
    ),
}


@pytest.mark.parametrize(("lines", "counted"), STORIES.values(), ids=STORIES)
def test_one_session(report_on, lines, counted):
    total = report_on(line("signalled") + b"".join(lines)).total
    ones = ["sessions", "signalled", *counted.split()]
    assert total == Tally(None, *(int(count in ones) for count in COUNTS))


def test_halt_to_stop_times(report_on):
    log = [line("signalled", id, 100, by="ann", **HALT) for id in "abcde"]
    log += [line("signalled", "a"), line("went_on", "a", 1), line("closed", "a", 101.5, **HALT)]
    log += [line("went_on", "b", 102, **HALT), line("closed", "b", 130, **HALT)]
    log += [line("closed", "c", 100.25, cause="halt", **HALT)]
    log += [line(event, "d", 100, cause="halt", **HALT) for event in ("refused", "closed")]
    assert report_on(b"".join(log)).halts == [
        Halt("h1", "2027-01-02T09:01:40Z", "ann", 5, 1, 2, 1, 1, 1, 1.5, 30.0)
    ]


def plain_count(records, since, until):
    """The manual's definitions, a session at a time."""
    sessions, groups, halts = defaultdict(list), defaultdict(Counter), defaultdict(list)
    for record in records:
        sessions[record.id].append(record)
    for story in sessions.values():
        if not any(since <= record.time < until for record in story):
            continue
        seen = {record.event for record in story}
        past = {record.directive for record in story if record.event == "went_on"}
        facts = {event: event in seen for event in ("signalled", "went_on", "refused", "granted")}
        facts["sessions"] = True
        causes = {record.cause for record in story if record.event == "closed"}
        facts["withdrew"] = causes == {None} and not seen & {"went_on", "refused"}
        facts["ignored"] = "halt" in past or ("deny" in past and "granted" not in seen)
        facts["open"] = not seen & {"closed", "refused"}
        groups["day", str(min(record.time for record in story).date())].update(facts)
        for group in "user", "client", "application", "host":
            name = max(filter(None, (getattr(record, group) for record in story)), default=None)
            groups[group, name].update(facts)
        ends = [record for record in story if record.event == "closed"]
        fate = "terminated" if any(end.cause for end in ends) else "stopped" if ends else "open"
        fate = "refused" if "refused" in seen else fate
        for halt in {record.halt for record in story} - {None}:
            under = [record for record in story if record.halt == halt]
            ended = [end.time for end in ends if end.halt == halt]
            own = "outlasted" if fate in ("stopped", "terminated") and not ended else fate
            told = [record.time for record in under if record.event == "signalled"]
            timed = fate != "refused" and told and ended and min(ended) >= min(told)
            seconds = (min(ended) - min(told)).total_seconds() if timed else None
            halts[halt].append((own, any(r.event == "went_on" for r in under), seconds))
    return groups, halts


HOURS = st.integers(0, 60).map(lambda hours: hours * 3600)
NAMES = st.sampled_from([None, "", "a", "é'\"", "a name too long to be kept inline"])
LINES = st.builds(
    line,
    st.sampled_from(["signalled", "went_on", "refused", "granted", "closed"]),
    st.sampled_from("abcdefgh"),
    HOURS,
    directive=st.sampled_from([None, "deny", "warn", "throttle", "halt"]),
    halt=st.sampled_from([None, None, "h1", "h2"]),
    cause=st.sampled_from([None, "halt"]),
    host=st.sampled_from(["db1", "db2"]),
    user=NAMES,
    client=NAMES,
    application=NAMES,
)


@settings(max_examples=40)
@given(st.lists(LINES, min_size=12, max_size=40), st.integers(0, 40), HOURS, HOURS)
def test_the_sql_agrees_with_a_plain_count(tmp_path_factory, lines, cut, start, length):
    folder = tmp_path_factory.mktemp("state")
    (folder / "audit.jsonl").write_bytes(b"".join(lines[cut // 2 :]))
    (folder / "audit.jsonl.1.gz").write_bytes(gzip.compress(b"".join(lines[:cut])))
    logs = find([folder])
    period = START + timedelta(seconds=start / 2), START + timedelta(seconds=start + length)
    groups, halts = plain_count([r for log in logs for r in audit.read(log)], *period)
    report = summarize(logs, *period)
    assert {(group, row.name): row for group, rows in report.by.items() for row in rows} == {
        key: Tally(key[1], **counts) for key, counts in groups.items()
    }
    assert sorted(halt.halt for halt in report.halts) == sorted(halts)
    for halt in report.halts:
        fates, went_on, seconds = zip(*halts[halt.halt], strict=True)
        times = [number for number in seconds if number is not None]
        expected = {"reached": len(fates), "went_on": sum(went_on), **Counter(fates)}
        expected.pop("outlasted", None)
        expected["median_seconds"] = median(times) if times else None
        expected["worst_seconds"] = max(times, default=None)
        assert expected.items() <= asdict(halt).items()


def test_days_are_in_utc(report_on):
    report = report_on(line("signalled", time="2027-01-03T01:00:00+10:00"))
    assert [day.name for day in report.by["day"]] == ["2027-01-02"]


CLEAN = {
    "a BOM and CRLF": b"\xef\xbb\xbf" + TWO.replace(b"\n", b"\r\n"),
    "blank lines": b"\n" + TWO.replace(b"\n", b"\n \r\n"),
    "no last newline": TWO.strip(),
    "future fields": visit(1, extra={"nested": [1]}, USER="x", file_index=9) + visit(2),
    "every record twice": TWO + TWO,
}


@pytest.mark.parametrize("content", CLEAN.values(), ids=CLEAN)
@pytest.mark.parametrize("zipped", [False, True])
def test_harmless_differences(report_on, content, zipped):
    report = report_on(gzip.compress(content), "log.gz") if zipped else report_on(content)
    assert (report.total.sessions, report.total.ignored, report.skipped) == (2, 2, {})


def test_other_lines_are_counted_and_spare_their_neighbours(report_on, tmp_path):
    whole = line("signalled", "x", user="someone")
    bad = [whole[:size] + b"\n" for size in range(1, len(whole) - 1)]
    bad += [b"null\n", b"[]\n", b"{}\n", b"\0\xff\n", b"[" * 100_000 + b"\n"]
    bad += [line("signalled", v=2), line("danced"), line("closed", None), line("lost", None)]
    bad += [line("closed", time=time) for time in ("soon", "infinity", "99999-01-01", None)]
    report = report_on(b"".join(text + visit(n) for n, text in enumerate(bad)) + whole[:20])
    assert report.total.sessions == report.total.signalled == len(bad)
    assert report.skipped == {str(tmp_path / "audit.jsonl"): len(bad) + 1}


def test_lost_records_count_once_and_in_their_period(report_on):
    lost = line("lost", None, count=3) + line("lost", None, 60, count=4)
    assert report_on(lost + lost).lost == 7
    report = report_on(lost, until=START + timedelta(seconds=60))
    assert (report.lost, report.total.sessions) == (3, 0)


def test_a_torn_gzip_is_read_as_far_as_it_goes(report_on, tmp_path):
    torn = gzip.compress(b"".join(map(visit, range(3000))))[:20_000]
    readable = zlib.decompressobj(31).decompress(torn).split(b"\n")[:-1]
    report = report_on(torn, "log.gz")
    assert report.total.signalled == sum(b"signalled" in text for text in readable) > 100
    assert report.damaged == [str(tmp_path / "log.gz")]


@pytest.mark.parametrize("content", [b"", b"\x1f\x8b", gzip.compress(TWO, mtime=0)[:-8] + bytes(8)])
def test_a_bad_gzip_is_named_and_stops_nothing(tmp_path, content):
    (tmp_path / "audit.jsonl.1.gz").write_bytes(content)
    (tmp_path / "audit.jsonl").write_bytes(TWO)
    report = summarize(find([tmp_path]))
    assert (report.total.ignored, report.damaged) == (2, [str(tmp_path / "audit.jsonl.1.gz")])


def test_a_file_of_something_else_is_an_error(report_on):
    with pytest.raises(DoorsignError, match=r"audit\.jsonl holds no audit records"):
        report_on(b"[%s]" % TWO.strip().replace(b"\n", b","))


def test_a_rotation_under_way_is_not_taken_for_a_quiet_week(report_on, tmp_path, monkeypatch):
    def rotating(*arguments):
        (log := tmp_path / "audit.jsonl").rename(tmp_path / "audit.jsonl.1")
        log.touch()
        count(*arguments)

    count = audit.report._count
    monkeypatch.setattr(audit.report, "_count", rotating)
    with pytest.raises(DoorsignError, match="rotated"):
        report_on(TWO)


def test_an_enormous_line_is_an_error_that_names_its_file(report_on):
    with pytest.raises(DoorsignError, match=r"audit\.jsonl has a line that is over the limit"):
        report_on(b"x" * 40_000_000)


@pytest.mark.parametrize("name", ['it\'s "x"', "[a]*?", "a\\b", "id=7", "x.zst", "\udcff"])
def test_a_name_is_only_a_name(report_on, tmp_path, name):
    (tmp_path / "abc").write_bytes(visit(3))
    assert report_on(TWO, name).total.sessions == 2


def test_a_fleet_of_state_folders(tmp_path):
    for number in range(500):
        (folder := tmp_path / f"host{number}").mkdir()
        (folder / "audit.jsonl.1.gz").write_bytes(gzip.compress(line("signalled", str(number))))
        (folder / "audit.jsonl").write_bytes(line("closed", str(number)))
    for name in "halts", "audit.jsonl.d":
        (tmp_path / "host0" / name).mkdir()
        (tmp_path / "host0" / name / "control.json").write_text("{}")
    report = summarize(find([tmp_path / "host*", tmp_path / "**/audit.jsonl"]))
    assert (report.files, report.total.withdrew, report.skipped) == (1000, 500, {})


def test_nothing_is_left_behind(report_on, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    report_on(gzip.compress(TWO)[:-4], "log.gz")
    assert os.listdir(tmp_path) == ["log.gz"]


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_the_scratch_folder_is_private_and_goes_when_interrupted(tmp_path, ending):
    command = [*DOORSIGN, "audit", "report", "/dev/stdin"]
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, env=os.environ | {"TMPDIR": str(tmp_path)}, **pipes) as process:
        process.stdin.write(TWO * 1000)  # more than a pipe holds, so the query has begun
        process.stdin.flush()
        [scratch] = tmp_path.iterdir()
        assert stat.S_IMODE(scratch.stat().st_mode) == 0o700
        process.send_signal(ending)
        assert process.communicate()[1] == b""
    assert (process.returncode, os.listdir(tmp_path)) == (130, [])
