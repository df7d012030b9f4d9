"""`doorsign attest show`, `verify` and `collateral`."""

import argparse
import re
import sys
from typing import TYPE_CHECKING

from doorsign import attest
from doorsign.attest import defaults
from doorsign.cli import FINE, STOP, attest_secrets, common

if TYPE_CHECKING:
    from datetime import datetime

_WARNING = """\
# Copied from evidence that has not been verified. These values are only as good as their source:
# compare them with those that your own build of the enclave gives.
"""


def configure(parser: argparse.ArgumentParser) -> None:
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    showing = common.subcommand(commands, "show", show)
    verifying = common.subcommand(commands, "verify", verify)
    fetching = common.subcommand(commands, "collateral", collateral)
    for command in showing, verifying, fetching:
        command.add_argument("evidence", help="a report, quote, document or token")
        common.add_json(command)
    attest_secrets.add_collateral(showing)
    attest_secrets.add_expectations(verifying)
    add = verifying.add_argument
    add("--at", type=_time, metavar="TIME", help="ISO 8601 or Unix seconds (default: now)")
    add("--nonce", type=_bytes, metavar="HEX", help="the nonce that the evidence must hold")
    add("--key", type=_bytes, metavar="HEX", help="the public key that the evidence must bind")
    add = fetching.add_argument
    add("--out", default="collateral", metavar="DIR", help="(default: collateral)")
    add("--from", dest="source", metavar="URL", help="a mirror, or a token's key set")
    add("--product", type=str.title, choices=defaults.PRODUCTS, help="for SEV-SNP")
    attest_secrets.configure(commands)


@common.explained
def _time(text: str) -> "datetime":
    from datetime import UTC, datetime

    try:
        given = text.strip().upper()
        if unix := re.fullmatch(r"@?(\d{9,10}(\.\d+)?)|(\d{13})", given):
            return datetime.fromtimestamp(float(unix[1] or int(unix[3]) / 1000), UTC)
        if re.match(r"\d{9}", given):  # 202701310900 is a date to one reader, and not to another
            raise ValueError
        time = datetime.fromisoformat(re.sub(r" ?(UTC|GMT)$", "Z", given))
        return time.replace(tzinfo=time.tzinfo or UTC).astimezone(UTC)
    except (ValueError, OverflowError, OSError):
        raise ValueError(
            f"{text!r} is not a time: write 2027-01-31, 2027-01-31T09:00+01:00 or Unix seconds"
        ) from None


@common.explained
def _bytes(text: str) -> bytes:
    from doorsign.attest.reading import hexadecimal

    return bytes.fromhex(hexadecimal(text))


def show(args: argparse.Namespace) -> int:
    """print an expectations file that pins this evidence's measurements"""
    from doorsign.attest import expectations, reading, verifier

    table = verifier.describe(reading.read(args.evidence), attest.Collateral.load(*args.collateral))
    if args.json:
        common.print_json(table)
    else:
        print(_WARNING + expectations.render(table), end="")
    if table.get("signing_keys") == []:
        advice = "run `doorsign attest collateral`, and show it again with --collateral"
        print(f"doorsign: to fill in signing_keys, {advice}", file=sys.stderr)
    return FINE


def verify(args: argparse.Namespace) -> int:
    """check evidence against expectations, offline"""
    from doorsign.attest.reading import read

    given = read(args.evidence), *attest_secrets.demands(args)
    found = attest.verify(*given, at=args.at, nonce=args.nonce, key=args.key)
    if args.json:
        common.print_json(found.as_json())
    else:
        print(found, "Verified." if found else "Refused.", sep="\n")
    return FINE if found else STOP


def collateral(args: argparse.Namespace) -> int:
    """download the vendor's certificates and lists for this evidence"""
    from pathlib import Path

    from doorsign import files
    from doorsign.attest.fetch import fetch
    from doorsign.attest.reading import read

    fetched = fetch(read(args.evidence), args.source, args.product)
    plan = {Path(args.out, name): files.File(content) for name, content in fetched.items()}
    with files.applied(plan):
        names = list(map(str, plan))
    if args.json:
        common.print_json({"files": names})
    else:
        print("\n".join(names) or "This evidence carries all that it needs.")
    return FINE
