"""`doorsign resume`."""

import argparse
from typing import TYPE_CHECKING

from doorsign.cli import FINE, STOP, common, controls
from doorsign.errors import DoorsignError
from doorsign.quoting import printable

if TYPE_CHECKING:
    from doorsign.doors.halts import Halt


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Name a halt by its id, or as it was given. With neither, all are ended."
    parser.add_argument("halt", nargs="?", help="its id, as `doorsign sessions` shows")
    controls.add_selectors(parser)
    controls.add_options(parser)
    controls.add_configmap(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    configmap, desks = args.configmap, controls.consoles(args)
    if args.halt is not None and (args.all or not controls.is_for_all(args)):
        raise DoorsignError("name a halt by its id or by its selectors, and not both")
    every = controls.is_for_all(args) and args.halt is None

    def is_named(halt: "Halt") -> bool:
        given = ({*args.user}, {*args.id}, args.agents)
        same = given == ({*halt.users}, {*halt.ids}, halt.agents)
        return halt.id == args.halt.strip().lower() if args.halt is not None else same

    ended: dict[str, Halt] = {}
    standing: dict[str, Halt] = {}
    if configmap:
        entries = configmap.halts()
        for name, entry in entries.items():
            if entry:
                (ended if every or is_named(entry) else standing)[name] = entry
        configmap.remove(entries if every else ended)
    for desk in desks:
        for name, halt in controls.contents(desk.halts).items():
            (ended if every or is_named(halt) else standing)[name] = halt
        unreadable = [path.name for path in desk.halts.faults]
        with desk.as_owner():
            for name in [*ended, *unreadable * every]:
                desk.halts.remove(name)
    still = "; ".join(f"{halt.id} for {printable(halt.whom)}" for halt in standing.values())
    if not (ended or every):
        raise DoorsignError(f"no halt was given in that way. In force: {still or 'none'}")
    complete = True
    if ended and desks:
        complete = controls.followed(desks, lambda d: ended.keys().isdisjoint(d.controls))[1]
    if args.json:
        ids = ([halt.id for halt in halts.values()] for halts in (ended, standing))
        common.print_json(dict(zip(("resumed", "in_force"), ids, strict=True)))
    else:
        for halt in ended.values():
            print(f"Resumed {printable(halt.whom)}.")
        print(f"Still in force: {still}" if still else "No halt is in force.")
    return FINE if complete else STOP
