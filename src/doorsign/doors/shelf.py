"""A folder in which each file is one control. Any number of doors and operators can share it."""

import errno
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Generic, TypeVar

from doorsign import files

T = TypeVar("T")

MAX_FILE = 1 << 16
SPARES = 3  # files that a full disk still takes: a halt may be followed by a sterner one
BLOCK = 4096
DISK_FULL = (errno.ENOSPC, errno.EDQUOT)


class Shelf(Generic[T]):
    def __init__(self, folder: Path, parse: Callable[[str], T]) -> None:
        """`parse` raises ValueError for a bad file."""
        self.folder, self._parse = folder, parse
        self._spares = [folder / f".spare-{number}" for number in range(SPARES)]
        self.items: dict[str, T] = {}  # by the file's name
        self.faults: dict[Path, str] = {}  # each file that is ignored, or the folder, and why
        self._seen: dict[str, object] = {}

    def refresh(self) -> bool:
        """Whether anything changed. While the folder can't be read, nothing does."""
        items, faults = {}, {}
        try:
            found = self._versions()
            if found == self._seen and self.folder not in self.faults:
                return False
            for name, version in found.items():
                try:
                    is_known = name in self.items and version == self._seen[name]
                    items[name] = self.items[name] if is_known else self._read(name)
                except ValueError as error:
                    faults[self.folder / name] = str(error)
        except OSError as error:
            self.faults = self.faults | {self.folder: error.strerror or str(error)}
            return False
        self.items, self.faults, self._seen = items, faults, found
        return True

    def put(self, name: str, text: str) -> None:
        content = f"{text}\n".encode()
        self.folder.mkdir(mode=0o700, exist_ok=True)
        try:
            files.write(self.folder / name, files.File(content, 0o600))
        except OSError as error:
            if not (error.errno in DISK_FULL and self._put_in_spare(name, content)):
                raise

    def remove(self, name: str) -> None:
        (self.folder / name).unlink(missing_ok=True)

    def keep_room(self) -> None:
        """For a few more files, on a disk that a runaway agent has filled."""
        with suppress(OSError):
            for spare in self._spares:
                if not spare.exists() or not spare.stat().st_size:
                    self.folder.mkdir(mode=0o700, exist_ok=True)
                    spare.touch(0o600)
                    with spare.open("ab") as file:
                        file.write(b" " * BLOCK)

    def _put_in_spare(self, name: str, content: bytes) -> bool:
        draft = self.folder / f".{name}"
        for spare in self._spares:
            with suppress(FileNotFoundError):
                if spare.stat().st_size >= len(content):
                    spare.rename(draft)  # first, as another operator may be here too
                    with draft.open("r+b") as file:
                        file.write(content)
                    draft.rename(self.folder / name)
                    return True
        return False

    def _versions(self) -> dict[str, object]:
        if not self.folder.is_dir():
            return {}
        with os.scandir(self.folder) as entries:
            stats = {e.name: e.stat() for e in entries if e.name[0] != "." and e.is_file()}
        return {name: (stat.st_ino, stat.st_size, stat.st_ctime_ns) for name, stat in stats.items()}

    def _read(self, name: str) -> T:
        try:
            with (self.folder / name).open("rb") as file:
                content = file.read(MAX_FILE + 1)
        except PermissionError as error:  # one file that isn't ours mustn't hide the others
            raise ValueError(error.strerror) from None
        if len(content) > MAX_FILE:
            raise ValueError(f"it is over {MAX_FILE >> 10} KiB")
        return self._parse(content.decode("utf-8-sig", "replace"))
