"""A value read from files, which follows their edits and outlives their mistakes."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Generic, TypeVar

from doorsign.errors import DoorsignError

T = TypeVar("T")

logger = logging.getLogger(__name__)


class Reloading(Generic[T]):
    def __init__(self, load: Callable[[], T], *files: Path, fallback: T | None = None) -> None:
        """Without a fallback, a first load that fails is raised."""
        self._load, self._files = load, files
        self._seen: object = None
        self.is_current = True  # false while the files' last edit is being ignored
        if fallback is None:
            self._seen = self._versions()
            self.value = load()
        else:
            self.value = fallback
            self.refresh()

    def refresh(self) -> bool:
        """Whether there is a new value."""
        versions = self._versions()
        if versions == self._seen:
            return False
        self._seen, self.is_current = versions, False
        try:
            self.value, self.is_current = self._load(), True
        except (DoorsignError, OSError) as error:
            logger.error("keeping the last good %s: %s", self._files[0], error)
            return False
        logger.info("loaded %s", self._files[0])
        return True

    def _versions(self) -> object:
        try:
            for file in self._files:
                file.open("rb").close()  # with no descriptor to spare, the edit stays unseen
            stats = [file.stat() for file in self._files]
        except OSError as error:
            return error.errno
        return [(stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in stats]
