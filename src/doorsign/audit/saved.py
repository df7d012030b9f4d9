"""A log as it was saved: plain or in gzip, whatever its name says."""

import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedIOBase
from pathlib import Path

from doorsign.errors import DoorsignError

MAX_LINE = 16 << 20  # DuckDB's limit too
DAMAGE = (EOFError, gzip.BadGzipFile, zlib.error)

_UNREAD = {
    (b"\xff\xfe", b"\xfe\xff"): "is in UTF-16, as PowerShell's > writes: save it as UTF-8",
    (b"BZh", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"PK\x03\x04"): "is compressed, but not with gzip: "
    "unpack it first",
}


@contextmanager
def opened(path: Path) -> Iterator[BufferedIOBase]:
    with path.open("rb") as file:
        head = file.peek()
        for starts, what in _UNREAD.items():
            if head.startswith(starts):
                raise DoorsignError(f"{path} {what}")
        yield gzip.GzipFile(fileobj=file) if head.startswith(b"\x1f\x8b") else file


def is_gzip(path: Path) -> bool:
    """A pipe is left unread."""
    if not path.is_file():
        return False
    with opened(path) as file:
        return isinstance(file, gzip.GzipFile)


def chunks(path: Path) -> Iterator[bytes]:
    with opened(path) as file:
        while chunk := file.read1(1 << 16):
            yield chunk


def lines(path: Path, limit: int = MAX_LINE) -> Iterator[bytes]:
    with opened(path) as file:
        while line := file.readline(limit):
            if len(line) == limit:
                raise DoorsignError(f"{path} has a line that is over the limit of {limit >> 20} MB")
            yield line
