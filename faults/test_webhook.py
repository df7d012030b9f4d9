"""The Kubernetes webhook: floods, silent callers, a full disk and bad edits."""

import json
import socket
import ssl
import time
from contextlib import ExitStack, closing, suppress
from http.client import HTTPSConnection

import pytest

from doorsign.doors import daemon
from doorsign.doors.kubernetes.webhook import MAX_BODY, MAX_COMPLAINTS, MAX_CONNECTIONS
from doorsign.doors.visitors import MAX_SESSIONS
from tests.support import POLICY, eventually, memory_kb, records, web
from tests.support.kubernetes import review, webhook


def connect(hook):
    context = ssl.create_default_context(cafile=hook.cert)
    connection = HTTPSConnection("127.0.0.1", hook.port, timeout=60, context=context)
    connection.connect()
    return closing(connection)


def signals(hook, reviews):
    with connect(hook) as connection:
        found = []
        for each in reviews:
            connection.request("POST", "/", json.dumps(each).encode())
            found.append(json.load(connection.getresponse())["response"]["warnings"][0])
        return found


def test_twice_as_many_users_as_it_keeps(tmp_path):
    with webhook(tmp_path) as hook:
        sizes = [(memory_kb(hook.process.pid), 0)]
        for start in (0, MAX_SESSIONS):
            assert all(signals(hook, (review(f"user-{start + n}") for n in range(MAX_SESSIONS))))
            sizes.append((memory_kb(hook.process.pid), hook.log.stat().st_size >> 10))
    print(f"kB of memory and of log, after each {MAX_SESSIONS} users: {sizes}")
    assert sizes[2][0] - sizes[0][0] < 70_000
    assert sizes[2][1] < 1.05 * sizes[1][1]


def test_long_lists_of_groups_are_not_kept(tmp_path):
    groups = [f"team-{n}" for n in range(10_000)]
    with webhook(tmp_path) as hook:
        before = memory_kb(hook.process.pid)
        assert all(signals(hook, (review(f"user-{n}", groups) for n in range(300))))
        grown = memory_kb(hook.process.pid) - before
    print(f"300 users in 10,000 groups each: {grown} kB more memory")
    assert grown < 20_000


@pytest.mark.parametrize("after", ["TCP", "TLS"])
def test_silent_callers_keep_nobody_out(after, tmp_path):
    daemon.raise_descriptor_limit()
    with webhook(tmp_path) as hook, ExitStack() as stack:
        for _ in range(2 * MAX_CONNECTIONS):
            place = ("127.0.0.1", hook.port)
            stack.enter_context(
                connect(hook) if after == "TLS" else socket.create_connection(place)
            )
        began = time.monotonic()
        assert " deny" in signals(hook, [review()])[0]
        waited, peak = time.monotonic() - began, memory_kb(hook.process.pid, "VmHWM")
    print(f"{2 * MAX_CONNECTIONS} silent after {after}: answered in {waited:.2f} s, peak {peak} kB")
    assert peak < 400_000
    assert hook.stderr.read_text().count("\n") < 5


def test_large_reviews_that_never_end(tmp_path):
    head = b"POST / HTTP/1.1\r\nHost: a.test\r\nContent-Length: %d\r\n\r\n" % MAX_BODY
    with webhook(tmp_path) as hook, ExitStack() as stack:
        for _ in range(40):
            with suppress(OSError):
                stack.enter_context(connect(hook)).send(head + bytes(MAX_BODY - 1))
        peak = memory_kb(hook.process.pid, "VmHWM")
        stack.close()
        assert " deny" in signals(hook, [review()])[0]
    print(f"40 unfinished bodies of 8 MiB: peak {peak} kB")
    assert peak < 250_000


def test_a_stream_of_different_faults_is_logged_briefly(tmp_path):
    with webhook(tmp_path) as hook:
        for n in range(200):
            with connect(hook) as connection:
                connection.request("POST", "/", b" " * n + b"x")
                assert connection.getresponse().status == 400
    assert hook.stderr.read_text().count("turned a caller away") == MAX_COMPLAINTS


def test_a_full_disk_and_a_policy_that_turns_bad_and_vanishes(tmp_path):
    (state := tmp_path / "state").mkdir()
    with webhook(tmp_path, prefix=web.on_small_disk(state)) as hook:
        inside = web.small_disk(hook.process.pid, state)
        with pytest.raises(OSError, match="No space"):
            (inside / "filler").write_bytes(bytes(1 << 20))
        for count, spoil in enumerate([lambda: hook.policy.write_text("[["), hook.policy.unlink]):
            spoil()
            eventually(lambda n=count: hook.stderr.read_text().count("keeping the last good") > n)
            reviews = (review(f"user-{count}-{n}") for n in range(100))
            assert all(" deny" in line for line in signals(hook, reviews))
        (inside / "filler").unlink()
        hook.policy.write_text(POLICY.replace("deny", "warn"))
        eventually(lambda: "lost" in (inside / "audit.jsonl").read_text())
        assert sum(record.get("count", 1) for record in records(inside / "audit.jsonl")) == 200
        eventually(lambda: " warn" in signals(hook, [review()])[0])
    print(hook.stderr.read_text())
