"""Writing the log.

Invariants:
- Writing never raises. A record that can't be written is counted, and the count is written later.
- No writer spoils another's record, and a line that a crash or a full disk tore costs only itself.
- The file is opened for each record, so it can be renamed or truncated at any time.
"""

import errno
import fcntl
import logging
import os
import stat
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from doorsign.audit import FILE_NAME
from doorsign.audit.copies import Copies
from doorsign.audit.record import Record
from doorsign.errors import DoorsignError

_ATTEMPTS = 5

logger = logging.getLogger(__name__)


@dataclass
class Counts:
    """Since the door started."""

    written: Counter[tuple[str, str, str]] = field(default_factory=Counter)
    lost: int = 0  # to the file, or to a copy


class AuditLog:
    def __init__(self, state_dir: Path, also_to: Collection[str] = ()) -> None:
        self.path = state_dir / FILE_NAME
        self.lost = 0  # and not yet owned up to in the file
        self.counts = Counts()
        self._copies = Copies(also_to, self._count_loss) if also_to else None

    def prepare(self) -> None:
        """Raises DoorsignError if the log could never be private here. A full disk is no error."""
        state_dir = self.path.parent
        try:
            state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.check_folder(state_dir)
            with self._opened() as file:
                if not _ends_a_line(file, os.fstat(file).st_size):
                    os.write(file, b"\n")
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise DoorsignError(f"can't keep an audit log in {state_dir}: {error}") from None

    @staticmethod
    def check_folder(state_dir: Path) -> None:
        folder = state_dir.stat()
        if folder.st_mode & 0o022 or folder.st_uid not in (0, os.geteuid()):
            raise DoorsignError(
                f"other users can write to {state_dir}, so they could replace the audit log: "
                "make it this user's own with mode 700, or name another --state-dir"
            )

    def write(self, record: Record) -> None:
        self.catch_up()
        self.counts.written[record.protocol or "", record.event, record.directive or ""] += 1
        try:
            line = record.line()
            if self._copies:
                self._copies.send(line)
            self._append(line)
        except (OSError, UnicodeError) as error:
            if not self.lost:
                logger.error("audit records are being lost, and counted: %s", error)
            self.lose()

    def lose(self) -> None:
        self.lost += 1
        self._count_loss()

    def _count_loss(self) -> None:
        self.counts.lost += 1

    def catch_up(self) -> None:
        """Write the count of lost records, if there is one and there is room."""
        if not self.lost:
            return
        try:
            self._append(Record.now("lost", count=self.lost).line())
        except OSError:
            return
        logger.warning("%d audit records were lost, and the log now says so", self.lost)
        self.lost = 0

    def close(self) -> None:
        self.catch_up()
        if self._copies:
            self._copies.close()
        if self.lost:
            logger.error("%d audit records were lost, and the log has no room to say so", self.lost)

    def _append(self, line: bytes) -> None:
        """In one write, which O_APPEND keeps whole."""
        with self._opened() as file:
            with suppress(OSError):  # where there are no locks, nothing is taken back
                fcntl.flock(file, fcntl.LOCK_SH)
            for _ in range(_ATTEMPTS):
                written = os.write(file, line)
                end = os.lseek(file, 0, os.SEEK_CUR)
                if written < len(line):
                    _take_back(file, end - written, end)
                    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(self.path))
                if _ends_a_line(file, end - written):  # or else it ended another's torn line
                    return
        raise OSError(errno.EIO, "other writers keep tearing lines", str(self.path))

    @contextmanager
    def _opened(self) -> Iterator[int]:
        flags = os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_NOFOLLOW
        try:
            file = os.open(self.path, flags, 0o600)
        except FileNotFoundError:
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            file = os.open(self.path, flags, 0o600)
        try:
            found = os.fstat(file)
            if not stat.S_ISREG(found.st_mode) or found.st_uid != os.geteuid():
                raise PermissionError(errno.EPERM, "not this user's own file", str(self.path))
            if found.st_mode & 0o077:  # as logrotate may have made it
                os.fchmod(file, 0o600)
            yield file
        finally:
            os.close(file)


def _take_back(file: int, start: int, end: int) -> None:
    """The part of a line that did fit. It stays if another writer is at work, or has been."""
    with suppress(OSError):
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        try:
            if os.fstat(file).st_size == end:
                os.ftruncate(file, start)
        finally:
            fcntl.flock(file, fcntl.LOCK_UN)  # closing won't, if another thread has forked


def _ends_a_line(file: int, offset: int) -> bool:
    return not offset or os.pread(file, 1, offset - 1) in (b"\n", b"")
