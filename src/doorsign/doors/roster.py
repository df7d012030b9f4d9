"""A door's live sessions. Each of its processes keeps a file of them in `sessions/`.

The files are for commands that run beside the door. They are rewritten at will, and a door that
can't write its own goes on working. Commands import this, so it leaves out the policy and the log.
"""

import os
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import msgspec

from doorsign.doors.shelf import BLOCK, DISK_FULL

if TYPE_CHECKING:
    from doorsign.doors.session import Session

HEARTBEAT = 1  # seconds
STALE = 5  # with no heartbeat for this long, a process is taken for dead
_FORGOTTEN = 3600
_COMMANDS = {b"proxy", b"recorder", b"webhook"}  # the doors that are processes of their own


class Live(msgspec.Struct, frozen=True):
    id: str
    since: datetime
    protocol: str
    user: str | None
    client: str | None
    database: str | None
    application: str | None
    agent: bool
    directive: str | None
    exempt: bool
    went_on: bool
    halt: str | None
    grant: str | None


class Presence(msgspec.Struct):
    """After an upgrade, a door may be older than the command: a new field needs a default."""

    v: Literal[1]
    host: str
    pid: int
    door: str  # the same for the workers of one door
    controls: list[str]  # the files in halts/ and grants/ that it has acted on
    owners: list[str]  # the keys whose grants its policy takes
    reached: dict[str, int]  # how many open sessions each halt has found
    records: list[tuple[str, str, str, int]]  # protocol, event, directive, and how many
    lost: int
    sessions: list[msgspec.Raw]
    policy_is_current: bool = True  # false while an edit of the policy is being ignored
    listens: list[str] = []  # a proxy's addresses, as they are bound
    upstream: str | None = None
    ending: int = 0  # terminated sessions whose queries are still to be cancelled
    unlisted: int = 0  # open sessions for which a full disk has no room in this file

    @property
    def count(self) -> int:
        return len(self.sessions) + self.unlisted

    @property
    def live(self) -> list[Live]:
        return [msgspec.json.decode(entry, type=Live) for entry in self.sessions]


class Roster:
    def __init__(self) -> None:
        self.door = os.urandom(4).hex()
        self.reached: Counter[str] = Counter()
        self.ending = 0
        self._entries: dict[Session, msgspec.Raw | None] = {}  # each is encoded once
        self._file: Path | None = None
        self._written = b""
        self._beat = 0.0

    def __iter__(self) -> Iterator["Session"]:
        return iter(list(self._entries))

    def join(self, session: "Session") -> None:
        session.roster = self
        self._entries[session] = None

    def changed(self, session: "Session") -> None:
        if session in self._entries:
            self._entries[session] = None

    def leave(self, session: "Session") -> None:
        self._entries.pop(session, None)

    def forget(self) -> None:
        """After a fork: the sessions and the file are the parent's."""
        self._entries, self._file = {}, None

    def entries(self) -> list[msgspec.Raw]:
        for session in [session for session, entry in self._entries.items() if entry is None]:
            self._entries[session] = msgspec.Raw(msgspec.json.encode(_live(session)))
        return [entry for entry in self._entries.values() if entry is not None]

    def publish(self, state_dir: Path, presence: Presence) -> None:
        folder, content = state_dir / "sessions", msgspec.json.encode(presence)
        file = folder / f"{self.door}-{presence.pid}.json"
        with suppress(OSError):
            if file != self._file:
                self.withdraw()  # from a state folder that it has left
                self._file, self._written = file, b""
                _sweep(folder)
            if content != self._written or not file.exists():
                folder.mkdir(mode=0o700, exist_ok=True)
                self._written = _write(file, content, presence)
        if time.monotonic() > self._beat + HEARTBEAT:  # which works on a full disk too
            self._beat = time.monotonic()
            with suppress(OSError):
                os.utime(file)

    def withdraw(self) -> None:
        if self._file:
            with suppress(OSError):
                self._file.unlink()


def presences(state_dir: Path) -> list[Presence]:
    """One for each running process of a door that uses this folder, even if it hangs here."""
    fresh: list[Presence] = []
    stale: list[Presence] = []
    for file in (state_dir / "sessions").glob("[!.]*.json"):
        with suppress(FileNotFoundError, msgspec.DecodeError):
            (fresh if file.stat().st_mtime > time.time() - STALE else stale).append(_read(file))
    taken = {(each.host, each.pid) for each in fresh}  # a restarted container has the same pids
    return fresh + [p for p in stale if (p.host, p.pid) not in taken and _runs_here(p)]


def _write(file: Path, content: bytes, presence: Presence) -> bytes:
    """Returns what fitted. Each file keeps room, so that a halt can be confirmed on a full disk."""
    draft = file.with_name(f".{file.name}")
    try:
        draft.write_bytes(content + b" " * BLOCK)
        draft.replace(file)
    except OSError as error:
        draft.unlink(missing_ok=True)
        if error.errno not in DISK_FULL:
            raise
        if len(content) > (room := file.stat().st_size):
            brief = msgspec.structs.replace(presence, sessions=[], unlisted=len(presence.sessions))
            content = msgspec.json.encode(brief)
        with file.open("r+b") as in_place:
            in_place.write(content.ljust(room))
    return content


def _read(file: Path) -> Presence:
    with suppress(msgspec.DecodeError):
        return msgspec.json.decode(file.read_bytes(), type=Presence)
    time.sleep(0.01)  # it may have been caught half written, in place
    return msgspec.json.decode(file.read_bytes(), type=Presence)


def _runs_here(presence: Presence) -> bool:
    try:
        command = Path(f"/proc/{presence.pid}/cmdline").read_bytes().split(b"\0")
    except OSError:
        return False
    return presence.host == os.uname().nodename and not _COMMANDS.isdisjoint(command)


def _sweep(folder: Path) -> None:
    for file in folder.glob("*.json"):
        if file.stat().st_mtime < time.time() - _FORGOTTEN:
            file.unlink(missing_ok=True)


def _live(session: "Session") -> Live:
    visit, (rule, exempt, halt, grant, _) = session.visit, session.ruling
    return Live(
        session.id,
        session.since,
        visit.protocol,
        visit.alias or visit.user,
        str(visit.address) if visit.address else None,
        visit.database,
        visit.application,
        visit.agent,
        rule.signal.directive if rule and rule.signal else None,
        exempt,
        session.gone_on,
        halt.id if halt else None,
        grant.id if grant else None,
    )
