"""A state folder: its log, its controls, and what its running doors say of themselves."""

import re
import shlex
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from doorsign.audit import FILE_NAME
from doorsign.doctor import machine
from doorsign.doctor.finding import Check, Finding, listed
from doorsign.doors.console import Console, wait

RECENT = 1 << 24  # the bytes at the log's end that are searched
_LOST = re.compile(rb'"event":"lost","host":"[^"]*","count":(\d+)')


def examine(console: Console) -> Iterator[Finding]:
    folder, doors = console.state_dir, console.presences()
    subject = f"state folder {folder}"

    check = Check(subject, "lost records")
    if lost := max(sum(door.lost for door in doors), sum(map(int, _LOST.findall(_log(folder))))):
        fix = f"make room for {folder / FILE_NAME}, and see that the door's user owns it"
        yield check.warning(f"at least {lost} audit records were lost", fix)
    else:
        yield check.ok("neither a running door nor the log's end counts any")

    check, faults = Check(subject, "controls"), []
    for shelf in (console.halts, console.grants):
        shelf.refresh()
        faults += [f"{path} ({why})" for path, why in shelf.faults.items()]
    if faults:
        yield check.failed(f"doors ignore {listed(faults)}", "remove it, and give it again")
    elif unread := _unread(console):
        fix = "give the file to the user that the door runs as"
        yield check.failed(f"a running door hasn't read {listed(unread)}", fix)
    else:
        yield check.ok("every halt and grant can be read")

    for halt in console.halts.items.values():
        cause = f"{halt.by.name} halted {halt.whom} at {halt.time:%Y-%m-%d %H:%M %Z}, and it stands"
        resume = shlex.join(["doorsign", "resume", halt.id, "--state-dir", str(folder)])
        yield Check(subject, "halt").warning(cause, f"once it has served: {resume}")


def _unread(console: Console) -> list[str]:
    """Root can read a control that the door's own user can't."""
    names = {*console.halts.items, *console.grants.items}
    late = wait([console], lambda door: names <= set(door.controls))[1]
    doors = console.presences() if late else []
    return sorted(name for door in doors for name in names - set(door.controls))


def record(check: Check, signal_id: str, folder: Path | None) -> Finding:
    """Whether the signal that a client has just seen is in its door's log."""
    if not folder:
        fix = "run doctor on the door's machine, with sudo or its --state-dir"
        return check.skipped(f"the log that should hold id={signal_id} isn't at hand", fix)
    deadline = time.monotonic() + 1  # a door answers first, and writes afterwards
    while f'"id":"{signal_id}"'.encode() not in _log(folder):
        if time.monotonic() > deadline:
            fix = "make room on its disk, and see that it is a file of the door's user"
            return check.failed(f"{folder / FILE_NAME} has no record of id={signal_id}", fix)
        time.sleep(0.1)
    return check.ok(f"{folder / FILE_NAME} has id={signal_id}")


def _log(folder: Path) -> bytes:
    with suppress(FileNotFoundError):
        return machine.tail(folder / FILE_NAME, RECENT)
    return b""
