"""`doorsign grants add`, `list` and `remove`: the grants in a door's state folder."""

import argparse
import sys
from datetime import UTC, datetime

from doorsign.cli import FINE, STOP, common, controls
from doorsign.errors import DoorsignError


def configure(parser: argparse.ArgumentParser) -> None:
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, run in (("add", add), ("list", list_grants), ("remove", remove)):
        command = common.subcommand(commands, name, run)
        controls.add_options(command)
        if name == "add":
            command.add_argument("token", nargs="?", help="(default: standard input)")
        elif name == "remove":
            command.add_argument("id", type=common.explained(controls.hex_id), help="as listed")


def add(args: argparse.Namespace) -> int:
    """have the door answer a grant's user with warn in place of deny"""
    from doorsign import grants

    token = grants.find(
        args.token or sys.stdin.buffer.read(grants.MAX_TEXT + 1).decode(errors="replace")
    )
    grant, desks, now = grants.read(token), controls.consoles(args), datetime.now(UTC)
    grant.check_time(now)
    for desk in desks:
        over = [name for name, old in controls.contents(desk.grants).items() if old.until < now]
        with desk.as_owner():
            desk.grants.put(grant.id, token)
            for name in over:
                desk.grants.remove(name)
    doors, complete = controls.followed(desks, lambda door: grant.id in door.controls)
    trusted = not doors or any(grant.owner in door.owners for door in doors)
    ports = {each.rpartition(":")[2] for door in doors for each in door.listens}
    named = {str(target.port) for target in grant.targets if target.scheme == "postgres"}
    if named and ports and not named & ports:
        listening = f"the proxy listens on port {', '.join(sorted(ports))}"
        controls.warn(f"{listening}, so it counts only if the policy's hosts have its own")
    if args.json:
        common.print_json({**grant.terms, "trusted": trusted})
    else:
        print(grant)
    if not trusted:
        controls.warn(f"it won't count until a deny rule's owners list {grant.owner}")
    return FINE if complete and trusted else STOP


def list_grants(args: argparse.Namespace) -> int:
    """show those that have not ended"""
    held = {g for desk in controls.consoles(args) for g in controls.contents(desk.grants).values()}
    found = sorted((g for g in held if g.until > datetime.now(UTC)), key=lambda g: (g.until, g.id))
    if args.json:
        common.print_json({"grants": [grant.terms for grant in found]})
    else:
        print("\n".join(map(str, found)) or "There is no grant.")
    return FINE


def remove(args: argparse.Namespace) -> int:
    """end one early, for new sessions"""
    desks, removed = controls.consoles(args), set()
    for desk in desks:
        names = {name for name, g in controls.contents(desk.grants).items() if g.id == args.id}
        removed |= names
        with desk.as_owner():
            for name in names:
                desk.grants.remove(name)
    if not removed:
        raise DoorsignError("there is no grant with that id: see `doorsign grants list`")
    complete = controls.followed(desks, lambda door: removed.isdisjoint(door.controls))[1]
    if args.json:
        common.print_json({"removed": args.id})
    else:
        print("Removed. To stop sessions that are open, use `doorsign halt`.")
    return FINE if complete else STOP
