"""docs/audit.md and docs/report.md, as they are printed."""

import re
import signal
import subprocess
from datetime import UTC, datetime
from typing import get_args

import pytest

from doorsign import audit
from doorsign.audit.report import COUNTS, Halt
from doorsign.cli.dispatch import dispatch
from doorsign.doors.ssh.installation import Installation
from tests.audit.logs import START, line, visit
from tests.support import DOORSIGN
from tests.support.manual import ROOT, example, follow


def first_column(page, heading):
    section = (ROOT / page).read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
    cells = re.findall(r"^\| (.*?) \|", section.split("|---|", 1)[1], re.MULTILINE)
    return set(re.findall(r"`(\w+)`", " ".join(cells)))


@pytest.mark.parametrize(
    ("page", "heading", "names"),
    [
        ("docs/audit.md", "Events", get_args(audit.Event)),
        ("docs/audit.md", "Fields", audit.Record.__struct_fields__),
        ("docs/report.md", "Counts", COUNTS),
        ("docs/report.md", "Halts", Halt.__struct_fields__),
    ],
)
def test_the_reference_has_every_name_and_no_other(page, heading, names):
    assert first_column(page, heading) == set(names)


def test_the_listing(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(audit, "default_state_dir", lambda: tmp_path)
    monkeypatch.setattr(Installation, "find", lambda: None)
    who = {"id": "2b518804922f286f", "protocol": "ssh", "user": "deploy", "client": "192.0.2.7"}
    events = {"signalled": 842, "went_on": 842, "closed": 843}
    log = b"".join(line(event, at=at, **who) for event, at in events.items())
    (tmp_path / "audit.jsonl").write_bytes(log)
    command, shown = example("docs/audit.md", "$ doorsign audit list").split("\n", 1)
    assert (dispatch(command.split()[2:]), capsys.readouterr().out) == (0, shown)


def test_the_reports(tmp_path):
    now = (datetime.now(UTC) - START).total_seconds()
    (state := tmp_path / "db1").mkdir()
    (state / "audit.jsonl.1").write_bytes(visit(1, now - 8 * 86400))
    (state / "audit.jsonl").write_bytes(visit(2, now))
    swaps = {"/srv/logs": tmp_path, "# this host's doors": state}  # and not this machine's own
    *reports, tail = example("docs/report.md", "week.html", swaps).splitlines()
    said = follow("\n".join(reports), cwd=tmp_path).stdout.splitlines()
    assert said[0] == "2 of 2 sessions ignored the sign."
    assert said[-1] == "1 of 1 session ignored the sign. Wrote week.html"
    with subprocess.Popen([*DOORSIGN, *tail.split()[1:], state], stdout=subprocess.PIPE) as process:
        rows = [process.stdout.readline() for _ in range(4)]
        process.send_signal(signal.SIGINT)
    assert b"closed" in rows[-1]
