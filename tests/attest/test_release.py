"""A sender, a recipient, and the ways of cheating between them."""

import json
import socket
import subprocess
import time
from contextlib import ExitStack

import pytest
from msgspec.structs import replace

from doorsign.attest import (
    Collateral,
    Delivery,
    Expectations,
    Recipient,
    SimulatedEnclave,
    exchange,
    listener,
    release,
    sealing,
    serve,
    signed_by,
    wire,
)
from doorsign.attest.exchange import Challenge, RefusedError, Session
from doorsign.errors import DoorsignError
from tests.attest.vendors import ALL, amd, intel
from tests.support import DOORSIGN, free_port

SECRET = b"the marker \x00\xff"
ENCLAVE = SimulatedEnclave()
EXPECT = ENCLAVE.expectations()


def refusal(challenge, offer):
    with pytest.raises(RefusedError) as caught:
        challenge.seal(offer, SECRET)
    return caught.value.verification.failures


def scripted(talk):
    """A recipient that does as it likes."""
    return listener.listening("127.0.0.1:0", talk)


@pytest.mark.parametrize("vendor", ALL.values(), ids=ALL)
def test_release_on_each_platform(vendor, trusted):
    recipient, taken = Recipient(vendor), []
    with serve(recipient, "127.0.0.1:0", lambda got: taken.append(got) or b"thanks") as address:
        result = release(SECRET, address, Expectations.parse(vendor.attest().toml), name="plan")
    assert (result.outcome, result.reply) == ("released", b"thanks"), result
    assert taken == [Delivery("plan", SECRET)]
    assert "marker" not in repr(taken)
    assert signed_by(result.signer, recipient.sign(b"terms"), b"terms")
    assert not signed_by(result.signer, recipient.sign(b"terms"), b"other terms")
    assert not signed_by(result.signer, Recipient(vendor).sign(b"terms"), b"terms")


def test_replayed_evidence():
    recorded = Session(Recipient(ENCLAVE), Challenge(EXPECT).hello).offer
    assert refusal(Challenge(EXPECT), recorded) == ("nonce",)


def test_relayed_evidence():
    """An impostor passes the nonce to a real enclave, and puts in either key of its own."""
    for part in slice(0, 32), slice(32, 64):
        challenge = Challenge(EXPECT)
        real, own = (Session(Recipient(ENCLAVE), challenge.hello).offer for _ in range(2))
        key = bytearray(real.key)
        key[part] = own.key[part]
        assert refusal(challenge, replace(real, key=bytes(key))) == ("key binding",)


def test_a_faithful_relay_learns_nothing_and_can_forge_no_receipt():
    challenge, recipient = Challenge(EXPECT), Recipient(ENCLAVE)
    session, again = Session(recipient, challenge.hello), Session(recipient, challenge.hello)
    _, sealed = challenge.seal(session.offer, SECRET)
    assert SECRET not in sealed
    with pytest.raises(DoorsignError, match="sealed for another exchange"):
        again.open(sealed)  # the same nonce and parcel, played again
    assert session.open(sealed).secret == SECRET
    with pytest.raises(DoorsignError, match="one secret"):
        session.open(sealed)
    with pytest.raises(DoorsignError):
        challenge.confirm(sealed)
    assert challenge.confirm(session.receipt(b"yes")) == b"yes"


def test_stale_evidence():
    challenge = Challenge(EXPECT, seconds=0.01)
    offer = Session(Recipient(ENCLAVE), challenge.hello).offer
    time.sleep(0.02)
    assert refusal(challenge, offer) == ("nonce",)


def test_a_nonce_serves_once_even_after_a_failure():
    for first in ENCLAVE, SimulatedEnclave(debug=True):
        challenge = Challenge(EXPECT)
        offers = [Session(Recipient(each), challenge.hello).offer for each in (first, ENCLAVE)]
        refusal(challenge, offers[0]) if first.debug else challenge.seal(offers[0], SECRET)
        assert refusal(challenge, offers[1]) == ("nonce",)


def test_nothing_is_sent_to_a_simulated_enclave_unless_it_is_expected():
    heard = []

    def talk(line):
        line.admit()
        line.send(exchange.encode(Session(Recipient(ENCLAVE), line.receive()).offer))
        heard.append(line.socket.recv(1))

    with scripted(talk) as address:
        result = release(SECRET, address, Expectations.parse(amd.attest().toml))
    assert (result.outcome, result.verification.failures, heard) == (
        "refused",
        ("platform",),
        [b""],
    )


def test_the_senders_lists_outweigh_the_recipients(trusted):
    for vendor, own in (
        (amd, amd.root.crl(amd.middle)),
        (intel, intel.documents(revoked=[intel.leaf])),
    ):
        challenge = Challenge(Expectations.parse(vendor.attest().toml), Collateral.of(own))
        assert refusal(challenge, Session(Recipient(vendor), challenge.hello).offer) == (
            "revocation",
        )


def test_recipients_that_misbehave():
    def drips(line):
        for _ in range(100):
            line.socket.send(b"\0\0\1\0")
            time.sleep(0.02)

    def keeps_quiet(line):
        line.send(exchange.encode(Session(Recipient(ENCLAVE), line.receive()).offer))
        line.receive()

    def claims(line):
        line.receive()
        line.send(exchange.encode(exchange.Offer(b"I am a verified enclave.", bytes(64))))

    for talk, outcome, seconds in (
        (drips, "unreachable", 0.1),
        (keeps_quiet, "unconfirmed", 5),
        (claims, "refused", 5),
        (lambda line: line.receive() and line.send(b"[" * 100_000), "refused", 5),
        (lambda line: line.receive() and line.socket.send(b"HTTP/1.1 400 No\r\n"), "refused", 5),
    ):
        with scripted(talk) as address:
            assert release(SECRET, address, EXPECT, timeout=seconds).outcome == outcome
    assert release(SECRET, f"127.0.0.1:{free_port()}", EXPECT).outcome == "unreachable"


