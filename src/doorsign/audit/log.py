"""The log file.

Invariants:
- Writing never raises. A record that can't be written is counted, and the count is written later.
- The file holds whole lines, however many processes write it and whenever the disk fills.
- The file is opened for each record, so it can be renamed or truncated at any time.
"""

import errno
import fcntl
import gzip
import logging
import os
import stat
from collections.abc import Iterator
from pathlib import Path

import msgspec

from doorsign.audit.record import Record
from doorsign.errors import DoorsignError

FILE_NAME = "audit.jsonl"

logger = logging.getLogger(__name__)


def default_state_dir() -> Path:
    if os.geteuid() == 0:
        return Path("/var/lib/doorsign")
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "doorsign"


class AuditLog:
    def __init__(self, state_dir: Path) -> None:
        self.path = state_dir / FILE_NAME
        self.lost = 0

    def prepare(self) -> None:
        """Raises DoorsignError if the log could never be private here. A full disk is no error."""
        state_dir = self.path.parent
        try:
            state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.check_folder(state_dir)
            self._append(b"")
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
        try:
            self._append(msgspec.json.encode(record) + b"\n")
        except (OSError, UnicodeError) as error:
            if not self.lost:
                logger.error("audit records are being lost, and counted: %s", error)
            self.lost += 1

    def catch_up(self) -> None:
        """Write the count of lost records, if there is one and there is room."""
        if not self.lost:
            return
        try:
            self._append(msgspec.json.encode(Record.now("lost", count=self.lost)) + b"\n")
        except OSError:
            return
        logger.warning("the audit log can be written again; %d records were lost", self.lost)
        self.lost = 0

    def close(self) -> None:
        self.catch_up()
        if self.lost:
            logger.error("%d audit records were lost, and the log has no room to say so", self.lost)

    def _append(self, line: bytes) -> None:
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
            fcntl.flock(file, fcntl.LOCK_EX)
            size = os.lseek(file, 0, os.SEEK_END)
            if size and os.pread(file, 1, size - 1) not in (b"\n", b""):  # torn by a power cut
                line = b"\n" + line
            if os.write(file, line) < len(line):
                os.ftruncate(file, size)
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(self.path))
        finally:
            os.close(file)


def read(path: Path) -> Iterator[Record]:
    """The records in a log, or in a state folder's log. Other lines are skipped with a warning."""
    path = path / FILE_NAME if path.is_dir() else path
    decoder = msgspec.json.Decoder(Record)
    open_text = gzip.open if path.suffix == ".gz" else open
    with open_text(path, "rt", encoding="utf-8-sig", errors="replace") as file:
        for number, line in enumerate(file, 1):
            try:
                if line.strip():
                    yield decoder.decode(line)
            except (msgspec.DecodeError, RecursionError) as error:
                logger.warning("%s:%d is not an audit record: %s", path, number, error)
