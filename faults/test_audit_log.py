"""Several writers of one audit log, under rotation, torn lines and a full disk."""

import logging
import multiprocessing
import os
import sys
import time
from collections import Counter
from pathlib import Path

from doorsign import audit
from doorsign.audit.report import summarize
from doorsign.audit.sources import find
from doorsign.audit.tail import Tail
from tests.support import require, run

WRITERS, EACH = 6, 10_000


def write(folder, name, finish):
    logging.disable()
    log = audit.AuditLog(folder)
    for number in range(EACH):
        log.write(audit.Record.now("signalled", id=f"{name}-{number}", user="x" * (number % 300)))
    finish.wait()
    log.close()


def while_writing(folder, meddle):
    """Every record in the folder, once `meddle` has been called over and over."""
    fork = multiprocessing.get_context("fork")
    finish = fork.Barrier(WRITERS + 1)
    writers = [fork.Process(target=write, args=(folder, n, finish)) for n in range(WRITERS)]
    audit.AuditLog(folder).prepare()
    for writer in writers:
        writer.start()
    turns = 0
    while finish.n_waiting < WRITERS:
        meddle(turns := turns + 1)
        time.sleep(0.005)
    meddle(0)
    finish.wait()
    for writer in writers:
        writer.join()
    print(f"{WRITERS * EACH:,} records, meddled with {turns} times")
    return [record for log in find([folder]) for record in audit.read(log)]


def test_rotation_loses_and_repeats_nothing(tmp_path):
    def rotate(turn):
        followed.extend(tail.news())
        if turn % 5 == 1 and log.exists():
            log.rename(f"{log}.{turn}")

    log, tail, followed = tmp_path / "audit.jsonl", Tail([tmp_path / "audit.jsonl*"]), []
    records = while_writing(tmp_path, rotate)
    tail.close()
    assert len(records) == len({record.id for record in records}) == WRITERS * EACH
    assert Counter(followed) == Counter(records)
    report = summarize(find([tmp_path]))
    assert (report.total.sessions, report.skipped) == (WRITERS * EACH, {})


def test_torn_lines_cost_no_record(tmp_path):
    def tear(_):
        with open(tmp_path / "audit.jsonl", "ab") as file:
            file.write(b'{"v":1,"ti')

    logging.disable()
    try:
        records = while_writing(tmp_path, tear)
    finally:
        logging.disable(logging.NOTSET)
    assert len(records) == len({record.id for record in records}) == WRITERS * EACH


def test_on_a_disk_that_fills_and_empties_each_record_is_written_or_counted(tmp_path):
    require(os.geteuid() == 0, "root")
    script = 'mount -t tmpfs -o size=20m,mode=700 none "$1" && exec "$0" -m "$2" "$1"'
    words = sys.executable, tmp_path, "faults.test_audit_log"
    print(run("unshare", "--mount", "sh", "-c", script, *words).stdout)


def on_a_small_disk(folder):
    def squeeze(turn):
        ballast = folder / "ballast"
        if turn % 2:
            run("dd", "if=/dev/zero", f"of={ballast}", "bs=1M", "count=20", check=False)
        else:
            ballast.unlink(missing_ok=True)
        if not turn:
            (folder / "spare").unlink()

    (folder / "spare").write_bytes(bytes(1 << 16))  # room for the last counts
    records = while_writing(folder, squeeze)
    written = sum(bool(record.id) for record in records)
    lost = sum(record.count or 0 for record in records)
    torn = (folder / "audit.jsonl").read_bytes().count(b"\n") - len(records)
    print(f"{written:,} written, {lost:,} counted as lost, {torn} torn lines")
    assert lost
    assert written + lost == WRITERS * EACH


if __name__ == "__main__":
    on_a_small_disk(Path(sys.argv[1]))
