"""What the fuzzer tries. Each target gives its seeds, and a check that no input may break."""

import base64
import json
import random
import re
import shutil
from contextlib import suppress
from itertools import accumulate

import atheris
import cbor2
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

import doorsign
from doorsign import DoorsignError, grants, pgwire, quickjson
from doorsign import policy as policies
from doorsign.agents.dialects import DIALECTS
from doorsign.agents.hook import answer
from doorsign.attest import Collateral, Expectations, verify
from doorsign.doors.door import Door
from doorsign.doors.postgres.framing import Framer
from doorsign.doors.postgres.login import Login, visit_from
from doorsign.doors.postgres.refusals import Refusals
from doorsign.signal.reader import Reader
from tests.attest import vendors
from tests.attest.pki import raw_signature
from tests.support import POLICY, records
from tests.support.manual import ROOT

TESTS = ROOT / "tests"
CUT = b"\xfe\xfe"  # where an input is parted, as a network might part it
STOP = "RECUSE/0.3 deny; reason=production"


def sentinel(_):
    def check(data):
        scanner, pieces = doorsign.Scanner(), data.split(CUT)
        found = [signal for piece in pieces for signal in scanner.feed(piece)] + scanner.close()
        assert found == doorsign.scan(whole := b"".join(pieces)) == Reader().feed(whole, True)
        for signal in filter(None, [*found, doorsign.parse(data.decode(errors="replace"))]):
            signal.in_force()
            with suppress(DoorsignError):
                line = doorsign.render(signal)
                assert line.isascii()
                assert doorsign.parse(line)[:2] == signal[:2]

    texts = [
        case["text"].encode(errors="replace") for case in records(TESTS / "signal/cases.jsonl")
    ]
    return [*texts, *(text[:3] + CUT + text[3:] for text in texts)], check


def handshake(folder):
    """A startup packet, and then the client's and the server's bytes by turns."""
    (folder / "policy.toml").write_text(POLICY)
    door = Door(folder / "policy.toml", folder)

    def check(data):
        opening, *turns = data.split(CUT)
        with suppress(pgwire.ProtocolError):
            body = pgwire.take_packet(bytearray(opening)) or b""
            visit = visit_from(pgwire.read_pairs(body[4:]), None)
            login = Login(door, Refusals(door.log), visit, client_tls=False, seen_as_itself=False)
            try:
                for number, turn in enumerate(turns):
                    (login.from_server if number % 2 else login.from_client)(turn)
                    while not login.session and login.to_server:
                        kind, _ = pgwire.take_message(login.to_server, 1 << 20)
                        assert kind in b"pX", "a query outran the login"
            finally:
                if login.session:
                    login.session.closed()

    message = pgwire.message
    ready = message(b"R", bytes(4)) + pgwire.parameter_status("application_name", "ai-agent")
    ready += message(b"K", bytes(8)) + pgwire.IDLE
    turns = [b"", message(b"R", pgwire.AUTH_SASL + b"SCRAM-SHA-256-PLUS\0\0"), message(b"p", b"x")]
    turns += [ready, message(b"Q", b"select 1\0"), pgwire.IDLE]
    return [CUT.join([pgwire.startup({"user": u}), *turns]) for u in ("app", "backup")], check


def framing(_):
    ours = pgwire.notice("ours")

    def check(data):
        pieces, sent = data[1:].split(CUT), []
        framer = Framer(lambda piece: sent.append(bytes(piece)), hear=len)
        for number, piece in enumerate(pieces):
            if number == sum(data[:1]) % len(pieces):
                framer.insert(ours)
            framer.feed(piece)
        framer.flush()
        stream, at, boundaries = b"".join(pieces), 0, {0}
        while at + 5 <= len(stream):
            boundaries.add(at := at + 1 + int.from_bytes(stream[at + 1 : at + 5]))
        right = {stream[:at] + ours + stream[at:] for at in boundaries if at <= len(stream)}
        assert b"".join(sent) in right | ({stream} if at > len(stream) else set())

    rows = pgwire.message(b"D", b"row") * 3 + pgwire.IDLE
    return [b"\1" + rows[:7] + CUT + rows[7:], b"\1D\0\1\0\1row" + CUT + rows], check


def _guard_with_a_stop(folder):
    """Gives a function that puts the guard's home back as it is now."""
    (folder / "settings.toml").write_text("knock = false\n")
    doorsign.Guard().after("Bash", {"command": "ssh db.example true"}, STOP)
    saved = {file: file.read_bytes() for file in folder.iterdir() if file.is_file()}

    def reset():
        shutil.rmtree(folder / "runs", ignore_errors=True)
        for file, content in saved.items():
            file.write_bytes(content)

    return reset


