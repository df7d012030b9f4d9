"""From what a person typed to the logs that it names."""

import glob
import logging
import os
from collections.abc import Iterable
from pathlib import Path

from doorsign.audit import FILE_NAME, serverlog
from doorsign.errors import DoorsignError

logger = logging.getLogger(__name__)


def expand(path: Path) -> list[Path]:
    """A name that exists is never taken for a pattern."""
    if os.path.lexists(path) or glob.escape(str(path)) == str(path):
        return [path]
    found = glob.glob(os.path.expanduser(path), recursive=True, include_hidden=True)
    return sorted(map(Path, found))


def identity(status: os.stat_result) -> tuple[int, int]:
    """What a file keeps under any name."""
    return status.st_dev, status.st_ino


def logs_at(path: Path) -> list[Path]:
    """A folder's logs, oldest first: a door's, or else a PostgreSQL server's."""
    if not path.is_dir():
        return [path]
    files = sorted(file for file in path.iterdir() if not file.is_dir())
    if own := [file for file in files if file.name.startswith(FILE_NAME)]:
        return sorted(own, key=lambda file: (file.name == FILE_NAME, file.stat().st_mtime_ns))
    return [file for file in files if os.access(file, os.R_OK) and serverlog.format_of(file)]


def find(paths: Iterable[Path]) -> list[Path]:
    """The logs among files, state folders and patterns, each once."""
    logs: dict[tuple[int, int], Path] = {}
    for path in paths:
        if not (matches := expand(path)):
            raise DoorsignError(f"no file matches {path}")
        found = [log for match in matches for log in logs_at(match)]
        if not found:
            logger.warning("doorsign: %s holds no %s, nor a readable server log", path, FILE_NAME)
        for log in found:
            logs.setdefault(identity(log.stat()), log)
    if not logs:
        raise DoorsignError("there is no audit log there: name the door's state folder")
    return list(logs.values())
