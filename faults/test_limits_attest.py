"""The limits in docs/attest.md, secrets.md and zone.md: just under each, and far over."""

import base64
import json
import os
import resource
import time

import pytest

from doorsign.attest import Recipient, exchange, listener, release, serve, wire
from doorsign.zone import scripted
from doorsign.zone.bargaining import read_move
from faults import capped
from faults.test_secrets import EXPECT, LARGE, contents, serving
from tests.attest.pki import issue, p384
from tests.attest.test_holder import ENCLAVE, set_up
from tests.attest.vendors import KEY, NONCE, amd, aws, azure, intel
from tests.support import DOORSIGN
from tests.zone.table import ROLES, Table, ended, says

MB = 1_000_000
SIMULATED = ENCLAVE.attest(NONCE, KEY)[0]
MADE = str(int(time.time()))
IMAGE = f'[[measurements]]\nmeasurement = "{ENCLAVE.measurement}"\n'
GOOD = f'platform = "simulated"\n{IMAGE}'


def doorsign(*words, **options):
    """Its exit status and all that it said."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = capped(*DOORSIGN, *words, **options)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(f"{after.ru_utime - before.ru_utime:.2f} s of processor: {done.stderr[:200]}")
    return done.returncode, done.stdout + done.stderr


def token(payload):
    return b"eyJhbGciOiJSUzI1NiJ9." + base64.urlsafe_b64encode(payload).rstrip(b"=") + b".AA"


def long_chain(length):
    path = [issue("0", p384(), ca=True)]
    for number in range(1, length):
        path.append(issue(str(number), p384(), path[-1], ca=True))
    leaf = issue("SEV-VCEK", amd.key, path[-1])
    return b"".join(each.pem for each in (*path, leaf))


SNP = {"evidence": amd.attest().evidence, "expect": amd.attest().toml}
NITRO = {"expect": aws.attest().toml}
TDX = {"evidence": intel.attest().evidence, "expect": intel.attest().toml}
AZURE = {"evidence": azure.attest().evidence, "expect": azure.attest().toml}
VERIFYING = {
    "evidence under": ({"evidence": SIMULATED.ljust(MB)}, 0, "Verified"),
    "evidence over": ({"evidence": None}, 2, "limit of 1 MB"),
    "expectations under": ({"expect": GOOD + IMAGE * 10_000}, 0, "Verified"),
    "expectations over": ({"expect": None}, 2, "limit of 1 MB"),
    "a long measurement": ({"expect": GOOD.replace('t = "', 't = "' + "ab" * 490_000)}, 2, "64"),
    "many unknown keys": ({"expect": GOOD + "".join(f"k{n}=1\n" for n in range(90_000))}, 2, "k0"),
    "dotted key": ({"expect": "a" + ".a" * 490_000 + "=1"}, 2, "64 levels"),
    "nested arrays": ({"expect": "a=" + "[" * 990_000}, 2, "nested too deeply"),
    "collateral under": ({"collateral": amd.root.pem * 200}, 0, "Verified"),
    "collateral over": ({"collateral": None}, 2, "limit of 1 MB"),
    "items over": ({"collateral": amd.root.pem * 800}, 2, "limit of 200 items"),
    "keys under": (AZURE | {"collateral": json.dumps({"keys": [{}] * 200})}, 1, "lacks"),
    "keys over": ({"collateral": json.dumps({"keys": [{}] * 200_000})}, 2, "limit of 200 items"),
    "unended PEM": ({"collateral": "-----BEGIN CERTIFICATE-----" * 37_000}, 2, "cut short"),
    "nested collateral": ({"collateral": '{"a":' * 190_000}, 2, "not collateral"),
    "chain under": (SNP | {"collateral": long_chain(7)}, 1, "not a pinned root"),
    "chain over": (SNP | {"collateral": long_chain(199)}, 1, "longer than 8"),
    "TDX under": (TDX | {"evidence": TDX["evidence"].ljust(MB, b"\0")}, 1, "no collateral"),
    "Nitro under": (NITRO | {"evidence": aws.attest(x=bytes(28_000)).evidence}, 1, "pinned"),
    "Nitro over": (NITRO | {"evidence": aws.attest(x=bytes(990_000)).evidence}, 2, "32 KiB"),
    "nested CBOR": ({"evidence": b"\x84" + b"\x81" * 30_000}, 2, "depth"),
    "token under": (
        AZURE | {"evidence": azure.attest(changes={"x": "x" * 740_000})[0]},
        1,
        "lacks",
    ),
    "nested token": ({"evidence": token(b'{"a":' * 140_000)}, 2, "broken"),
}


@pytest.mark.parametrize("case", VERIFYING)
def test_verifying(case, tmp_path):
    """None stands for a file without end."""
    changes, status, words = VERIFYING[case]
    files = {"evidence": SIMULATED, "expect": GOOD, "collateral": amd.root.pem} | changes
    for name, content in files.items():
        if content is None:
            (tmp_path / name).symlink_to("/dev/zero")
        else:
            (tmp_path / name).write_bytes(content.encode() if type(content) is str else content)
    command = "attest verify evidence --expect expect --collateral collateral"
    got, said = doorsign(*command.split(), "--at", MADE, cwd=tmp_path)
    assert (got, words in said, len(said) < 5000) == (status, True, True), said[:2000]


def test_a_secrets_size_and_name_and_the_number_taken(tmp_path):
    set_up(tmp_path)
    (tmp_path / "large").write_bytes(LARGE)
    with serving(inbox := tmp_path / "inbox") as server:
        words = "--to", server.address, "--expect", tmp_path / "expect.toml", "--name"
        for file, name, status, said in (
            (tmp_path / "large", "n" * 64, 0, "Released"),
            ("/dev/zero", "n", 2, "limit of 1 MB"),
            (tmp_path / "large", "n" * 100_000, 2, "up to 64"),
        ):
            got = doorsign("attest", "release", file, *words, name)
            assert (got[0], said in got[1]) == (status, True)
        with wire.connect(wire.Address.parse(server.address), 5) as line:
            line.socket.sendall(b"\xff" * 4)  # the length of a message of 4 GB
            assert line.socket.recv(1) == b""
        told = [release(b"x", server.address, EXPECT, name=str(n)).outcome for n in range(300)]
    assert told == ["released"] * 99 + ["declined"] * 201
    assert contents(inbox)["n" * 64] == LARGE


def test_what_a_recipient_hands_out_and_replies(tmp_path):
    set_up(tmp_path)
    (tmp_path / "over").write_bytes(amd.root.pem.ljust(MB))
    words = "attest serve --simulated --listen unix:s --out inbox --collateral over"
    status, said = doorsign(*words.split(), cwd=tmp_path)
    assert (status, "limit of 500 kB" in said) == (2, True)
    recipient = Recipient(ENCLAVE, [amd.root.pem.ljust(499_000)])
    exchange.trial(recipient)
    with serve(recipient, "127.0.0.1:0", lambda _: 2 * LARGE) as address:
        assert release(LARGE, address, EXPECT).reply == 2 * LARGE

    def endless(line):
        line.socket.sendall(b"\xff" * 4)
        while True:
            line.socket.sendall(LARGE)

    with listener.listening("127.0.0.1:0", endless) as address:
        words = "attest", "release", "private/design", "--to", address, "--expect", "expect.toml"
        status, said = doorsign(*words, cwd=tmp_path)
    assert (status, "sent too much" in said) == (1, True)


def test_the_holders_settings(tmp_path):
    settings = set_up(tmp_path)
    settings.write_text("#" * 10 * MB)
    status, said = doorsign("attest", "hold", settings)
    assert (status, "limit of 1 MB" in said) == (2, True)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("invention.txt", "/dev/zero", "limit of 1 MB"),
        ("invention.txt", "long.txt", "limit of 100,000 bytes"),
        ("Open high.", "x" * 900_000, "limit of 10,000 characters"),
        ("40_000", "9" * 4000, "from 1 to 1,000,000,000,000,000"),
        ("Open high.", "x" * 10 * MB, "limit of 1 MB"),
    ],
    ids=["endless invention", "invention", "notes", "floor", "brief"],
)
def test_a_brief_far_over(old, new, words, tmp_path):
    with Table(tmp_path):
        (tmp_path / "long.txt").write_text("x" * MB)
        (brief := tmp_path / "inventor.toml").write_text(brief.read_text().replace(old, new))
        command = "zone join unix:none --brief inventor.toml --key inventor --expect expect.toml"
        status, said = doorsign(*command.split(), "--out", "deal", cwd=tmp_path)
    assert (status, words in said) == (2, True), said[:500]


def test_a_negotiation_at_every_limit(tmp_path):
    """Fifty rounds, in which each reply is nearly 1 MiB, and a deal in the last."""

    def answer(state):
        is_last = (state["round"], state["you"]) == (50, "investor")
        price = 10**15 - (state["you"] == "investor")
        move = {"action": "accept" if is_last else "offer", "price": price, "message": "m" * 7000}
        return scripted.response(scripted.completion("x" * 1_000_000 + json.dumps(move)))

    with Table(tmp_path, answer) as table:
        (tmp_path / "invention.txt").write_text(invention := os.urandom(50_000).hex())
        (tmp_path / "vendor").write_bytes(amd.root.pem.ljust(499_000))
        for role in ROLES:
            text = (tmp_path / f"{role}.toml").read_text().replace("70_000", str(10**15))
            notes = text.partition('notes = "')[2].partition('"')[0]
            (tmp_path / f"{role}.toml").write_text(text.replace(notes, "🫖" * 10_000))
        table.serve("--rounds", "50", "--seconds", "8", "--collateral", "vendor")
        assert [ended(each)[0] for each in list(map(table.join, ROLES))] == [0, 0]
    assert max(len(each["message"]) for each in table.asked[-1]["history"]) == 1000
    got = tmp_path / "investor-got"
    assert (got / "invention.txt").read_text() == invention
    assert sum(map(len, contents(got).values())) < MB
    for terms, status in (got / "terms.json", 0), ("/dev/zero", 2):
        assert doorsign("zone", "check", terms, "--expect", tmp_path / "expect.toml")[0] == status


def test_a_reply_far_over_is_no_deal(tmp_path):
    with Table(tmp_path, lambda _: says(action="accept", message="x" * 50 * MB)) as table:
        table.serve()
        assert [ended(each)[0] for each in list(map(table.join, ROLES))] == [1, 1]


@pytest.mark.parametrize("piece", ["{", '{"a":', '{"a":[', '{"'])
def test_no_reply_is_slow_to_read(piece):
    start = time.process_time()
    assert read_move(piece * (MB // len(piece))) is None
    print(f"{(spent := time.process_time() - start):.3f} s")
    assert spent < 1
