"""What the commands on a state folder share. Each imports only what it comes to use."""

import argparse
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from doorsign.cli import common
from doorsign.errors import DoorsignError
from doorsign.quoting import printable

if TYPE_CHECKING:
    from doorsign.doors.console import Console
    from doorsign.doors.kubernetes.configmap import ConfigMap
    from doorsign.doors.roster import Presence
    from doorsign.doors.shelf import Shelf

T = TypeVar("T")


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--state-dir",
        type=Path,
        action="append",
        metavar="DIR",
        help="a door's; may be repeated (default: this user's usual one, and the SSH door's)",
    )
    common.add_json(parser)


def add_selectors(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    name, signal_id = common.explained(_user), common.explained(hex_id)
    add("--user", type=name, action="append", default=[], help="a login name; * is any text")
    add("--id", type=signal_id, action="append", default=[], help="the id in a session's signal")
    add("--agents", action="store_true", help="clients that declare themselves agents")
    add("--all", action="store_true", help="everyone, as with none of the above")


def add_configmap(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--configmap",
        type=common.explained(_configmap),
        metavar="NAMESPACE/NAME",
        help="in place of a state folder: the halts that pods mount, in kubectl's current context",
    )


def is_for_all(args: argparse.Namespace) -> bool:
    if args.all and (args.user or args.id or args.agents):
        raise DoorsignError("--all goes with no other selector")
    return not (args.user or args.id or args.agents)


def _user(text: str) -> str:
    if "," in text:
        raise ValueError("give --user once for each name")
    from doorsign.policy import values

    return values.pattern(text)


def hex_id(text: str) -> str:
    """A session's or a grant's."""
    name = text.strip().lower().removeprefix("id=")
    if len(name) != 16 or name.strip("0123456789abcdef"):
        raise ValueError("an id is 16 hexadecimal digits")
    return name


def _configmap(text: str) -> "ConfigMap":
    import logging

    from doorsign.doors.kubernetes.configmap import ConfigMap
    from doorsign.doors.kubernetes.named import Named

    logging.basicConfig(format="doorsign: %(message)s")
    return ConfigMap(Named.parse(text))


def consoles(args: argparse.Namespace) -> list["Console"]:
    """None, where a ConfigMap takes their place."""
    from doorsign.doors.console import Console

    if getattr(args, "configmap", None):
        if args.state_dir:
            raise DoorsignError("give --configmap or --state-dir, and not both")
        return []
    folders = args.state_dir or usual_folders()
    return list(map(Console, dict.fromkeys(folder.resolve() for folder in folders)))


def usual_folders(otherwise: Sequence[Path] = ()) -> Sequence[Path]:
    """This user's and the SSH door's, if they exist."""
    from doorsign.audit import default_state_dir
    from doorsign.doors.ssh.installation import Installation

    folders = [default_state_dir()]
    if ssh_door := Installation.find():
        folders.append(Path(ssh_door.state_dir))
    if not (found := [f for f in dict.fromkeys(folders) if f.exists()] or otherwise):
        ways = "use sudo, or " * bool(os.geteuid())
        raise DoorsignError(f"no door has run as this user: {ways}name its state folder")
    return found


def contents(shelf: "Shelf[T]") -> dict[str, T]:
    shelf.refresh()
    if why := shelf.faults.get(shelf.folder):  # it would look empty
        raise DoorsignError(f"can't read {shelf.folder}: {why}")
    for path, why in shelf.faults.items():
        warn(f"ignoring {path}: {why}")
    return shelf.items


def followed(
    desks: Sequence["Console"], done: Callable[["Presence"], bool]
) -> tuple[list["Presence"], bool]:
    """Wait for the running doors, and say on stderr if there are none or some are late."""
    from doorsign.doors.console import wait

    doors, late = wait(desks, done)
    if late:
        warn(f"{late} of the doors' processes haven't answered yet")
    elif not doors:
        folders = ", ".join(str(desk.state_dir) for desk in desks)
        warn(f"no door is running on {folders}; one will follow this at its start")
    return doors, not late


def warn(text: str) -> None:
    print(f"doorsign: {printable(text, 1000)}", file=sys.stderr)
