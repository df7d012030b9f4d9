"""Signing and verifying a grant, beside `ssh-keygen -Y` and one bare Ed25519 operation."""

import sys
import tempfile
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks import interleaved, ratio, table, timed
from doorsign import grants
from doorsign.cli.grant import private_key
from tests.support import run
from tests.support.grants import Owner

PROGRAM = Path(sys.executable).with_name("doorsign")
SIZES = {"1 target": 1, "100 targets": 100}


def compare(name, ours, theirs, rounds):
    a, b = interleaved({"ours": timed(ours), "theirs": timed(theirs)}, rounds).values()
    return [name, f"{median(a) * 1000:.2f} ms", f"{median(b) * 1000:.2f} ms", f"{ratio(a, b):.1f}"]


def targets(count):
    return [f"ssh://web{number}.example" for number in range(count)]


def by_command(folder, owner):
    (folder / "signers").write_text(f"owner {owner.public}\n")
    peer = ("-n", "grant", "-f")
    for size, count in SIZES.items():
        terms = ("--user=app", "--why=ticket 7", *(f"--target={each}" for each in targets(count)))
        sign = partial(run, PROGRAM, "grant", "--key", owner.key, *terms)
        token = sign().stdout
        peer_sign = partial(run, "ssh-keygen", "-Y", "sign", *peer, owner.key, input=token)
        yield compare(f"`grant`, {size}", sign, peer_sign, 15)

        (folder / "signature").write_text(peer_sign().stdout)
        check = (
            "-Y",
            "verify",
            *peer,
            folder / "signers",
            "-I",
            "owner",
            "-s",
            folder / "signature",
        )
        peer_verify = partial(run, "ssh-keygen", *check, input=token)
        add = partial(run, PROGRAM, "grants", "add", "--state-dir", folder, input=token)
        yield compare(f"`grants add`, {size}", add, peer_verify, 15)

    key, listing = (
        private_key(owner.key),
        partial(run, PROGRAM, "grants", "list", "--state-dir", folder),
    )
    yield compare("`grants list`, 2 grants", listing, peer_verify, 15)
    for number in range(998):
        token = grants.sign(key, f"user{number}", targets(1), 3600, "ticket 7")
        (folder / f"grants/{number}").write_text(token)
    yield compare("`grants list`, 1,000 grants", listing, peer_verify, 5)


def by_library(key):
    for size, count in SIZES.items():
        sign = partial(grants.sign, key, "app", targets(count), 3600, "ticket 7")
        data = (token := sign()).encode()
        yield compare(f"`grants.sign`, {size}", sign, partial(key.sign, data), 200)
        verify = partial(key.public_key().verify, key.sign(data), data)
        yield compare(f"`grants.read`, {size}", partial(grants.read, token), verify, 200)


def main():
    with tempfile.TemporaryDirectory() as name:
        owner = Owner(folder := Path(name))
        table(
            ["Command", "doorsign", "`ssh-keygen -Y`, once", "Ratio"], [*by_command(folder, owner)]
        )
        table(
            ["Library", "doorsign", "Ed25519 alone", "Ratio"], [*by_library(private_key(owner.key))]
        )


if __name__ == "__main__":
    main()
