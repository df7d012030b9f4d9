"""Metrics, the health check, and copies of the records."""

import json
import os
import subprocess

import httpx
from prometheus_client.parser import text_string_to_metric_families

from doorsign import audit
from doorsign.audit import copies
from tests.support import eventually, free_port, records, stories


def scrape(port):
    text = httpx.get(f"http://127.0.0.1:{port}/metrics", trust_env=False).text
    samples = [s for family in text_string_to_metric_families(text) for s in family.samples]
    return lambda name, **labels: sum(
        s.value
        for s in samples
        if s.name == f"doorsign_{name}" and s.labels.items() >= labels.items()
    )


def test_any_worker_answers_for_all(start):
    proxy = start("--workers", "2", "--metrics", f"127.0.0.1:{(port := free_port())}")
    proxy.client("pgbench", "-n", "-c12", "-t1", "-f-", input="select 1")
    eventually(lambda: scrape(port)("records_total", event="went_on", directive="deny") == 12)
    with proxy.connect():
        proxy.control("halt")
        proxy.policy.write_text("broken")
        state = ("sessions", "halts", "policy_ok", "records_lost_total")
        eventually(lambda: list(map(scrape(port), state)) == [1, 1, 0, 0])
    with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as client:
        assert [client.get(path).status_code for path in ("/healthz", "/")] == [200, 404]


def test_records_are_copied_to_stdout(start):
    proxy = start("--audit-to", "stdout", stdout=subprocess.PIPE)
    proxy.psql("select 1")
    stories(proxy.log, 1)
    assert [json.loads(proxy.process.stdout.readline()) for _ in range(3)] == records(proxy.log)


def test_a_stuck_collector_holds_nothing_up(tmp_path, monkeypatch):
    monkeypatch.setattr(copies, "MAX_WAITING", 5)
    ours, theirs = os.pipe()
    write = os.write
    monkeypatch.setattr(os, "write", lambda fd, data: write(theirs if fd == 1 else fd, data))
    log = audit.AuditLog(tmp_path, ["stdout"])
    for _ in range(100):
        log.write(audit.Record.now("closed", user="u" * 3000))
    os.close(ours)
    log.close()
    os.close(theirs)
    assert (len(records(log.path)), log.counts.lost > 50) == (100, True)
