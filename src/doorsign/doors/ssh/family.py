"""The processes of an SSH session: write to their terminal, or end them."""

import asyncio
import os
import signal
import stat
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

KILL_AFTER = 0.5  # seconds that a terminated session's processes get to end by themselves

_PTS_MAJOR = 136


class Member(NamedTuple):
    pid: int
    parent: int
    session: int
    terminal: int
    born: int  # which tells it from a later process with its pid


def member(pid: int) -> Member | None:
    try:
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    except OSError:
        return None
    return Member(pid, int(fields[1]), int(fields[3]), int(fields[4]), int(fields[19]))


class Census:
    """One look at every process, for all of the sessions that a halt reaches."""

    def __init__(self) -> None:
        everyone = filter(None, (member(int(n)) for n in os.listdir("/proc") if n.isdecimal()))
        self._under: defaultdict[int, list[Member]] = defaultdict(list)
        self._ending: list[Member] = []
        for each in everyone:
            for pid in {each.pid, each.parent, each.session}:
                self._under[pid].append(each)

    def family(self, head: Member) -> list[Member]:
        """A process, its session and their descendants, eldest first. Not a detached daemon."""
        if not any((m.pid, m.born) == (head.pid, head.born) for m in self._under[head.pid]):
            return []
        found, queue = set(), [head.pid]
        for each in queue:
            new = [member for member in self._under[each] if member not in found]
            found.update(new)
            queue += [member.pid for member in new]
        return sorted(found, key=lambda member: member.born)

    def orphans(self, leader: Member) -> list[Member]:
        """What is left of a session whose leader has gone, unless its pid is now another's."""
        left = self._under[leader.pid]
        if any(member.pid == leader.pid for member in left):
            return []
        return [m for each in left if each.session == leader.pid for m in self.family(each)]

    def end(self, members: list[Member]) -> None:
        """All are stopped first, so that no script sees its command die and runs the next."""
        _send(members, signal.SIGSTOP, signal.SIGHUP, signal.SIGTERM, signal.SIGCONT)
        if not self._ending:
            asyncio.get_running_loop().call_later(KILL_AFTER, self._kill)
        self._ending += members

    def _kill(self) -> None:
        now = Census()  # they may have started others meanwhile
        _send({member for each in self._ending for member in now.family(each)}, signal.SIGKILL)


def stderr_of(pid: int) -> tuple[int, int] | None:
    """Which pipe it is, asked before the session's command can redirect it."""
    with suppress(OSError):
        if stat.S_ISFIFO((found := os.stat(f"/proc/{pid}/fd/2")).st_mode):
            return found.st_dev, found.st_ino
    return None


def tell(family: list[Member], stderr: tuple[int, int] | None, text: str) -> str | None:
    """Returns the channel that took it. Data is never written to, and nothing is waited for."""
    if stderr:
        paths = [f"/proc/{member.pid}/fd/2" for member in family]
        return "stderr" if any(_write(path, f"\n{text}", stderr) for path in paths) else None
    devices = [member.terminal for member in family if os.major(member.terminal) == _PTS_MAJOR]
    lines = f"\n{text}".replace("\n", "\r\n")
    return "terminal" if devices and _write(f"/dev/pts/{os.minor(devices[0])}", lines) else None


def _write(path: str, text: str, identity: tuple[int, int] | None = None) -> bool:
    with suppress(OSError):
        handle = os.open(path, os.O_PATH)  # the user decides what this is: look before opening
        try:
            found = os.fstat(handle)
            if identity in (None, (found.st_dev, found.st_ino)):
                flags = os.O_WRONLY | os.O_NONBLOCK | os.O_NOCTTY
                with open(os.open(f"/proc/self/fd/{handle}", flags), "wb", buffering=0) as file:
                    return bool(file.write(text.encode()))
        finally:
            os.close(handle)
    return False


def _send(family: Iterable[Member], *numbers: signal.Signals) -> None:
    """Each signal goes to all of them before the next does."""
    alive = [m for m in family if (now := member(m.pid)) and now.born == m.born]
    for number in numbers:
        for each in alive:
            with suppress(ProcessLookupError):
                os.kill(each.pid, number)
