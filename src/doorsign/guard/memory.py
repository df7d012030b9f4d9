"""What the guard remembers, in files that any number of processes share.

Invariants:
- The file is replaced whole, under a lock. A reader needs no lock, and a kill loses nothing.
- A damaged file's good lines still count. It is set aside, never overwritten, and reported.
- A file that can't be read is reported too, and is left alone: it may be whole.
- It holds no command text. This module is on the hook's quick path.
"""

from __future__ import annotations

import os
import sys
import time

from doorsign.guard.notes import LONGEST_RUN, VERSION, Note, decoded, encoded, json_line
from doorsign.guard.stored import Stored

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping
    from typing import BinaryIO, Literal, TypeVar

    from doorsign.guard.notes import Fact

    T = TypeVar("T")

MAX_MEGABYTES = 16
LOCK_SECONDS = 10  # a hook that waited until its host gave up would let the call run
_SPARE = 1 << 16  # bytes of disk that are held for new notes


def default_home(env: Mapping[str, str] = os.environ) -> str:
    usual = "~/Library/Application Support" if sys.platform == "darwin" else "~/.local/state"
    home = env.get("DOORSIGN_HOME") or f"{env.get('XDG_STATE_HOME') or usual}/doorsign-guard"
    return absolute(home)


def absolute(path: str | os.PathLike[str]) -> str:
    return os.path.abspath(os.path.expanduser(path))


class Memory:
    def __init__(self, home: str) -> None:
        self.home = home
        self.path = os.path.join(home, "memory.jsonl")
        self.set_aside = self.path + ".damaged"
        self.fault = ""  # what was wrong with the file, at the last read
        self.failure: OSError | None = None  # of the last change
        self._file = Stored(self.path, MAX_MEGABYTES)
        self._last: tuple[bytes | None, list[Note], str] = None, [], ""
        self._unsaved: dict[Fact, Note] = {}

    @property
    def damaged(self) -> bool:
        """Now, or in a copy that the person hasn't yet deleted."""
        return bool(self.fault) or os.access(self.set_aside, os.F_OK)

    def read(self) -> list[Note]:
        try:
            notes, self.fault = self._saved()
        except OSError as error:
            notes, self.fault = self._last[1], f"unreadable ({error.strerror or error})"
        return self._with(notes, self._unsaved.copy())

    def _saved(self) -> tuple[list[Note], str]:
        content, last = self._file.content(), self._last
        if content != last[0]:
            self._last = last = (None, [], "") if content is None else (content, *decoded(content))
        return last[1:]

    @staticmethod
    def _with(notes: list[Note], unsaved: dict[Fact, Note]) -> list[Note]:
        return [*({n.fact: n for n in notes} | unsaved).values()] if unsaved else [*notes]

    def change(self, edit: Callable[[list[Note]], T]) -> T:
        """Let `edit` add notes to the list, and remove them. It may be run twice.

        Notes that can't be saved hold in this process until they can be. `failure` says why.
        """
        self.failure = None
        notes = list(before := self.read())
        result = edit(notes)
        if notes != before:
            try:
                return self.save(edit)
            except OSError as error:
                self.failure, known = error, set(before)
                self._unsaved.update({note.fact: note for note in notes if note not in known})
        return result

    def save(self, edit: Callable[[list[Note]], T]) -> T:
        """As `change`, but it always writes, and raises OSError if it can't."""
        with self.lock("memory") as lock:
            os.utime(lock.fileno())
            (saved, fault), unsaved = self._saved(), self._unsaved.copy()
            result = edit(notes := self._with(saved, unsaved))
            now = time.time()
            kept = [note for note in notes if note.until > now]
            self._replace(content := encoded(kept), is_damaged=bool(fault))
            self._last = content, kept, ""
            for fact in unsaved:
                del self._unsaved[fact]
        return result

    def _replace(self, content: bytes, is_damaged: bool) -> None:
        """The draft is there beforehand, with room to grow, so that a full disk loses nothing."""
        self._file.check_size(len(content))
        with self.open("memory.new", "wb") as draft:
            draft.write(content)
            draft.truncate()
            os.fsync(draft.fileno())
        if is_damaged:
            taken = os.path.exists(self.set_aside)
            os.link(self.path, f"{self.set_aside}.{time.time_ns()}" if taken else self.set_aside)
        os.replace(draft.name, self.path)
        self.mark("memory.new", bytes(len(content) + _SPARE))

    def lock(self, name: str) -> BinaryIO:
        """Held until the file is closed, or the process ends. Raises OSError.

        A holder that sets the file's time shows that the queue moves, and the rest wait on.
        """
        import fcntl

        file, moved, since = self.open(f"{name}.lock", "ab"), 0.0, time.monotonic()
        while (waited := time.monotonic() - since) < LOCK_SECONDS:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return file
            except BlockingIOError:
                time.sleep(min(0.005 + waited, 0.1))
            if moved != (moved := os.fstat(file.fileno()).st_mtime):
                since = time.monotonic()
        file.close()
        raise TimeoutError(f"{file.name} has been held for {LOCK_SECONDS} seconds")

    def log(self, *records: Mapping[str, object]) -> None:
        head = {"v": VERSION, "time": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())}
        if records:
            with self.open("log.jsonl", "ab") as file:
                file.write(b"".join(json_line({**head, **record}) for record in records))

    def begin(self, run: str, cwd: str) -> tuple[float, str]:
        """When and where a run was first seen, which is before any of its calls ran."""
        name = os.path.join("runs", os.fsencode(ascii(run)).hex()[-200:])
        try:
            if not os.path.exists(path := os.path.join(self.home, name)):
                with self.open(name, "ab") as file:
                    file.write(os.fsencode(cwd) + b"\0")
                self._forget_runs()
            with open(path, "rb") as file:
                return os.stat(path).st_mtime, os.fsdecode(file.read().partition(b"\0")[0]) or cwd
        except (OSError, ValueError):
            return 0, cwd  # so no file is known to be older

    def _forget_runs(self) -> None:
        swept, now = os.path.join(self.home, "runs/swept"), time.time()
        if not os.path.exists(swept) or os.path.getmtime(swept) < now - 86400:
            self.mark("runs/swept")
            for entry in os.scandir(os.path.dirname(swept)):
                if entry.stat().st_mtime < now - LONGEST_RUN:
                    os.unlink(entry)

    def mark(self, name: str, more: bytes = b"") -> None:
        """Add to a file and set its time to now, where that is possible."""
        try:
            with self.open(name, "ab") as file:
                file.write(more)
                os.utime(file.fileno())
        except OSError:
            return

    def open(self, name: str, mode: Literal["ab", "wb"]) -> BinaryIO:
        """For its owner alone. Nothing is cut off until the caller says so."""
        path = os.path.join(self.home, name)
        if not os.path.isdir(folder := os.path.dirname(path)):
            for each in (self.home, folder):
                os.makedirs(each, 0o700, exist_ok=True)
        return open(path, mode, opener=lambda path, how: os.open(path, how & ~os.O_TRUNC, 0o600))
