"""Options and output that several commands share. Their help loads it, so it imports little."""

from __future__ import annotations

import argparse
import re
import sys
from collections.abc import Callable, Sequence

from doorsign.cli import FINE, STOP
from doorsign.quoting import printable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import TypeVar

    from doorsign.files import Change
    from doorsign.signal import Signal

    Subcommands = argparse._SubParsersAction[argparse.ArgumentParser]
    T = TypeVar("T")

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}


def subcommand(
    commands: Subcommands, name: str, run: Callable[[argparse.Namespace], int]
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


def up_to(most: int) -> Callable[[str], int]:
    def read(text: str) -> int:
        if not text.isdecimal() or not 1 <= int(text) <= most:
            raise ValueError(f"it must be a whole number from 1 to {most}")
        return int(text)

    return explained(read)


@explained
def seconds(text: str) -> float:
    if not re.fullmatch(r"\d{1,9}(\.\d*)?|\.\d+", text):
        raise ValueError("write a number of seconds, such as 10 or 0.5")
    return float(text)


def seconds_in(text: str) -> float:
    compact = text.lower().replace(" ", "")
    if not re.fullmatch(r"0|(\d+(\.\d+)?[smhdw])+", compact):
        raise ValueError("write it as 90s, 15m, 1h30m or 2d")
    return sum(float(n) * _UNITS[unit] for n, unit in re.findall(r"([\d.]+)(\w)", compact))


@explained
def duration(text: str) -> float:
    if (total := seconds_in(text)) > 30 * _UNITS["d"]:
        raise ValueError("the limit is 30d")
    return total


def agrees(question: str) -> bool:
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def print_json(value: object) -> None:
    import json

    print(json.dumps(value))


def print_changes(
    changes: Sequence[Change], notes: Sequence[str], dry_run: bool, outcome: str, then: str = ""
) -> None:
    """What an install or an uninstall did, or would do."""
    for change in changes:
        print(change.action, change.path)
        if dry_run:
            print(change.diff + "\n")
    if dry_run:
        print("That was a dry run: nothing was changed.")
    else:
        print(f"{outcome}.{'' if changes else ' No file needed to change.'}{then}")
    for note in notes:
        print("note:", note)


def who(protocol: str | None, user: str | None, client: str | None) -> str:
    """An HTTP client may have no name, and admission sees no address."""
    return (user or "-") + ("" if protocol == "kubernetes" else f"@{client or 'local'}")


def signal_json(signal: Signal) -> dict[str, object]:
    return {"version": signal.version, "directive": signal.directive, "params": dict(signal.params)}


def signal_text(signal: Signal) -> str:
    words = [signal.directive, *(f"{key}={value}" for key, value in signal.params.items())]
    return printable("  ".join(words), limit=1200) + ("" if signal.in_force() else "  (expired)")


def status(deciding: Signal | None) -> int:
    return STOP if deciding and deciding.stops else FINE
