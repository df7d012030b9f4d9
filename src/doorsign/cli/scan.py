"""`doorsign scan`. Signals are printed as they are found, so a stream of any length fits."""

import argparse
import codecs
import json
import sys
from collections.abc import Iterator

from doorsign.cli import common
from doorsign.errors import DoorsignError
from doorsign.signal import Scanner, Signal, strictest
from doorsign.signal.scanner import BLOCK


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Exits 1 if a deny or a halt is in force."
    parser.add_argument("file", nargs="?", default="-", help="UTF-8 text (default: standard input)")
    common.add_json(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    deciding = None
    opening = lead = '{"signals": ['
    for signal in _signals(args.file):
        deciding = strictest([deciding, signal] if deciding else [signal])
        if args.json:
            sys.stdout.write(lead + json.dumps(common.signal_json(signal)))
            lead = ", "
        else:
            print(common.signal_text(signal))
    if args.json:
        directive = json.dumps(deciding and deciding.directive)
        print(f'{opening if lead is opening else ""}], "directive": {directive}}}')
    else:
        print(f"in force: {deciding.directive}" if deciding else "no signal in force")
    return common.status(deciding)


def _signals(file: str) -> Iterator[Signal]:
    scanner = Scanner()
    with open(0 if file == "-" else file, "rb") as stream:
        if stream.peek(2)[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):  # from PowerShell's >
            raise DoorsignError("this is UTF-16, which would hide any signal: save it as UTF-8")
        while chunk := stream.read1(BLOCK):
            yield from scanner.feed(chunk)
            sys.stdout.flush()
    yield from scanner.close()
