"""`doorsign halt`."""

import argparse
import getpass
import os
import pwd
import sys
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from doorsign.cli import FINE, STOP, common, controls
from doorsign.doors.ssh import processes
from doorsign.errors import DoorsignError
from doorsign.quoting import printable
from doorsign.signal.grammar import REASONS

if TYPE_CHECKING:
    from doorsign.doors.console import Console
    from doorsign.doors.halts import Halt
    from doorsign.doors.roster import Live


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "It holds until `doorsign resume`. Exempt users and your own session are spared."
    )
    controls.add_selectors(parser)
    add = parser.add_argument
    add("--terminate", action="store_true", help="also end their sessions, and refuse new ones")
    add(
        "--reason",
        choices=REASONS,
        default="operator-request",
        metavar="REASON",
        help="%(choices)s",
    )
    add("--yes", action="store_true", help="don't ask before terminating everyone's sessions")
    controls.add_options(parser)
    controls.add_configmap(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    desks = controls.consoles(args)
    any_user = any(not user.strip("*?") for user in args.user) and not (args.id or args.agents)
    everyone = controls.is_for_all(args) or any_user
    if everyone and args.terminate and not (args.yes or _confirmed(desks)):
        print("Nothing was changed.", file=sys.stderr)
        return STOP
    halt = _new_halt(args)
    if desks:
        return _give(halt, desks, args.json)
    args.configmap.put(halt)
    if args.json:
        common.print_json({"halt": halt.id, "configmap": str(args.configmap.named)})
    else:
        print(f"Halted {printable(halt.whom)}, in each pod once its kubelet has the change.")
        print(f"It holds until: doorsign resume {halt.id} --configmap {args.configmap.named}")
    return FINE


def _new_halt(args: argparse.Namespace) -> "Halt":
    from doorsign.doors.halts import Halt, Operator

    ancestors = list(processes.lineage(os.getpid()))
    return Halt(
        v=1,
        id=os.urandom(8).hex(),
        time=datetime.now(UTC),
        by=Operator(_operator(ancestors), os.uname().nodename, tuple(p.pid for p in ancestors)),
        users=tuple(args.user),
        ids=tuple(args.id),
        agents=args.agents,
        terminate=args.terminate,
        reason=args.reason,
    )


def _give(halt: "Halt", desks: list["Console"], as_json: bool) -> int:
    taken, failures = [], []
    for desk in desks:  # one folder's fault mustn't keep it from the others
        try:
            with desk.as_owner():
                desk.halts.put(halt.file_name, halt.encode())
            taken.append(desk)
        except OSError as error:
            failures.append(f"{desk.state_dir} did not take the halt: {error.strerror}")
    if not taken:
        raise DoorsignError("; ".join(failures))
    for failure in failures:
        controls.warn(failure)

    doors, complete = controls.followed(taken, lambda door: halt.file_name in door.controls)
    reached = sum(door.reached.get(halt.id, 0) for door in doors)
    exempt = sum(s.exempt and _selects(halt, s) for door in doors for s in door.live)
    if as_json:
        counts = {"reached": reached, "exempt": exempt, "doors": len(doors)}
        common.print_json({"halt": halt.id, **counts})
    else:
        fate = "terminated" if halt.terminate else "asked to stop"
        spared = f" Spared as exempt: {exempt}." * bool(exempt)
        print(f"Halted {printable(halt.whom)}. Open sessions {fate}: {reached}.{spared}")
        holds = "that session's connection" if halt.ids else "new sessions too"
        print(f"It holds for {holds}, until: doorsign resume {halt.id}")
        if halt.terminate and _selects(halt, None):
            print(f"{printable(halt.by.name)} can still log in by SSH.")
    return FINE if complete and not failures else STOP


def _selects(halt: "Halt", session: "Live | None") -> bool:
    """None stands for the operator's next login."""
    from doorsign.doors.halting import selects
    from doorsign.policy import Visit

    if not session:
        return selects(halt, Visit("ssh", halt.by.name))
    return selects(halt, Visit(session.protocol, session.user, agent=session.agent), [session.id])


def _operator(ancestors: list[processes.Process]) -> str:
    """The name that they logged in under, whatever sudo or su came between."""
    uids = [each.uid for each in ancestors]
    with suppress(OSError):
        uids.insert(0, int(Path("/proc/self/loginuid").read_text()))
    for uid in filter(None, uids):
        with suppress(KeyError, OverflowError):  # as an unset one does
            return pwd.getpwuid(uid).pw_name
    with suppress(KeyError, OSError):  # a container's user may have no name
        return os.environ.get("SUDO_USER") or getpass.getuser()
    return f"uid {os.getuid()}"


def _confirmed(desks: list["Console"]) -> bool:
    if not sys.stdin.isatty():
        raise DoorsignError("this would end everyone's sessions: name whose, or add --yes")
    count = sum(not s.exempt for desk in desks for door in desk.presences() for s in door.live)
    known = f" ({count} are open)" * bool(desks)
    return common.agrees(f"End everyone's sessions{known}, and refuse new ones until resume?")
