"""Following logs as they grow.

A log is known by its inode and held open, so one that is renamed is read to its end, and once.
"""

import logging
import os
import stat
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from doorsign.audit import FILE_NAME, saved, serverlog
from doorsign.audit.reading import record_in
from doorsign.audit.record import Record
from doorsign.audit.sources import expand, identity, logs_at
from doorsign.errors import DoorsignError

INTERVAL = 0.2  # seconds between looks
_LINGER = 10  # looks at a log that has lost its name: a door may have opened it just before
_BLOCK = 1 << 16
_MARK = 512
_PACKED = (".gz", ".bz2", ".xz", ".zst")  # logrotate's work, which a pattern may match

logger = logging.getLogger(__name__)


class _Log:
    def __init__(self, path: Path) -> None:
        self.path, self.file = path, os.open(path, os.O_RDONLY)
        self.missed = 0
        self._move(0)

    def _move(self, offset: int) -> None:
        self.offset, self.unfinished = offset, b""
        self.mark = self._before_offset()

    def _before_offset(self) -> bytes:
        """These bytes change if the log is truncated, even if it has grown back since."""
        return os.pread(self.file, min(self.offset, _MARK), max(self.offset - _MARK, 0))

    def skip_to_last(self, lines: int) -> None:
        end = os.fstat(self.file).st_size
        while end:
            start = max(end - _BLOCK, 0)
            block = os.pread(self.file, end - start, start)
            if (found := block.count(b"\n")) > lines:
                self._move(start + len(block.rsplit(b"\n", lines + 1)[0]) + 1)
                return
            end, lines = start, lines - found

    def news(self) -> Iterator[Record]:
        if self._before_offset() != self.mark:
            self._move(0)
        while block := os.pread(self.file, _BLOCK, self.offset):
            self.offset += len(block)
            self.mark = (self.mark + block)[-_MARK:]
            *lines, rest = (self.unfinished + block).split(b"\n")
            self.unfinished = rest[: 16 * _BLOCK]  # no record is longer
            yield from filter(None, (record_in(line, self.path) for line in lines))


class Tail:
    """Files, state folders and patterns, none of which has to exist yet."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self._paths = paths
        self._logs: dict[tuple[int, int], _Log] = {}

    def follow(self, last: int) -> Iterator[Record]:
        yield from self.start(last)
        while True:
            time.sleep(INTERVAL)
            yield from self.news()

    def start(self, last: int) -> list[Record]:
        """The newest records so far."""
        for path in self._paths:
            if path.suffix in _PACKED or saved.is_gzip(path):
                raise DoorsignError(f"{path} is compressed, so it won't grow: try audit list")
            logs = (log for match in expand(path) if match.exists() for log in logs_at(match))
            if any(map(serverlog.format_of, logs)):
                raise DoorsignError(f"{path} is a PostgreSQL server's log: try audit list")
        self._look()
        if not self._logs:
            logger.warning("doorsign: waiting for a log at %s", ", ".join(map(str, self._paths)))
        for log in self._logs.values():
            log.skip_to_last(last)
        records = [record for log in self._logs.values() for record in log.news()]
        if len(self._logs) > 1:
            records.sort(key=lambda record: record.time)
        return records[-last:] if last else records

    def news(self) -> Iterator[Record]:
        self._look()
        for key, log in list(self._logs.items()):
            yield from log.news()
            if log.missed > _LINGER:
                os.close(self._logs.pop(key).file)

    def close(self) -> None:
        while self._logs:
            os.close(self._logs.popitem()[1].file)

    def _look(self) -> None:
        for log in self._logs.values():
            log.missed += 1
        for path in self._named():
            with suppress(FileNotFoundError):
                if not stat.S_ISREG((status := path.stat()).st_mode):
                    raise DoorsignError(f"{path} is not a regular file: try audit list")
                if (key := identity(status)) not in self._logs:
                    log = _Log(path)
                    key = identity(os.fstat(log.file))  # it may have been rotated meanwhile
                    self._logs[key] = log
                self._logs[key].missed = 0

    def _named(self) -> Iterable[Path]:
        matches = (match for path in self._paths for match in expand(path))
        return (m / FILE_NAME if m.is_dir() else m for m in matches if m.suffix not in _PACKED)
