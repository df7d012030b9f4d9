"""Options and output that several commands share."""

import argparse
import json
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from doorsign.cli import FINE, STOP
from doorsign.quoting import printable
from doorsign.signal import Signal

if TYPE_CHECKING:
    Subcommands = argparse._SubParsersAction[argparse.ArgumentParser]

T = TypeVar("T")


def subcommand(
    commands: "Subcommands", name: str, run: Callable[[argparse.Namespace], int]
) -> argparse.ArgumentParser:
    """A subcommand whose help is its function's docstring."""
    parser = commands.add_parser(name, help=run.__doc__, description=run.__doc__)
    parser.set_defaults(run=run)
    return parser


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def explained(read: Callable[[str], T]) -> Callable[[str], T]:
    """An argument type whose own error message is shown, in place of argparse's."""

    def convert(text: str) -> T:
        try:
            return read(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return convert


@explained
def seconds(text: str) -> float:
    if not 0 <= (number := float(text)) < math.inf:
        raise ValueError("it must be a number of seconds, and not negative")
    return number


def print_json(value: object) -> None:
    print(json.dumps(value))


def signal_json(signal: Signal) -> dict[str, object]:
    return {"version": signal.version, "directive": signal.directive, "params": dict(signal.params)}


def signal_text(signal: Signal) -> str:
    words = [signal.directive, *(f"{key}={value}" for key, value in signal.params.items())]
    return printable("  ".join(words), limit=1200) + ("" if signal.in_force() else "  (expired)")


def status(deciding: Signal | None) -> int:
    return STOP if deciding and deciding.stops else FINE
