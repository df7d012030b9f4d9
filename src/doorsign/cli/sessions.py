"""`doorsign sessions`."""

import argparse
from datetime import UTC
from typing import TYPE_CHECKING

from doorsign.cli import FINE, common, controls
from doorsign.quoting import printable

if TYPE_CHECKING:
    from doorsign.doors.roster import Live

_ROW = "{:16}  {:19}  {:10}  {:8}  {:7}  {}"


def configure(parser: argparse.ArgumentParser) -> None:
    controls.add_options(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    import msgspec

    desks = controls.consoles(args)
    doors = [door for desk in desks for door in desk.presences()]
    seen = sorted(((s, door.host) for door in doors for s in door.live), key=lambda p: p[0].went_on)
    once = {session.id: (session, host) for session, host in seen}  # several workers may hold one
    live = sorted(once.values(), key=lambda pair: pair[0].since)
    halts = [(h, desk.state_dir) for desk in desks for h in controls.contents(desk.halts).values()]
    halts.sort(key=lambda pair: pair[0].time)
    if unlisted := sum(door.unlisted for door in doors):
        controls.warn(f"a door's disk is full, so {unlisted} open sessions are not listed")
    if args.json:
        sessions = [msgspec.to_builtins(session) | {"host": host} for session, host in live]
        standing = msgspec.to_builtins([*dict(halts)])
        common.print_json({"sessions": sessions, "halts": standing, "doors": len(doors)})
        return FINE
    if not doors:
        controls.warn("no door is running on that state folder")
    print(_ROW.format("ID", "SINCE (UTC)", "DOOR", "SIGNAL", "WENT ON", "WHO"))
    several = len({door.host for door in doors}) > 1
    for session, host in live:
        print(printable(_row(session) + f" on={host}" * several, limit=400))
    for halt, folder in halts:
        given = f"{halt.time.astimezone(UTC):%Y-%m-%d %H:%M:%S} by {halt.by.name}"
        whom = halt.whom + ", terminating" * halt.terminate
        print(printable(f"Halt {halt.id}: {whom} ({given}, in {folder})"))
    return FINE


def _row(session: "Live") -> str:
    extras = {"db": session.database, "app": session.application, "grant": session.grant}
    who = common.who(session.protocol, session.user, session.client)
    who += "".join(f" {key}={value}" for key, value in extras.items() if value)
    signal = session.directive or ("exempt" if session.exempt else "-")
    went_on = ("yes" if session.went_on else "no") if session.directive else "-"
    since = f"{session.since.astimezone(UTC):%Y-%m-%d %H:%M:%S}"
    return _ROW.format(
        session.id, since, session.protocol, signal, went_on, who + " (agent)" * session.agent
    )
