"""The limits in docs/report.md."""

import gzip
import json

import pytest

from doorsign.audit.saved import MAX_LINE
from faults import capped
from tests.audit.logs import line, visit
from tests.support import DOORSIGN

READERS = pytest.mark.parametrize("reader", ["list", "report"])


def audit(*words, seconds=10):
    return capped(*DOORSIGN, "audit", *words, "--json", megabytes=1024, seconds=seconds)


@READERS
def test_a_line_just_under_the_limit(tmp_path, reader):
    (log := tmp_path / "log").write_bytes(line("signalled", user="x" * (MAX_LINE - 1000)))
    assert "x" * (MAX_LINE - 1000) in audit(reader, log).stdout


@READERS
def test_a_gzip_that_unpacks_to_one_line_of_2_gb(tmp_path, reader):
    (log := tmp_path / "log.gz").write_bytes(gzip.compress(b"x" * (1 << 24)) * 128)
    done = audit(reader, log)
    print(done.stderr)
    assert done.returncode == 2
    assert "over the limit of 16 MB" in done.stderr


@READERS
def test_deep_nesting_costs_its_line(tmp_path, reader):
    deep = line("closed", "deep", x="HERE").replace(b'"HERE"', b"[" * 5_000_000)
    (log := tmp_path / "log").write_bytes(deep + visit(1))
    done = audit(reader, log)
    assert (done.returncode, "audit record" in done.stderr) == (0, True)
    assert "went_on" in done.stdout


def test_300_000_names_and_5_000_logs(tmp_path):
    for host in range(5000):
        names = (f"{host}-{number}" for number in range(60))
        log = b"".join(line("signalled", name, user=name) for name in names)
        (tmp_path / f"audit.jsonl.{host}.gz").write_bytes(gzip.compress(log, 1))
    report = json.loads(audit("report", tmp_path, seconds=40).stdout)
    assert (report["files"], len(report["by_user"])) == (5000, 300_000)


def test_more_logs_than_tail_can_keep_open(tmp_path):
    for number in range(200):
        (tmp_path / f"log{number}").touch()
    limited = "sh", "-c", 'ulimit -n 64 && exec "$@"', "sh"
    done = capped(*limited, *DOORSIGN, "audit", "tail", tmp_path / "log*")
    assert (done.returncode, "Too many open files" in done.stderr) == (2, True)
