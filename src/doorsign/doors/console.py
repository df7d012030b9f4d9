"""The operator's side of a state folder: see its sessions, and put controls in or take them out."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from doorsign.doors import halts, roster
from doorsign.doors.roster import Presence
from doorsign.doors.shelf import Shelf
from doorsign.errors import DoorsignError

if TYPE_CHECKING:
    from doorsign.grants import Grant

PATIENCE = 2  # seconds
PATIENCE_FOR_CANCELS = 15
PATIENCE_PER_SESSION = 0.001  # a door answers only when each has been told, and recorded


class Console:
    def __init__(self, state_dir: Path) -> None:
        if not state_dir.is_dir():
            raise DoorsignError(f"{state_dir} is no folder: name the door's --state-dir")
        os.listdir(state_dir)  # without the right to, it would look empty
        self.state_dir = state_dir
        self.halts = halts.shelf(state_dir)

    @cached_property
    def grants(self) -> Shelf["Grant"]:
        from doorsign.doors import granting

        return granting.shelf(self.state_dir)

    def presences(self) -> list[Presence]:
        return roster.presences(self.state_dir)

    @contextmanager
    def as_owner(self) -> Iterator[None]:
        """Root writes as the folder's owner, who must read the files and could plant links."""
        folder = self.state_dir.stat()
        if os.geteuid() != 0 or folder.st_uid == 0:
            yield
            return
        group = os.getegid()
        os.setegid(folder.st_gid)
        os.seteuid(folder.st_uid)
        try:
            yield
        finally:
            os.seteuid(0)
            os.setegid(group)


def wait(
    consoles: Sequence[Console], done: Callable[[Presence], bool]
) -> tuple[list[Presence], int]:
    """The doors' processes that have followed a change, and how many still haven't."""
    start = time.monotonic()
    while True:
        running = [presence for console in consoles for presence in console.presences()]
        followed = list(filter(done, running))
        busy = sum(presence.ending > 0 for presence in followed)
        late = len(running) - len(followed) + busy
        patience: float = PATIENCE_FOR_CANCELS if busy else PATIENCE
        patience += PATIENCE_PER_SESSION * sum(len(presence.sessions) for presence in running)
        if not late or time.monotonic() > start + patience:
            return followed, late
        time.sleep(0.025)
