"""Releasing secrets while either side dies, the disk fills, or clients say nothing."""

import json
import os
import resource
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

import pytest

from doorsign.attest import exchange, listener, release, wire
from doorsign.attest.asking import ask
from doorsign.errors import DoorsignError
from faults import small_disk
from tests.attest.test_holder import ENCLAVE, SECRET, lab, set_up
from tests.support import DOORSIGN, eventually, memory_kb, records, run

EXPECT = ENCLAVE.expectations()
LARGE = os.urandom(1_000_000)


def dying(step):
    """The command, with a SIGKILL in place of a function such as `os:link`."""
    module, _, name = step.partition(":")
    kill = f"import os, {module} as m; m.{name} = lambda *_, **__: os.kill(os.getpid(), 9)"
    return [sys.executable, "-c", f"{kill}; import doorsign.cli as c; exit(c.main())"]


@contextmanager
def running(*command, **options):
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, **options) as process:
        try:
            process.address = process.stdout.readline().split()[-1].decode()
            yield process
        finally:
            process.kill()


def serving(inbox, program=DOORSIGN):
    words = "attest", "serve", "--simulated", "--listen", "127.0.0.1:0", "--out", inbox
    return running(*program, *words)


def settings(folder, address, more=""):
    file = set_up(folder, address, os.getuid())
    file.write_text(f"unsafe_same_user = true\nper_minute = 10000\n{more}\n{file.read_text()}")
    return file


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def fill(disk):
    assert os.statvfs(disk).f_blocks * os.statvfs(disk).f_frsize <= 2 << 20
    with pytest.raises(OSError, match="No space"):
        (disk / "filler").write_bytes(bytes(3 << 20))


@contextmanager
def idle(address, count, saying=b""):
    """Connections that send those bytes, and then nothing."""
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with ExitStack() as stack:
        for _ in range(count):
            line = stack.enter_context(wire.connect(wire.Address.parse(address), 30))
            with suppress(ConnectionError):
                line.socket.sendall(saying)
        yield


@pytest.mark.parametrize(
    ("step", "outcome", "is_kept"),
    [
        ("doorsign.attest.exchange:Session.__init__", "unreachable", False),
        ("doorsign.attest.exchange:Session.open", "unconfirmed", False),
        ("os:fsync", "unconfirmed", False),
        ("os:link", "unconfirmed", False),
        ("doorsign.attest.exchange:Session.receipt", "unconfirmed", True),
    ],
)
def test_the_recipient_is_killed(step, outcome, is_kept, tmp_path):
    with serving(tmp_path, dying(step)) as server:
        assert release(LARGE, server.address, EXPECT).outcome == outcome
        assert server.wait(10) == -9
    assert (tmp_path / "secret").exists() == is_kept
    with serving(tmp_path) as server:
        again = release(LARGE, server.address, EXPECT).outcome
    assert again == ("declined" if is_kept else "released")
    assert contents(tmp_path) == {"secret": LARGE}


def test_the_sender_is_killed_or_cut_off(tmp_path):
    set_up(tmp_path)
    with serving(inbox := tmp_path / "inbox") as server:
        words = "attest", "release", "private/design", "--to", server.address
        for step, kept in ("seal", {}), ("confirm", {"secret": SECRET}):
            program = dying(f"doorsign.attest.exchange:Challenge.{step}")
            done = run(*program, *words, "--expect", "expect.toml", cwd=tmp_path, check=False)
            assert (done.returncode, contents(inbox)) == (-9, kept)
        for share in 0.001, 0.5, 0.999999:
            with wire.connect(wire.Address.parse(server.address), 30) as line:
                line.send((challenge := exchange.Challenge(EXPECT)).hello)
                offer = exchange.decode(line.receive(), exchange.Offer)
                _, sealed = challenge.seal(offer, LARGE, "large")
                line.socket.sendall(len(sealed).to_bytes(4) + sealed[: int(share * len(sealed))])
        assert release(LARGE, server.address, EXPECT, name="large")
    assert contents(inbox) == {"secret": SECRET, "large": LARGE}


@pytest.mark.parametrize(
    ("step", "sent"),
    [
        ("os:fsync", 0),
        ("doorsign.attest.exchange:Challenge.seal", 0),
        ("doorsign.attest.exchange:Challenge.confirm", 1),
    ],
)
def test_the_holder_is_killed(step, sent, tmp_path):
    with lab() as (address, taken):
        hold = "attest", "hold", settings(tmp_path, address)
        with running(*dying(step), *hold), pytest.raises(DoorsignError, match="its log says"):
            ask("design", "lab", tmp_path / "socket")
        assert len(taken) == sent
        with running(*DOORSIGN, *hold):
            assert ask("design", "lab", tmp_path / "socket").outcome == "released"
    events = [each["event"] for each in records(tmp_path / "disclosures.jsonl")]
    assert events == ["asked", "asked", "released"]


