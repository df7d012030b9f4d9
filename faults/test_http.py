"""The middleware under its real servers: floods, a full disk, bad edits, and many workers."""

import base64
import os
import re
import signal
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import pytest

from doorsign.doors.visitors import MAX_SESSIONS
from tests.support import DOORSIGN, POLICY, eventually, memory_kb, records, run, stories, web
from tests.support.web import signal_of

both = pytest.mark.parametrize("app", ["asgi", "wsgi"])


def login(user):
    return {"Authorization": "Basic " + base64.b64encode(f"{user}:secret".encode()).decode()}


def flood(site, requests):
    """Each is a path and headers. Returns the signals."""
    signals = []
    with closing(HTTPConnection("127.0.0.1", site.port, timeout=60)) as connection:
        for path, headers in requests:
            connection.request("GET", path, headers=headers)
            response = connection.getresponse()
            assert (response.status, response.read()) == (200, b"ok")
            signals.append(response.getheader("Recuse-Signal"))
    return signals


def workers(site):
    pid = site.process.pid
    return list(map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split()))


def test_three_times_as_many_clients_as_a_worker_keeps(tmp_path):
    def crowd(start):
        for n in range(start, start + MAX_SESSIONS):
            yield f"/{n}", {**login(f"user-{n}"), "User-Agent": f"tool/{n}"}

    with web.application("asgi", tmp_path) as site:
        sizes = [(memory_kb(site.process.pid), 0)]
        for start in range(0, 3 * MAX_SESSIONS, MAX_SESSIONS):
            assert all(" deny" in line for line in flood(site, crowd(start)))
            sizes.append((memory_kb(site.process.pid), site.log.stat().st_size >> 10))
    print(f"kB of memory and of log, after each {MAX_SESSIONS} clients: {sizes}")
    print(f"{site.stderr.read_text().count(chr(10))} lines of stderr")
    assert site.stderr.read_text().count("\n") < 20
    assert sizes[3][0] - sizes[0][0] < 100_000
    assert sizes[3][1] < 1.05 * sizes[1][1]
    assert len(os.listdir(site.log.parent / "visitors")) == MAX_SESSIONS


LONG = "a" * 50_000
BULKY = {
    "paths": lambda n: (f"/{n}{LONG}", login(f"user-{n}")),
    "user agents": lambda n: ("/", {"User-Agent": f"{n}{LONG}"}),
    "names": lambda n: ("/", login(f"{n}@{LONG[:30_000]}")),
    "addresses": lambda n: ("/", {"X-Forwarded-For": f"{n}{LONG}"}),
}


@pytest.mark.parametrize("kind", BULKY)
def test_bulky_requests_are_not_kept(kind, tmp_path):
    with web.application("asgi", tmp_path, PROXIES="127.0.0.1") as site:
        before = memory_kb(site.process.pid)
        assert all(flood(site, map(BULKY[kind], range(2000))))
        grown = memory_kb(site.process.pid) - before
    print(f"2,000 long {kind}: {grown} kB more memory, {site.log.stat().st_size >> 10} kB of log")
    assert grown < 70_000
    assert site.log.stat().st_size < 2000 * 600


@both
def test_a_policy_that_turns_bad_and_vanishes(app, tmp_path):
    with web.application(app, tmp_path) as site:
        assert " deny" in signal_of(site.get())
        spoilers = [
            lambda: site.policy.write_text("[[rule"),
            lambda: site.policy.write_bytes(b""),
            lambda: site.policy.write_bytes(b"\xff" * (2 << 20)),
            site.policy.unlink,
            site.policy.mkdir,
        ]
        for count, spoil in enumerate(spoilers, 1):
            spoil()
            eventually(lambda n=count: site.stderr.read_text().count("keeping the last good") >= n)
            for pid in workers(site):  # gunicorn starts another
                os.kill(pid, signal.SIGKILL)
                eventually(lambda pid=pid: pid not in workers(site))
            assert " deny" in signal_of(site.get(user=f"user-{count}"))
        site.policy.rmdir()
        site.policy.write_text(POLICY.replace("deny", "warn"))
        eventually(lambda: " warn" in signal_of(site.get()))
    assert "Traceback" not in site.stderr.read_text()


def test_a_full_disk(tmp_path):
    (state := tmp_path / "state").mkdir()
    with web.application("wsgi", tmp_path, prefix=web.on_small_disk(state)) as site:
        assert site.get(user="alice").status_code == 200
        inside = web.small_disk(site.process.pid, state)
        eventually(lambda: list(inside.glob("sessions/[!.]*")))
        with pytest.raises(OSError, match="No space"):
            (inside / "filler").write_bytes(bytes(1 << 20))
        (old,) = workers(site)
        os.kill(old, signal.SIGKILL)  # the next starts on the full disk
        eventually(lambda: old not in workers(site))
        assert all(flood(site, (("/", login(f"user-{n}")) for n in range(200))))
        control = ("nsenter", "--mount", "--target", site.process.pid, *DOORSIGN)
        run(*control, "halt", "--user", "alice", "--state-dir", state, check=False)
        eventually(lambda: " halt" in signal_of(site.get(user="alice")))
        (inside / "filler").unlink()
        log = inside / "audit.jsonl"
        eventually(lambda: sum(record.get("count", 1) for record in records(log)) > 200)
        found = records(log)
    lost = sum(record.get("count", 0) for record in found)
    print(f"{len(found)} records written, and {lost} counted as lost\n{site.stderr.read_text()}")
    assert "Traceback" not in site.stderr.read_text()


def test_sixteen_workers_share_a_state_folder(tmp_path):
    flags = ("--workers", 16, "--threads", 1, "--preload", "--max-requests", 150)
    users = [f"user-{n}" for n in range(200)]
    with web.application("wsgi", tmp_path, POLICY, *flags) as site, ThreadPoolExecutor(16) as pool:

        def ask(user):
            return re.search(r"id=(\w+)", flood(site, [("/", login(user))])[0])[1]

        asked = [user for user in users for _ in range(16)]  # so that workers meet it at once
        ids = set(zip(asked, pool.map(ask, asked), strict=True))
        site.control("halt", "--yes")
        assert all(" halt" in line for line in flood(site, [("/", login("user-1"))] * 50))
    told = stories(site.log, 0)
    print(f"3,200 requests of 200 clients: {Counter(map(tuple, told.values())).most_common()}")
    assert len(ids) == len(told) == len(users)
    assert all({"signalled", "went_on"} == set(story) for story in told.values())
    assert "Traceback" not in site.stderr.read_text()