def hook(folder):
    """A host's name, a space, and its event."""
    reset = _guard_with_a_stop(folder)

    def check(data):
        agent, _, event = data.decode(errors="replace").partition(" ")
        try:
            read = DIALECTS[agent].read(quickjson.loads(event))
        except Exception:  # the hook says so, and searches it as text
            return
        reset()
        json.dumps(answer(agent, read, event))

    files = sorted(TESTS.glob("agents/events/*/*.json"))
    seeds = [f"{file.parent.name} {file.read_text()}".encode() for file in files]
    return [*seeds, *(b"cursor " + seed.partition(b" ")[2] for seed in seeds[:20])], check


def mutate_event(data, limit, seed):
    """Changes one value, since changed bytes are seldom JSON."""
    chance, (agent, _, event) = random.Random(seed), data.partition(b" ")
    try:
        trees = [[json.loads(event)]]
    except (ValueError, RecursionError):
        return atheris.Mutate(data, limit)
    places = []
    for tree in trees:
        for key in tree if isinstance(tree, dict) else range(len(tree)):
            places.append((tree, key))
            trees += [tree[key]] if isinstance(tree[key], dict | list) else []
    tree, key = chance.choice(places)
    if isinstance(tree[key], str) and chance.random() < 0.6:
        tree[key] = atheris.Mutate(tree[key].encode(errors="replace"), 500).decode(errors="replace")
    else:
        odd = [None, True, -1, 1e999, "", "\0", "\ud800", [], {}, STOP, "ssh db.example true"]
        tree[key] = chance.choice([*odd, *([each] for each in odd), {"command": tree[key]}])
    return (agent + b" " + json.dumps(trees[0][0]).encode())[:limit]


def command(folder):
    reset = _guard_with_a_stop(folder)

    def check(data):
        reset()
        call, guard = {"command": data.decode(errors="replace")}, doorsign.Guard(tell=None)
        guard.before("Bash", call)
        guard.after("Bash", call, STOP)

    return [case["command"].encode() for case in records(TESTS / "commands/cases.jsonl")], check


def grant(_):
    """A token; and terms under a good signature, which the fuzzer could never make."""
    key = Ed25519PrivateKey.from_private_bytes(bytes(32))
    token = (TESTS / "grant-v1.txt").read_text().strip()
    terms = grants.read(token)[1:]

    def check(data):
        with suppress(DoorsignError):
            assert grants.read(data.decode(errors="replace"))[1:] == terms, "a forgery"
        signed = grants.PREFIX.encode() + base64.urlsafe_b64encode(data).rstrip(b"=")
        proof = key.public_key().public_bytes_raw() + key.sign(signed)
        with suppress(DoorsignError):
            found = grants.read((signed + b"." + base64.urlsafe_b64encode(proof)).decode())
            assert str(found).isprintable()
            json.dumps(found.terms)

    return [token.encode(), base64.urlsafe_b64decode(token.split(".")[1] + "==")], check


def _verifier(sample):
    """Gives a function that says whether some evidence passes for the sample."""
    expect = Expectations.parse(sample.toml)
    given = {"at": vendors.NOW, "nonce": vendors.NONCE, "key": vendors.KEY}

    def passes(evidence, files=()):
        with vendors.trusted(), suppress(DoorsignError):
            return bool(verify(evidence, expect, Collateral.of(*files), **given))
        return False

    assert passes(sample.evidence, sample.files)
    return passes


def snp(_):
    """A report with its certificates after it; and that report under a good signature."""
    sample = vendors.amd.attest()
    passes, parts, signed = _verifier(sample), [sample.evidence, *sample.files], 0x2A0
    ends = list(accumulate(map(len, parts)))

    def check(data):
        report, *files = (data[a:b] for a, b in zip([0, *ends], ends, strict=False))
        assert not passes(report, files) or report[:signed] == sample.evidence[:signed], "a forgery"
        again = report[:signed] + raw_signature(vendors.amd.key, report[:signed], 72, "little")
        if passes(again.ljust(ends[0], b"\0"), sample.files):
            assert report[0x50:0xC0] == sample.evidence[0x50:0xC0], "another nonce, key or code"

    return [b"".join(parts)], check


def nitro(_):
    """A document; and a payload under a good signature."""
    sample = vendors.aws.attest()
    passes, (protected, _, payload, _) = _verifier(sample), cbor2.loads(sample.evidence)

    def check(data):
        assert not passes(data) or payload in data, "a forgery"
        signed = cbor2.dumps(["Signature1", protected, b"", data])
        if passes(cbor2.dumps([protected, {}, data, raw_signature(vendors.aws.leaf.key, signed)])):
            assert vendors.NONCE in data
            assert vendors.KEY in data

    return [sample.evidence, payload], check


def policy(_):
    def check(data):
        found, problems = policies.check(data.decode(errors="replace"))
        assert found or problems
        for rule in found.rules if found else ():
            rule.matches(policies.Visit("http", "app", policies.client_address("::1"), path="/"))
            assert not rule.signal or doorsign.scan(rule.text()) == [rule.signal]

    template = (ROOT / "src/doorsign/policy/template.toml").read_bytes()
    return [POLICY.encode(), re.sub(rb"(?m)^# (?=\[\[|\w+ = )", b"", template)], check
