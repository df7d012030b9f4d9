"""A folder in which each file is one control. Any number of doors and operators can share it."""

import errno
import logging
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Generic, TypeVar

from doorsign import files

T = TypeVar("T")

MAX_FILE = 1 << 16
_SPARE = 4096

logger = logging.getLogger(__name__)


class Shelf(Generic[T]):
    def __init__(self, folder: Path, parse: Callable[[str], T]) -> None:
        """`parse` raises ValueError for a bad file. That file is then listed in `faults`."""
        self.folder, self._parse = folder, parse
        self._spare = folder / ".spare"
        self.items: dict[str, T] = {}
        self.faults: dict[str, str] = {}
        self._seen: dict[str, object] = {}

    def refresh(self) -> bool:
        """Whether anything changed. While the folder can't be read, nothing does."""
        try:
            found = self._versions()
            changed = {
                name: self._read(name) for name in found if found[name] != self._seen.get(name)
            }
        except OSError as error:
            if self.faults.get("") != str(error):
                logger.error("can't follow %s: %s", self.folder, error)
            self.faults[""] = str(error)
            return False
        gone = (self._seen.keys() - found.keys()) | changed.keys()
        self.items = {name: item for name, item in self.items.items() if name not in gone}
        self.faults = {name: why for name, why in self.faults.items() if name not in {"", *gone}}
        for name, text in changed.items():
            try:
                if isinstance(text, OSError):
                    raise ValueError(text.strerror)
                self.items[name] = self._parse(text)
            except ValueError as error:
                self.faults[name] = str(error)
                logger.error("ignoring %s: %s", self.folder / name, error)
        self._seen = found
        return bool(gone)

    def put(self, name: str, text: str) -> None:
        self.folder.mkdir(mode=0o700, exist_ok=True)
        try:
            files.write(self.folder / name, files.File(text.encode() + b"\n", 0o600))
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT) or not self._spare.exists():
                raise OSError(error.errno, error.strerror, str(self.folder)) from None
            with self._spare.open("r+b") as file:
                file.write(text.encode())
            self._spare.rename(self.folder / name)

    def keep_room(self) -> None:
        """For one more file, on a disk that a runaway agent has filled."""
        with suppress(OSError):
            if not self._spare.exists() or not self._spare.stat().st_size:
                self.folder.mkdir(mode=0o700, exist_ok=True)
                self._spare.touch(0o600)
                self._spare.write_bytes(b" " * _SPARE)

    def remove(self, name: str) -> None:
        (self.folder / name).unlink(missing_ok=True)

    def _versions(self) -> dict[str, object]:
        if not self.folder.is_dir():
            return {}
        with os.scandir(self.folder) as entries:
            stats = {e.name: e.stat() for e in entries if e.name[0] != "." and e.is_file()}
        return {name: (stat.st_ino, stat.st_size, stat.st_ctime_ns) for name, stat in stats.items()}

    def _read(self, name: str) -> str | OSError:
        try:
            with (self.folder / name).open(encoding="utf-8-sig", errors="replace") as file:
                return file.read(MAX_FILE)
        except PermissionError as error:  # one file that isn't ours mustn't hide the others
            return error
