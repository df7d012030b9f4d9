"""`doorsign attest collect`, `serve`, `release`, `hold`, `disclose` and `mcp`."""

import argparse
import json
import sys
from contextlib import suppress
from typing import TYPE_CHECKING

from doorsign import attest
from doorsign.attest import defaults
from doorsign.cli import FINE, STOP, common
from doorsign.errors import DoorsignError

if TYPE_CHECKING:
    import threading

ADDRESS = "HOST:PORT, unix:PATH or vsock:CID:PORT"
_ENDINGS = {
    "released": "Released.",
    "refused": "Refused: nothing was sent.",
    "unreachable": "No evidence came, so nothing was sent",
    "declined": "The recipient verified, opened the secret, and declined to keep it.",
    "unconfirmed": "The secret was sealed and sent, but no receipt came",
}


def add_collateral(parser: argparse.ArgumentParser) -> None:
    words = "the vendor's certificates and lists, or a folder of them; may be repeated"
    parser.add_argument("--collateral", action="append", default=[], metavar="FILE", help=words)


def add_expectations(parser: argparse.ArgumentParser) -> None:
    words = "what may be running, as `attest show` writes it"
    parser.add_argument("--expect", required=True, metavar="FILE", help=words)
    add_collateral(parser)


def configure(commands: "common.Subcommands") -> None:
    collecting = common.subcommand(commands, "collect", collect)
    collecting.add_argument("--out", required=True, metavar="FILE")

    serving = common.subcommand(commands, "serve", serve)
    add = serving.add_argument
    add("--listen", required=True, metavar="ADDRESS", help=ADDRESS)
    add("--out", required=True, metavar="DIR", help="each secret becomes a file here")
    add("--accept", type=_name, action="append", metavar="NAME", help="take only these names")
    add("--once", action="store_true", help="exit after the first secret")
    add_collateral(serving)
    for command in collecting, serving:
        command.add_argument("--simulated", action="store_true", help="a fake enclave, for trials")

    releasing = common.subcommand(commands, "release", release)
    add = releasing.add_argument
    add("secret", help="a file, or /dev/stdin")
    add("--to", required=True, metavar="ADDRESS", help=ADDRESS)
    add("--name", type=_name, default="secret", help="its name there (default: secret)")
    patience = "for the evidence, and again for the receipt (default: %(default)s)"
    add("--timeout", type=common.seconds, default=defaults.DEADLINE, metavar="S", help=patience)
    add_expectations(releasing)

    common.subcommand(commands, "hold", hold).add_argument("settings", help="a TOML file")

    disclosing = common.subcommand(commands, "disclose", disclose)
    disclosing.add_argument("secret", help="its name in the holder's settings")
    disclosing.add_argument("recipient", help="likewise")
    for command in disclosing, common.subcommand(commands, "mcp", mcp):
        words = "the holder's (default: %(default)s)"
        command.add_argument("--socket", default=defaults.SOCKET, help=words)
    for command in serving, releasing, disclosing:
        common.add_json(command)


@common.explained
def _name(text: str) -> str:
    from doorsign.attest.exchange import check_name

    return check_name(text)


def demands(args: argparse.Namespace) -> "tuple[attest.Expectations, attest.Collateral]":
    return attest.Expectations.load(args.expect), attest.Collateral.load(*args.collateral)


def chosen_enclave(args: argparse.Namespace) -> "attest.Enclave":
    if args.simulated:
        print("doorsign: this enclave is SIMULATED, and protects nothing", file=sys.stderr)
    return attest.SimulatedEnclave() if args.simulated else attest.hardware()


def offered_collateral(args: argparse.Namespace) -> list[bytes]:
    """The files that every sender gets, once they have been checked."""
    from doorsign.attest.reading import files_in, read

    attest.Collateral.load(*args.collateral)
    return [read(file) for file in files_in(args.collateral)]


def say(args: argparse.Namespace, event: str, detail: str) -> None:
    """A server's line. It goes on serving, though nobody reads it or the disk be full."""
    line = json.dumps({"event": event, "detail": detail}) if args.json else f"{event} {detail}"
    with suppress(OSError):
        print(line, flush=True)


def _as_daemon() -> "threading.Event":
    """No core file will hold a secret. Returns an event that SIGTERM sets."""
    import signal
    import threading

    from doorsign.attest.memory import forbid_core_dumps

    forbid_core_dumps()
    stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    return stop


def collect(args: argparse.Namespace) -> int:
    """inside an enclave: write its evidence to a file, for `show` and `collateral`"""
    from doorsign.attest.exchange import trial

    evidence = trial(chosen_enclave(args))
    with open(args.out, "wb") as file:
        file.write(evidence)
    return FINE


def serve(args: argparse.Namespace) -> int:
    """inside an enclave: prove it to whoever asks, and take their secrets"""
    from doorsign.attest.exchange import trial
    from doorsign.attest.inbox import MAX_SECRETS, Inbox

    stop, recipient = _as_daemon(), attest.Recipient(chosen_enclave(args), offered_collateral(args))
    trial(recipient)
    inbox = Inbox(args.out, args.accept, room=1 if args.once else MAX_SECRETS)

    def take(delivery: attest.Delivery) -> bytes | None:
        try:
            say(args, "received", str(inbox.keep(delivery)))
        except (DoorsignError, OSError) as error:
            say(args, "declined", f"{delivery.name}: {getattr(error, 'strerror', error)}")
            return None
        if args.once:
            stop.set()
        return b""

    with attest.serve(recipient, args.listen, take) as address:
        say(args, "listening", address)
        stop.wait()
    return FINE


def release(args: argparse.Namespace) -> int:
    """send a secret to an enclave, if its fresh evidence verifies"""
    from doorsign.attest.reading import read

    given = read(args.secret), args.to, *demands(args)
    result = attest.release(*given, name=args.name, timeout=args.timeout)
    found = result.verification
    if args.json:
        facts = {"outcome": result.outcome, "problem": result.problem}
        evidence = None if found is None else found.as_json()
        common.print_json({**facts, "signer": result.signer.hex(), "evidence": evidence})
    else:
        if found is not None:
            print(found)
        print(_ENDINGS[result.outcome] + (f": {result.problem}." if result.problem else ""))
    return FINE if result else STOP


def hold(args: argparse.Namespace) -> int:
    """keep secrets out of an agent's reach, and disclose them on proof when it asks"""
    from doorsign.attest import holder, settings

    stop, given = _as_daemon(), settings.load(args.settings)
    holding = holder.Holder(given.secrets, given.log)
    with holding.listening(given.socket, given.uids, given.per_minute):
        print(f"holding {', '.join(given.secrets)} on {given.socket}", flush=True)
        stop.wait()
    return FINE


def disclose(args: argparse.Namespace) -> int:
    """ask the holder to disclose a secret to a recipient"""
    from doorsign.attest.asking import ask

    answer = ask(args.secret, args.recipient, args.socket)
    print(json.dumps(answer._asdict()) if args.json else answer.text)
    return FINE if answer.outcome == "released" else STOP


def mcp(args: argparse.Namespace) -> int:
    """give an agent the disclose tool, as an MCP server on stdio"""
    from doorsign.agents import disclose

    return disclose.serve(args.socket)
