"""Verifying evidence, releasing secrets and negotiating, each beside work that none can avoid.

It uses the real samples if DOORSIGN_ATTESTATION_SAMPLES names them, and else the tests' own.
"""

import argparse
import json
import os
import socket
import ssl
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from pathlib import Path
from statistics import median

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec

from benchmarks import interleaved, ratio, table, timed
from doorsign.agents.disclose import disclose_tool
from doorsign.attest import (
    Collateral,
    Expectations,
    Recipient,
    listener,
    release,
    roots,
    serve,
    verify,
    wire,
)
from doorsign.zone.scripted import haggle
from tests.attest import samples, vendors
from tests.attest.pki import NOW, p384
from tests.attest.test_holder import ENCLAVE, set_up
from tests.support import DOORSIGN, certificate, run
from tests.zone.table import ROLES, Table, ended, says

BARE = timed(run, sys.executable, "-c", "pass")
CRYPTO = timed(run, sys.executable, "-c", "import cryptography.x509")
A_START = "Python loading cryptography.x509"

FIRST = """
import time
from datetime import datetime
from doorsign.attest import Collateral, Expectations, verifier
evidence, expect = open("evidence", "rb").read(), Expectations.load("expect")
verifier.reader(expect.platform)
start = time.perf_counter()
assert verifier.verify(evidence, expect, Collateral.load("vendor"), at=datetime.fromisoformat({!r}))
print(time.perf_counter() - start)
"""


def ms(times):
    return f"{median(times) * 1000:.{2 if median(times) < 0.01 else 0}f} ms"


def compared(name, ours, floor_name, floor, rounds):
    mine, floors = interleaved({"ours": ours, "floor": floor}, rounds).values()
    return [name, ms(mine), floor_name, ms(floors), f"{ratio(mine, floors):.1f}"]


def evidence():
    for name in samples.GOOD if samples.FOLDER else ():
        file, at, files = samples.SAMPLES[name]
        sample = vendors.Sample(file.read_bytes(), [each.read_bytes() for each in files])
        yield name, sample, datetime.fromisoformat(at)
    stand_ins = () if samples.FOLDER else ("sev-snp", "tdx", "nitro")
    for name in *stand_ins, "confidential-space":
        yield f"{name}, test root", vendors.ALL[name].attest(), NOW


def verifying(folder, name, sample, at, rounds):
    """A row for the library, and one for the commands."""
    (folder / "vendor").mkdir(parents=True)
    (folder / "evidence").write_bytes(sample.evidence)
    (folder / "expect").write_text(sample.toml)
    for number, content in enumerate(sample.files):
        (folder / "vendor" / str(number)).write_bytes(content)
    pins = {each: getattr(roots, each) for each in ("AMD", "INTEL", "AWS", "GOOGLE")}

    def python(code, *words):
        pinning = f"from doorsign.attest import roots; vars(roots).update({pins})\n"
        return run(sys.executable, "-c", pinning + code, *words, cwd=folder).stdout

    def check(expect):
        assert verify(sample.evidence, expect, Collateral.of(*sample.files), at=at)

    key, scheme = p384(), ec.ECDSA(hashes.SHA384())
    contenders = {
        "ours": timed(check, Expectations.parse(sample.toml)),
        "floor": timed(key.public_key().verify, key.sign(b"", scheme), b"", scheme),
    }
    ours, floors = interleaved(contenders, 20 * rounds).values()
    first = [float(python(FIRST.format(at.isoformat()))) for _ in range(rounds)]
    yield [name, ms(first), ms(ours), f"{ratio(ours, floors):.1f}"]

    command = "import doorsign.cli; exit(doorsign.cli.main())", "attest"
    given = "evidence", "--collateral", "vendor"
    contenders = {
        "show": timed(python, *command, "show", *given),
        "verify": timed(python, *command, "verify", *given, "--expect", "expect", "--at", at),
        "floor": CRYPTO,
    }
    *commands, floors = interleaved(contenders, rounds).values()
    yield [name, *(f"{ms(each)} ({ratio(each, floors):.1f})" for each in commands), ms(floors)]


@contextmanager
def over_tls(folder):
    """Yields what sends bytes on a new TLS connection, and waits for a word back."""
    server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    server.load_cert_chain(*certificate(folder))
    client = ssl.create_default_context(cafile=folder / "server.crt")

    def talk(caller):
        with server.wrap_socket(caller.socket.dup(), server_side=True) as sock:
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            (line := wire.Line(sock, 30)).receive()
            line.send(b"")

    def send(data):
        plain = socket.create_connection(wire.Address.parse(address).place)
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with client.wrap_socket(plain, server_hostname="127.0.0.1") as sock:
            (line := wire.Line(sock, 30)).send(data)
            line.receive()

    with listener.listening("127.0.0.1:0", talk) as address:
        yield send


