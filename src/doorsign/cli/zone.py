"""`doorsign zone`."""

import argparse
import os
import sys

from doorsign import zone
from doorsign.cli import FINE, STOP, attest_secrets, common
from doorsign.quoting import printable
from doorsign.zone import defaults

API_KEY = "DOORSIGN_ZONE_API_KEY"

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
    for role in "inventor", "investor":
        add(f"--{role}", required=True, metavar="KEY", help="an Ed25519 .pub file, or fingerprint")
    add("--currency", type=str.upper, required=True, metavar="CODE", help="such as EUR")
    add("--model", required=True, metavar="NAME", help="as its server knows it")
    add("--model-url", required=True, metavar="URL", help="http://127.0.0.1:PORT/v1 or unix:/PATH")
    usual = " (default: %(default)s)"
    add("--rounds", type=int, default=defaults.ROUNDS, metavar="N", help=f"at most{usual}")
    add("--seconds", type=int, default=defaults.SECONDS, metavar="S", help=f"to bargain in{usual}")
    add("--wait", type=int, default=defaults.WAIT, metavar="S", help=f"for the second party{usual}")
    add("--simulated", action="store_true", help="a fake enclave, for trials")
    attest_secrets.add_collateral(serving)

    verifying = common.subcommand(commands, "verify", verify)
    joining = common.subcommand(commands, "join", join)
    for command in verifying, joining:
        command.add_argument("address", help=attest_secrets.ADDRESS)
    add = joining.add_argument
    add("--brief", required=True, metavar="FILE")
    add("--key", required=True, metavar="FILE", help="your Ed25519 private key")
    add("--out", required=True, metavar="DIR", help="for the terms and the invention")

    checking = common.subcommand(commands, "check", check)
    checking.add_argument("terms")
    checking.add_argument("--invention", metavar="FILE", help="check this too")

    for command in verifying, joining, checking:
        attest_secrets.add_expectations(command)
    for command in serving, verifying, joining:
        words = "allow a model outside the enclave, which sees the invention and both briefs"
        command.add_argument(defaults.UNSAFE, action="store_true", help=words)
    for command in serving, verifying, joining, checking:
        common.add_json(command)


def serve(args: argparse.Namespace) -> int:
    """inside an enclave: hold one negotiation between two keys, and exit"""
    chosen = {name: vars(args)[name] for name in zone.Charter.__struct_fields__}
    chosen["inventor"], chosen["investor"] = map(zone.fingerprint, (args.inventor, args.investor))
    charter, collateral = zone.Charter(**chosen), attest_secrets.offered_collateral(args)
    api_key = os.environ.get(API_KEY, "").strip()
    held = zone.Zone(charter, attest_secrets.chosen_enclave(args), collateral, api_key=api_key)
    held.run(args.listen, lambda address: attest_secrets.say(args, "listening", address))
    attest_secrets.say(args, "closed", "(only the parties are told the ending)")
    return FINE


def verify(args: argparse.Namespace) -> int:
    """check a zone's fresh evidence, and show its charter"""
    unsafe = args.unsafe_outside_model
    result = zone.verify(args.address, *attest_secrets.demands(args), unsafe_outside_model=unsafe)
    if not args.json:
        _show(result.verification, result.charter)
    return _end(result, args)


def join(args: argparse.Namespace) -> int:
    """verify a zone, seal your brief to it, and wait for the ending"""
    from pathlib import Path

    from doorsign.cli.grant import private_key
    from doorsign.zone.folder import reserved

    brief = zone.Brief.load(args.brief, unsafe_outside_model=args.unsafe_outside_model)
    demands, key = attest_secrets.demands(args), private_key(Path(args.key))

    def seated(verified: zone.Result) -> None:
        if not args.json:
            _show(verified.verification, verified.charter)
        print(f"Seated as the {brief.role}. Waiting for the ending.", file=sys.stderr, flush=True)

    with reserved(Path(args.out)) as keep:
        result = zone.join(args.address, brief, key, *demands, seated=seated, keep=keep)
    if result.outcome == "refused" and not args.json:
        _show(result.verification, result.charter)
    return _end(result, args)


def check(args: argparse.Namespace) -> int:
    """check a deal's signed terms, offline"""
    import msgspec

    from doorsign.attest.reading import read

    signed = zone.SignedTerms.parse(read(args.terms))
    sold = None if args.invention is None else read(args.invention)
    finding = signed.check(*attest_secrets.demands(args), invention=sold)
    found, faults = finding.verification, finding.faults
    if args.json:
        terms = None if faults else msgspec.to_builtins(signed.terms)
        facts = {"verified": not faults, "faults": faults, "terms": terms}
        common.print_json({**facts, "evidence": found.as_json()})
    else:
        _show(found, None if faults else signed.terms)
        print(f"Refused: {'; '.join(faults)}." if faults else "The terms are genuine.")
    return STOP if faults else FINE


def demo(args: argparse.Namespace) -> int:
    """see a deal and no deal, with no key, model or network"""
    from doorsign.zone.demo import tell

    tell()
    return FINE


def _show(*parts: object) -> None:
    for part in parts:
        if part is not None:
            print(part, end="\n\n", flush=True)


def _end(result: "zone.Result", args: argparse.Namespace) -> int:
    import msgspec

    found, terms = result.verification, result.deal.signed.terms if result.deal else None
    if args.json:
        facts = {"outcome": result.outcome, "problem": result.problem}
        signed = msgspec.to_builtins({"charter": result.charter, "terms": terms})
        evidence = None if found is None else found.as_json()
        common.print_json({**facts, **signed, "evidence": evidence})
    else:
        print(_ENDINGS[result.outcome].format(printable(result.problem, 1000)))
        if terms:
            print(f"The price is {terms.price:,} {terms.charter.currency}. See {args.out}.")
    return FINE if result else STOP
