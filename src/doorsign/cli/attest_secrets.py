"""`doorsign attest collect`, `serve`, `release`, `hold`, `disclose` and `mcp`."""

import argparse
import json
import os
import signal
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

from doorsign import attest
from doorsign.attest import Collateral, Expectations, exchange, holder, memory, verifier
from doorsign.attest.evidence import NONCE_BYTES
from doorsign.attest.reading import files_in, read
from doorsign.cli import FINE, STOP, common
from doorsign.errors import DoorsignError

MAX_SECRETS = 100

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
    parser.add_argument(
        "--collateral", type=Path, action="append", default=[], metavar="FILE", help=words
    )


def add_expectations(parser: argparse.ArgumentParser) -> None:
    words = "what may be running, as `attest show` writes it"
    parser.add_argument("--expect", type=Path, required=True, metavar="FILE", help=words)
    add_collateral(parser)


def configure(commands: "common.Subcommands") -> None:
    name = common.explained(exchange.check_name)

    collecting = common.subcommand(commands, "collect", collect)
    collecting.add_argument("--out", type=Path, required=True, metavar="FILE")

    serving = common.subcommand(commands, "serve", serve)
    add = serving.add_argument
    add("--listen", required=True, metavar="ADDRESS", help=ADDRESS)
    add("--out", type=Path, required=True, metavar="DIR", help="each secret becomes a file here")
    add("--accept", type=name, action="append", metavar="NAME", help="take only these names")
    add("--once", action="store_true", help="exit after the first secret")
    add_collateral(serving)
    for command in collecting, serving:
        command.add_argument("--simulated", action="store_true", help="a fake enclave, for trials")

    releasing = common.subcommand(commands, "release", release)
    add = releasing.add_argument
    add("secret", type=Path, help="a file, or /dev/stdin")
    add("--to", required=True, metavar="ADDRESS", help=ADDRESS)
    add("--name", type=name, default="secret", help="its name there (default: secret)")
    patience = "for the evidence, and again for the receipt (default: %(default)s)"
    add("--timeout", type=common.seconds, default=exchange.DEADLINE, metavar="S", help=patience)
    add_expectations(releasing)

    common.subcommand(commands, "hold", hold).add_argument("settings", type=Path)

    disclosing = common.subcommand(commands, "disclose", disclose)
    disclosing.add_argument("secret", help="its name in the holder's settings")
    disclosing.add_argument("recipient", help="likewise")
    for command in disclosing, common.subcommand(commands, "mcp", mcp):
        words = "the holder's (default: %(default)s)"
        command.add_argument("--socket", type=Path, default=holder.SOCKET, help=words)
    for command in serving, releasing, disclosing:
        common.add_json(command)


def chosen_enclave(args: argparse.Namespace) -> attest.Enclave:
    if args.simulated:
        print("doorsign: this enclave is SIMULATED, and protects nothing", file=sys.stderr)
    return attest.SimulatedEnclave() if args.simulated else attest.hardware()


def offered_collateral(args: argparse.Namespace) -> list[bytes]:
    """The files that every sender gets, once they have been checked."""
    Collateral.load(*args.collateral)
    return [read(file) for file in files_in(args.collateral)]


def _as_daemon() -> threading.Event:
    """No core file will hold a secret. Returns an event that SIGTERM sets."""
    memory.forbid_core_dumps()
    stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    return stop


def collect(args: argparse.Namespace) -> int:
    """inside an enclave: write its evidence to a file, for `show` and `collateral`"""
    evidence, _ = chosen_enclave(args).attest(bytes(NONCE_BYTES), b"no key")
    args.out.write_bytes(evidence)
    return FINE


def serve(args: argparse.Namespace) -> int:
    """inside an enclave: prove it to whoever asks, and take their secrets"""
    enclave, stop, lock = chosen_enclave(args), _as_daemon(), threading.Lock()
    verifier.parse(enclave.attest(bytes(NONCE_BYTES), b"no key")[0])  # fail now, if at all
    recipient = attest.Recipient(enclave, offered_collateral(args))
    args.out.mkdir(0o700, parents=True, exist_ok=True)
    taken: list[str] = []

    def say(event: str, detail: str) -> None:
        line = json.dumps({"event": event, "detail": detail}) if args.json else f"{event} {detail}"
        with suppress(OSError):  # or else a sender would hear that a kept secret was declined
            print(line, flush=True)

    def take(delivery: attest.Delivery) -> bytes | None:
        file = args.out / delivery.name
        with lock:
            try:
                if args.accept and delivery.name not in args.accept:
                    raise DoorsignError("--accept does not list it")
                if len(taken) == (1 if args.once else MAX_SECRETS):
                    raise DoorsignError(f"{len(taken)} taken already")
                _create(file, delivery.secret)
            except (DoorsignError, OSError) as error:
                say("declined", f"{delivery.name}: {getattr(error, 'strerror', error)}")
                return None
            taken.append(delivery.name)
            say("received", str(file))
        if args.once:
            stop.set()
        return b""

    with attest.serve(recipient, args.listen, take) as address:
        say("listening", address)
        stop.wait()
    return FINE


def _create(file: Path, content: bytes) -> None:
    """Whole or not at all, and never in another's place."""
    with tempfile.NamedTemporaryFile(dir=file.parent, prefix=".") as draft:
        draft.write(content)
        draft.flush()
        os.fsync(draft.fileno())
        os.link(draft.name, file)


def release(args: argparse.Namespace) -> int:
    """send a secret to an enclave, if its fresh evidence verifies"""
    result = attest.release(
        read(args.secret),
        args.to,
        Expectations.load(args.expect),
        Collateral.load(*args.collateral),
        name=args.name,
        seconds=args.timeout,
        reply_seconds=args.timeout,
    )
    found = result.verification
    if args.json:
        facts = {"outcome": result.outcome, "problem": result.problem}
        checks = {"verified": False} if found is None else found.as_json()
        common.print_json({**facts, "signer": result.signer.hex(), **checks})
    else:
        if found is not None:
            print(found)
        print(_ENDINGS[result.outcome] + (f": {result.problem}." if result.problem else ""))
    return FINE if result else STOP


def hold(args: argparse.Namespace) -> int:
    """keep secrets out of an agent's reach, and disclose them on proof when it asks"""
    from doorsign.attest import settings

    stop, given = _as_daemon(), settings.load(args.settings)
    holding = attest.Holder(given.secrets, given.log)
    with holding.listening(given.socket, given.uids, given.per_minute):
        print(f"holding {', '.join(given.secrets)} on {given.socket}", flush=True)
        stop.wait()
    return FINE


def disclose(args: argparse.Namespace) -> int:
    """ask the holder to disclose a secret to a recipient"""
    verdict = attest.ask(args.secret, args.recipient, args.socket)
    if args.json:
        common.print_json({"outcome": verdict.outcome, "text": verdict.text})
    else:
        print(verdict)
    return FINE if verdict else STOP


def mcp(args: argparse.Namespace) -> int:
    """give an agent the disclose tool, as an MCP server on stdio"""
    from doorsign.agents import disclose

    return disclose.serve(args.socket)
