"""`doorsign zone`."""

import argparse
import fcntl
import os
import sys
import tempfile
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from doorsign import attest, files, zone
from doorsign.attest import Collateral, Expectations
from doorsign.attest.reading import read
from doorsign.cli import FINE, STOP, attest_secrets, common, grant
from doorsign.errors import DoorsignError
from doorsign.quoting import printable
from doorsign.zone import charter

API_KEY = "DOORSIGN_ZONE_API_KEY"
TERMS, INVENTION = "terms.json", "invention.txt"

_ENDINGS = {
    "verified": "Verified. Nothing was sent.",
    "deal": "Deal.",
    "no deal": "No deal.",
    "refused": "Refused, and nothing was sent: {}.",
    "unreachable": "No zone answered, so nothing was sent: {}.",
    "declined": "The zone declined the brief: {}.",
}


def configure(parser: argparse.ArgumentParser) -> None:
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    common.subcommand(commands, "demo", demo)

    serving = common.subcommand(commands, "serve", serve)
    add = serving.add_argument
    add("--listen", required=True, metavar="ADDRESS", help=attest_secrets.ADDRESS)
    for role in charter.OTHER:
        add(f"--{role}", required=True, metavar="KEY", help="an Ed25519 .pub file, or fingerprint")
    add("--currency", type=str.upper, required=True, metavar="CODE", help="such as EUR")
    add("--model", required=True, metavar="NAME", help="as its server knows it")
    add("--model-url", required=True, metavar="URL", help="http://127.0.0.1:PORT/v1 or unix:/PATH")
    usual = " (default: %(default)s)"
    add("--rounds", type=int, default=charter.ROUNDS, metavar="N", help=f"at most{usual}")
    add("--seconds", type=int, default=charter.SECONDS, metavar="S", help=f"to bargain in{usual}")
    add("--wait", type=int, default=charter.WAIT, metavar="S", help=f"for the second party{usual}")
    add("--simulated", action="store_true", help="a fake enclave, for trials")
    attest_secrets.add_collateral(serving)

    verifying = common.subcommand(commands, "verify", verify)
    joining = common.subcommand(commands, "join", join)
    for command in verifying, joining:
        command.add_argument("address", help=attest_secrets.ADDRESS)
    add = joining.add_argument
    add("--brief", type=Path, required=True, metavar="FILE")
    add("--key", type=Path, required=True, metavar="FILE", help="your Ed25519 private key")
    add("--out", type=Path, required=True, metavar="DIR", help=f"for {TERMS} and {INVENTION}")

    checking = common.subcommand(commands, "check", check)
    checking.add_argument("terms", type=Path)
    checking.add_argument("--invention", type=Path, metavar="FILE", help="check this too")

    for command in verifying, joining, checking:
        attest_secrets.add_expectations(command)
    for command in serving, verifying, joining:
        words = "allow a model outside the enclave, which sees the invention and both briefs"
        command.add_argument(charter.UNSAFE, action="store_true", help=words)
    for command in serving, verifying, joining, checking:
        common.add_json(command)


def serve(args: argparse.Namespace) -> int:
    """inside an enclave: hold one negotiation between two keys, and exit"""
    chosen = {name: vars(args)[name] for name in zone.Charter.__struct_fields__}
    for role in charter.OTHER:
        chosen[role] = zone.key_name(chosen[role])
    rules = zone.Charter(**chosen)
    collateral = attest_secrets.offered_collateral(args)

    def say(event: str, detail: str) -> None:
        common.print_json({"event": event, "detail": detail}) if args.json else print(event, detail)
        sys.stdout.flush()

    api_key = os.environ.get(API_KEY, "").strip()
    held = zone.Zone(rules, attest_secrets.chosen_enclave(args), collateral, api_key)
    held.run(args.listen, lambda address: say("listening", address))
    say("closed", "(only the parties are told the ending)")
    return FINE


def verify(args: argparse.Namespace) -> int:
    """check a zone's fresh evidence, and show its charter"""
    unsafe = args.unsafe_outside_model
    outcome = zone.verify(args.address, *_demands(args), unsafe_outside_model=unsafe)
    if not args.json:
        _show(outcome.verification, outcome.charter)
    return _end(outcome, args)


def join(args: argparse.Namespace) -> int:
    """verify a zone, seal your brief to it, and wait for the ending"""
    brief, demands = zone.Brief.load(args.brief, args.unsafe_outside_model), _demands(args)
    key = grant.private_key(args.key)

    def seated(verified: zone.Outcome) -> None:
        if not args.json:
            _show(verified.verification, verified.charter)
        print(f"Seated as the {brief.role}. Waiting for the ending.", file=sys.stderr, flush=True)

    def keep(deal: zone.Deal) -> None:
        files.write(args.out / INVENTION, files.File(deal.invention, 0o600))
        files.write(args.out / TERMS, files.File(deal.signed.as_file(), 0o600))

    with _reserved(args.out):
        outcome = zone.join(args.address, brief, key, *demands, seated=seated, keep=keep)
    if outcome.ending == "refused" and not args.json:
        _show(outcome.verification, outcome.charter)
    return _end(outcome, args)


def check(args: argparse.Namespace) -> int:
    """check a deal's signed terms, offline"""
    signed = zone.SignedTerms.parse(read(args.terms))
    found, faults = signed.check(*_demands(args), read(args.invention) if args.invention else None)
    if args.json:
        terms = None if faults else msgspec.to_builtins(signed.terms)
        facts = {"valid": not faults, "faults": faults, "terms": terms}
        common.print_json({**facts, "evidence": found.as_json()})
    else:
        _show(found, None if faults else signed.terms)
        print(f"Refused: {'; '.join(faults)}." if faults else "The terms are genuine.")
    return STOP if faults else FINE


def demo(args: argparse.Namespace) -> int:
    """see a deal and no deal, with no key, model or network"""
    from doorsign.zone import demo as story

    def say(text: object) -> None:
        print(textwrap.indent(str(text), "    "), flush=True)

    print("The enclave is SIMULATED, so it protects nothing. The agents are SCRIPTED, not models.")
    print("Their moves are shown here. A real zone shows them to nobody.")
    for number, cap in enumerate(story.CAPS, 1):
        print(f"\n{number}. The inventor's floor is {story.FLOOR:,}; the investor's cap, {cap:,}\n")
        say("Each verifies the zone with a fresh nonce, and seals its brief to it.")
        outcomes = story.negotiate(cap, say)
        for role, outcome in outcomes.items():
            say(f"The {role} is told: {outcome.ending}")
        if deal := outcomes["investor"].deal:
            faults = deal.signed.check(story.ENCLAVE.expectations(), None, deal.invention)[1]
            say(f"\nThe investor opens: {deal.invention.decode().strip()}")
            say(f"\nThe signed terms are {'refused' if faults else 'genuine'}:")
            say(deal.signed.terms)
        else:
            say("\nThat is all that either learns. The investor never sees the invention.")
    return FINE


@contextmanager
def _reserved(folder: Path) -> Iterator[None]:
    """A deal comes only once, so make sure beforehand that it has a place, and takes no other's."""
    folder.mkdir(0o700, parents=True, exist_ok=True)
    lock = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise DoorsignError(f"another join is using {folder}: give --out another") from None
        for name in TERMS, INVENTION:
            if os.path.lexists(folder / name):
                raise DoorsignError(f"{folder / name} exists: give --out another folder")
        tempfile.TemporaryFile(dir=folder).close()
        yield
    finally:
        os.close(lock)


def _demands(args: argparse.Namespace) -> tuple[Expectations, Collateral]:
    return Expectations.load(args.expect), Collateral.load(*args.collateral)


def _show(*parts: attest.Verification | zone.Charter | zone.Terms | None) -> None:
    for part in parts:
        if part is not None:
            print(part, end="\n\n", flush=True)


def _end(outcome: zone.Outcome, args: argparse.Namespace) -> int:
    found, terms = outcome.verification, outcome.deal.signed.terms if outcome.deal else None
    if args.json:
        facts = {"outcome": outcome.ending, "problem": outcome.problem}
        signed = msgspec.to_builtins({"charter": outcome.charter, "terms": terms})
        evidence = None if found is None else found.as_json()
        common.print_json({**facts, **signed, "evidence": evidence})
    else:
        print(_ENDINGS[outcome.ending].format(printable(outcome.problem, 1000)))
        if terms:
            where = f"{args.out / TERMS} and {args.out / INVENTION}"
            print(f"The price is {terms.price:,} {terms.charter.currency}. See {where}.")
    return FINE if outcome else STOP
