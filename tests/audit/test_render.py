"""`doorsign audit report`: its options, and the table, JSON and CSV."""

import csv
import json
import stat
from datetime import UTC, datetime

import pytest

from tests.audit.logs import HALT, HOSTILE, START, hostile, line, visit
from tests.support import doorsign


@pytest.fixture
def report(tmp_path):
    def run(content, *words):
        (tmp_path / "audit.jsonl").write_bytes(content)
        return doorsign("audit", "report", ".", *words, cwd=tmp_path)

    return run


MANY = b"".join(visit(n, n * 86400, user=f"u{n}", **HALT | {"halt": f"h{n}"}) for n in range(25))


def test_the_table_is_cut_and_says_by_how_much(report):
    lines = report(MANY + visit("again", user="u9")).stdout.splitlines()
    assert lines[0] == "26 of 26 sessions ignored the sign."
    rows = [" ".join(text.split()) for text in lines]
    heading = rows.index("SESSIONS SIGNALLED WITHDREW WENT ON IGNORED REFUSED GRANTED OPEN USER")
    assert rows[heading + 1] == "2 2 0 2 2 0 0 0 u9"
    assert rows[heading + 11] == "15 15 0 15 15 0 0 0 (15 more users)"
    assert "16 16 0 16 16 0 0 0 (15 earlier days)" in rows
    assert "1 1 1 0 0 0 2.00 2.00 h24 at 2027-01-26T09:00:00Z by -" in rows
    assert rows[-1] == "(15 earlier halts)"


def test_json_and_csv_are_whole(report):
    found = json.loads(report(MANY, "--json").stdout)
    assert (found["signalled"], found["went_on"]) == (25, 25)
    assert [len(found[key]) for key in ("by_user", "by_day", "halts")] == [25, 25, 25]
    rows = list(csv.DictReader(report(MANY, "--csv").stdout.splitlines()))
    assert (rows[0]["group"], rows[0]["ignored"]) == ("all", "25")
    assert sum(row["group"] == "user" for row in rows) == 25
    assert [row["worst_seconds"] for row in rows if row["group"] == "halt"] == ["2.0"] * 25


def test_names_stay_text(report):
    table, text, sheet = (report(hostile(), *words).stdout for words in ([], ["--json"], ["--csv"]))
    assert (table + text + sheet).replace("\n", "").isprintable()
    assert max(map(len, table.splitlines())) < 200
    assert {row["name"] for row in json.loads(text)["by_user"]} == set(HOSTILE)
    cells = {cell for row in csv.reader(sheet.splitlines()) for cell in row}
    assert {"'=HYPERLINK(A1)", "' @SUM(1);'-2+3", "W" * 5000} <= cells
    assert not any(cell.strip().startswith(tuple("=+-@")) for cell in cells)


def test_gaps_are_told_beside_any_output(report):
    done = report(visit(1) + line("lost", None, count=2) + b'{"v":', "--json")
    assert (done.returncode, json.loads(done.stdout)["skipped"]) == (0, {"audit.jsonl": 1})
    assert "could not write 2 records" in done.stderr
    assert "Skipped 1 line with no audit record: audit.jsonl (1)" in done.stderr


def test_an_empty_log(report):
    assert report(b"").stdout.startswith("No sessions were recorded.\n")


def test_a_period_takes_whole_sessions(report):
    done = report(MANY, "--json", "--since=2027-01-03T10:00:02+01:00", "--until=2027-01-05")
    found = json.loads(done.stdout)
    assert ([row["name"] for row in found["by_user"]], found["ignored"]) == (["u1", "u2"], 2)


def test_an_age(report):
    now = (datetime.now(UTC) - START).total_seconds()
    log = visit(1, now - 3 * 3600) + visit(2, now - 3600)
    assert json.loads(report(log, "--json", "--since", "2h").stdout)["sessions"] == 1


def test_the_page_is_private_even_over_an_older_one(report, tmp_path):
    (page := tmp_path / "report.html").touch(0o644)
    assert report(MANY, "--html", page).returncode == 0
    assert stat.S_IMODE(page.stat().st_mode) == 0o600


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("missing", "missing: No such file"),
        ("missing*", "no file matches missing*"),
        ("--since 01/02/2027", "'01/02/2027' is not a time"),
        ("--until 99999999999d", "is not a time"),
        ("--since 1h --until 2h", "--since must be earlier"),
        ("--csv --json", "not allowed with"),
        ("--html audit.jsonl", "would replace audit.jsonl"),
        ("--html .", "would replace ."),
        ("--html missing/report.html", "there is no folder missing"),
    ],
)
def test_misuse(report, words, cause):
    done = report(MANY, *words.split())
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr
