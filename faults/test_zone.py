"""A negotiation in which someone dies or vanishes, the disk fills, or clients say nothing."""

import ctypes
import socket
import struct
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from doorsign.attest import wire
from faults import small_disk
from faults.test_secrets import contents, dying, fill, idle
from tests.support import eventually, run
from tests.zone.table import INVENTION, ROLES, Table, ended

SO_ATTACH_FILTER = 26


@pytest.fixture
def table(tmp_path):
    with Table(tmp_path) as table:
        yield table


def joining(table, role, out=None):
    folder = table.folder
    words = "zone", "join", table.address, "--brief", folder / f"{role}.toml"
    words += "--key", folder / role, "--expect", folder / "expect.toml"
    return *words, "--out", out or folder / f"{role}-got"


@pytest.mark.parametrize("victim", [*ROLES, "zone"])
def test_killed_in_mid_negotiation(victim, table):
    table.serve()
    everyone = {role: table.join(role) for role in ROLES} | {"zone": table.zone}
    eventually(lambda: table.asked, 30)
    everyone.pop(victim).kill()
    for name, (status, out, _) in zip(everyone, map(ended, everyone.values()), strict=True):
        assert status == 0 if name == "zone" else (status, out[-9:]) == (1, "No deal.\n")
    assert not list(table.folder.glob("*-got/*"))


@pytest.mark.parametrize(
    ("step", "kept"), [("doorsign.files:write", 0), ("doorsign.zone.protocol:acknowledging", 2)]
)
def test_the_inventor_is_killed_before_it_signs_for_the_terms(step, kept, table):
    investor = table.serve().join("investor")
    assert run(*dying(step), *joining(table, "inventor"), check=False).returncode == -9
    assert ended(investor)[1].endswith("No deal.\n")
    assert [len(contents(table.folder / f"{role}-got")) for role in ROLES] == [kept, 0]


def test_a_full_disk_is_found_before_the_brief_leaves_and_cannot_lose_a_deal(table):
    table.serve()
    with small_disk(out := table.folder / "small", "1200k") as (program, disk):
        command = list(map(str, [*program, *joining(table, "investor", out)]))
        fill(disk)
        done = run(*command, check=False)
        print(done.stderr)
        assert (done.returncode, f"{out} can't take" in done.stderr) == (2, True)
        (disk / "filler").unlink()
        with subprocess.Popen(command, stdout=-1, stderr=-1, text=True) as investor:
            assert "Seated" in investor.stderr.readline()
            fill(disk)
            assert table.sit("inventor")
            assert ended(investor)[0] == 0
        assert (disk / "invention.txt").read_bytes() == INVENTION


def test_a_seated_party_outlasts_idle_clients(table):
    inventor = table.serve().join("inventor")
    assert "Seated" in inventor.stderr.readline()
    with idle(table.address, 1000):
        start = time.monotonic()
        assert table.sit("investor", seated=lambda _: print(f"{time.monotonic() - start:.1f} s"))
    assert ended(inventor)[0] == 0


def test_a_peer_that_vanishes_is_noticed_at_either_end(tmp_path, monkeypatch):
    """A filter drops all that reaches the party's socket, as a pulled cable would."""
    here, receive = threading.local(), wire.Line.receive
    drop_all = ctypes.create_string_buffer(struct.pack("HBBI", 0x06, 0, 0, 0))

    def noted(line):
        here.socket = line.socket
        return receive(line)

    def deafen(_):
        program = struct.pack("HP", 1, ctypes.addressof(drop_all))
        here.socket.setsockopt(socket.SOL_SOCKET, SO_ATTACH_FILTER, program)

    def the_party_gives_up(table):
        start = time.monotonic()
        assert table.sit("inventor", seated=deafen).outcome == "no deal"
        return time.monotonic() - start

    def the_zone_frees_the_seat(table):
        def vanish(_):
            deafen(_)
            sock = here.socket
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 0)  # a probe is a sign of life
            assert table.sit("inventor").outcome == "declined"
            time.sleep(32)
            statuses.extend(ended(each)[0] for each in list(map(table.join, ROLES)))
            sock.shutdown(socket.SHUT_RDWR)

        statuses = []
        table.sit("inventor", seated=vanish)
        assert statuses == [0, 0]

    monkeypatch.setattr(wire.Line, "receive", noted)
    with Table(tmp_path / "a") as a, Table(tmp_path / "b") as b, ThreadPoolExecutor() as pool:
        seconds = pool.submit(the_party_gives_up, a.serve())
        the_zone_frees_the_seat(b.serve())
        print(f"the party gave up after {seconds.result(30):.0f} s")
        assert 25 < seconds.result() < 40