@pytest.mark.parametrize("greets", [False, True], ids=["silent", "stalled"])
def test_idle_connections_make_way_but_one_that_is_being_served_does_not(greets, monkeypatch):
    monkeypatch.setattr(listener, "MAX_CLIENTS", 4)
    monkeypatch.setattr(listener, "GRACE", 0.2)

    def take(delivery):
        if delivery.name == "first":
            for _ in range(8):
                line = idle.enter_context(wire.connect(wire.Address.parse(address), 5))
                if greets:
                    line.send(Challenge(EXPECT).hello)
            assert release(SECRET, address, EXPECT, timeout=10)
        return b""

    with ExitStack() as idle, serve(Recipient(ENCLAVE), "127.0.0.1:0", take) as address:
        assert release(SECRET, address, EXPECT, name="first")


def test_both_ends_probe_a_silent_peer():
    def patience(line):
        names = socket.TCP_KEEPIDLE, socket.TCP_KEEPINTVL, socket.TCP_KEEPCNT
        idle, apart, count = (line.socket.getsockopt(socket.IPPROTO_TCP, each) for each in names)
        is_on = line.socket.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
        return bytes([is_on, idle + apart * count])

    with (
        scripted(lambda line: line.send(patience(line))) as address,
        wire.connect(wire.Address.parse(address), 5) as line,
    ):
        assert line.receive() == patience(line) == bytes([True, 30])


def test_a_trial_finds_what_every_sender_would_refuse():
    for collateral, words in (
        ([b"<html>"], "not collateral"),
        ([amd.root.pem + b" " * 500_000], "limit of 500 kB"),
    ):
        with pytest.raises(DoorsignError, match=words):
            exchange.trial(Recipient(ENCLAVE, collateral))


def test_an_error_in_the_recipient_keeps_the_secret_out_of_its_log(caplog, capfd):
    with serve(Recipient(ENCLAVE), "127.0.0.1:0", lambda got: int(got.secret)) as address:
        assert release(SECRET, address, EXPECT).outcome == "declined"
    assert "ValueError" in caplog.text
    assert "marker" not in caplog.text + "".join(capfd.readouterr())


def test_a_name_is_never_a_path(monkeypatch):
    challenge = Challenge(EXPECT)
    session = Session(Recipient(ENCLAVE), challenge.hello)
    monkeypatch.setattr(exchange, "check_name", str)
    with pytest.raises(DoorsignError):
        session.open(challenge.seal(session.offer, SECRET, "../.profile")[1])


def test_an_empty_secret_is_an_error(tmp_path):
    with pytest.raises(DoorsignError, match="is empty"):
        release(b"", f"unix:{tmp_path}/none", EXPECT)


def test_a_weak_key_is_an_error():
    with pytest.raises(DoorsignError, match="not a usable"):
        sealing.seal(SECRET, bytes(32), b"")


def test_addresses():
    for text in "lab.example:7443", "[::1]:1", "unix:/a b", "vsock:16:7443":
        assert str(wire.Address.parse(text)) == text
    assert wire.Address.parse("vsock:any:1") == (socket.AF_VSOCK, (socket.VMADDR_CID_ANY, 1))
    for text in "lab.example", "a:65536", "https://a:1", "a..b:1", "unix:", "a" * 64 + ":1":
        with pytest.raises(DoorsignError, match="is no address"):
            wire.Address.parse(text)


def test_the_commands(attest, tmp_path):
    secret, expect, inbox = tmp_path / "secret", tmp_path / "expect", tmp_path / "inbox"
    secret.write_bytes(SECRET * 70_000)
    attest("collect", "--simulated", "--out", tmp_path / "evidence")
    expect.write_text(attest("show", tmp_path / "evidence")[1])
    (tmp_path / "real").write_text(amd.attest().toml)
    address = f"unix:{tmp_path}/s"
    command = [*DOORSIGN, "attest", "serve", "--simulated", "--listen", address, "--out", inbox]
    command += ["--accept", "plan", "--accept", "there", "--once", "--json"]

    def send(name, expect=expect):
        flags = "--to", address, "--expect", expect, "--name", name, "--json"
        status, out, _ = attest("release", secret, *flags)
        return status, json.loads(out)["outcome"]

    assert send("plan") == (1, "unreachable")
    inbox.mkdir()
    (inbox / ".doorsign-draft").write_text("of a server that was killed")
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert json.loads(server.stdout.readline()) == {"event": "listening", "detail": address}
            server.stdout.close()  # as `| head -1` would
            (inbox / "there").write_text("first")
            assert send("plan", tmp_path / "real") == (1, "refused")
            assert send("other") == send("there") == (1, "declined")
            assert send("plan") == (0, "released")
            assert server.wait(10) in (0, 141)
        finally:
            server.kill()
    kept = {file.name: file.read_bytes() for file in inbox.iterdir()}
    assert kept == {"there": b"first", "plan": secret.read_bytes()}
    assert (inbox / "plan").stat().st_mode & 0o777 == 0o600