def test_a_full_disk_at_the_recipient(tmp_path):
    with (
        small_disk(tmp_path / "inbox", "1500k") as (program, disk),
        serving(tmp_path / "inbox", program) as server,
    ):
        outcomes = [release(LARGE, server.address, EXPECT, name=n).outcome for n in "ab"]
        assert (outcomes, contents(disk)) == (["released", "declined"], {"a": LARGE})
        fill(disk)
        assert release(b"small", server.address, EXPECT).outcome == "declined"
        assert contents(disk).keys() == {"a", "filler"}
        for name in "a", "filler":
            (disk / name).unlink()
        assert release(LARGE, server.address, EXPECT, name="b")
        assert contents(disk) == {"b": LARGE}


@pytest.mark.parametrize("padding", range(0, 400, 100))
def test_a_full_disk_under_the_log_and_the_holders_own_errors(padding, tmp_path):
    """The padding decides whether an `asked` line or an outcome is the first not to fit."""
    with small_disk(tmp_path / "log", "64k") as (program, disk), lab() as (address, taken):
        (log := disk / "log").write_text(json.dumps({"event": " " * padding}) + "\n")
        hold = "attest", "hold", settings(tmp_path, address, 'log = "log/log"')
        fill(disk)
        with (disk / "errors").open("wb") as errors, running(*program, *hold, stderr=errors):
            told = [ask("design", "lab", tmp_path / "socket").outcome for _ in range(20)]
            events = [each["event"] for each in records(log)]
            print(f"{len(taken)} sent; {events.count('released')} outcomes recorded")
            assert 0 < len(taken) == told.count("released") == events.count("asked")
            assert set(told[len(taken) :]) == {"unavailable"}
            (disk / "filler").unlink()
            assert ask("design", "lab", tmp_path / "socket").outcome == "released"
            assert records(log)[-1]["event"] == "released"


def framed(message, size=None):
    return (size or len(message)).to_bytes(4) + message


@pytest.mark.parametrize(
    ("count", "saying"),
    [
        (64, b""),
        (2000, b""),
        (600, framed(exchange.Challenge(EXPECT).hello)),
        (300, framed(exchange.Challenge(EXPECT).hello) + framed(bytes(1_399_999), 1_400_000)),
    ],
    ids=["64 silent", "2000 silent", "600 stalled", "300 stalled in a large secret"],
)
def test_idle_clients_at_the_recipient(count, saying, tmp_path):
    with serving(tmp_path) as server, idle(server.address, count, saying):
        start = time.monotonic()
        assert release(SECRET, server.address, EXPECT)
        peak = memory_kb(server.pid, "VmHWM") // 1000
        print(f"released after {time.monotonic() - start:.2f} s; at most {peak} MB")
        assert peak < 400
        assert len(os.listdir(f"/proc/{server.pid}/fd")) < listener.MAX_CLIENTS + 10


def test_idle_clients_at_the_holder(tmp_path):
    with (
        lab() as (address, _),
        running(*DOORSIGN, "attest", "hold", settings(tmp_path, address)) as holder,
    ):
        with idle(f"unix:{tmp_path}/socket", 1000):
            start = time.monotonic()
            assert ask("design", "lab", tmp_path / "socket").outcome == "released"
            print(f"disclosed after {time.monotonic() - start:.2f} s")
        eventually(lambda: len(os.listdir(f"/proc/{holder.pid}/task")) == 2)


def test_many_agents_at_once(tmp_path):
    with (
        lab() as (address, taken),
        running(*DOORSIGN, "attest", "hold", settings(tmp_path, address)) as holder,
        ThreadPoolExecutor(100) as pool,
    ):
        sizes = []
        for _ in range(3):
            told = pool.map(lambda _: ask("design", "lab", tmp_path / "socket"), range(200))
            assert {each.outcome for each in told} == {"released"}
            sizes.append(memory_kb(holder.pid) // 1000)
    print(f"MB after each 200 disclosures: {sizes}")
    assert len(records(tmp_path / "disclosures.jsonl")) == 2 * len(taken) == 1200
    assert sizes[-1] < 1.2 * sizes[0]