@contextmanager
def process(*words):
    command = [*DOORSIGN, "attest", *map(str, words)]
    with subprocess.Popen(command, stdin=-1, stdout=-1, text=True) as started:
        try:
            yield started
        finally:
            started.terminate()


def releasing(folder, address, rounds):
    def send(secret):
        assert release(secret, address, ENCLAVE.expectations())

    file = folder / "secret"
    command = *DOORSIGN, "attest", "release", file, "--to", address
    with over_tls(folder) as tls:
        for size, secret in ("32 bytes", os.urandom(32)), ("1 MB", os.urandom(1_000_000)):
            file.write_bytes(secret)
            peer = "the same bytes over TLS", timed(tls, secret)
            yield compared(f"release(), {size}", timed(send, secret), *peer, 4 * rounds)
            ours = timed(run, *command, "--expect", folder / "expect.toml")
            yield compared(f"attest release, {size}", ours, A_START, CRYPTO, rounds)


def disclosing(folder, address, rounds):
    path, names = folder / "socket", {"secret": "design", "recipient": "lab"}

    def unheld():
        with (folder / "floor.jsonl").open("ab", 0) as log:
            for _ in "asked", "released":
                log.write(bytes(150))
                os.fsync(log.fileno())
        assert release(b"the design", address, ENCLAVE.expectations())

    def as_function():
        assert disclose_tool(path)(**names).startswith("Disclosed")

    def request(method, **params):
        message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        print(json.dumps(message), file=mcp.stdin, flush=True)
        return mcp.stdout.readline()

    def over_mcp():
        assert "Disclosed" in request("tools/call", name="disclose", arguments=names)

    with process("hold", folder / "holder.toml") as holder, process("mcp", "--socket", path) as mcp:
        holder.stdout.readline()
        request("initialize", protocolVersion="2025-06-18", capabilities={})
        floor = "release() and two synced lines", timed(unheld), 4 * rounds
        yield compared("disclose, as a function", timed(as_function), *floor)
        yield compared("disclose, over MCP", timed(over_mcp), *floor)
        ours = timed(run, *DOORSIGN, "attest", "disclose", *names.values(), "--socket", path)
        yield compared("attest disclose", ours, "a bare Python start", BARE, rounds)


def negotiating(folder, rounds):
    """Bargaining takes the whole of --seconds by design, so that second is taken off."""

    def commands(zone):
        assert [ended(each)[0] for each in list(map(zone.join, ROLES))] == [0, 0]

    def library(zone):
        with ThreadPoolExecutor() as pool:
            assert all(pool.map(zone.sit, ROLES))

    def measure(parties, size):
        with Table(Path(tempfile.mkdtemp(dir=folder)), lambda state: says(**haggle(state))) as zone:
            (zone.folder / "invention.txt").write_text("x" * size)
            zone.serve("--seconds", "1")
            start = time.perf_counter()
            parties(zone)
            return time.perf_counter() - start - 1

    for name, parties, size in (
        ("zone join twice, 100 bytes", commands, 100),
        ("zone join twice, 100 kB", commands, 100_000),
        ("zone.join() twice, 100 kB", library, 100_000),
    ):
        ours = partial(measure, parties, size)
        yield compared(f"{name}, beyond --seconds", ours, A_START, CRYPTO, (rounds + 1) // 2)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rounds", type=int, nargs="?", default=5)
    rounds = parser.parse_args().rounds
    if not samples.FOLDER:
        print("Left out: real evidence, as DOORSIGN_ATTESTATION_SAMPLES names no folder.\n")
    with tempfile.TemporaryDirectory() as name, vendors.trusted():
        folder = Path(name)
        rows = [
            list(verifying(folder / str(number), *case, rounds))
            for number, case in enumerate(evidence())
        ]
        library, commands = zip(*rows, strict=True)
        table(["verify()", "First in a process", "Repeated", "In P-384 checks"], library)
        table(["Evidence", "attest show", "attest verify", A_START], commands)

        with serve(Recipient(ENCLAVE), "127.0.0.1:0", lambda _: b"") as address:
            settings = set_up(folder, address, os.getuid())
            settings.write_text(f"unsafe_same_user=true\nper_minute=99999\n{settings.read_text()}")
            rows = [*releasing(folder, address, rounds), *disclosing(folder, address, rounds)]
        rows += negotiating(folder, rounds)
        table(["With a simulated enclave", "Time", "Beside", "Its time", "Ratio"], rows)


if __name__ == "__main__":
    main()
