"""A file that is asked about on every call, and seldom changes. On the hook's quick path."""

from __future__ import annotations

import os
import time

_SETTLED = 2_000_000_000  # nanoseconds: two writes that are closer may leave the same time


class Stored:
    def __init__(self, path: str, megabytes: int) -> None:
        self.path, self._megabytes = path, megabytes
        self._last: tuple[object, bytes] = None, b""

    def content(self) -> bytes | None:
        """None if there is no such file. Raises OSError."""
        try:
            descriptor = os.open(self.path, os.O_RDONLY | os.O_NONBLOCK)
        except (FileNotFoundError, NotADirectoryError):
            return None
        try:
            found, (known, content) = os.fstat(descriptor), self._last
            if (stamp := (found.st_ino, found.st_size, found.st_ctime_ns)) != known:
                self.check_size(found.st_size)
                is_settled = time.time_ns() - found.st_ctime_ns > _SETTLED
                with open(descriptor, "rb", closefd=False) as file:
                    content = file.read(found.st_size)
                self._last = stamp if is_settled else None, content
            return content
        finally:
            os.close(descriptor)

    def check_size(self, size: int) -> None:
        if size > self._megabytes << 20:
            raise OSError(f"the file's limit is {self._megabytes} MB")
