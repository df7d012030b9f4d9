"""The folder in which `attest serve` keeps secrets: each whole or not at all, and none replaced."""

import os
import tempfile
import threading
from collections.abc import Collection
from pathlib import Path

from doorsign.attest.exchange import Delivery
from doorsign.errors import DoorsignError

MAX_SECRETS = 100

_DRAFT = ".doorsign-"  # no secret's name starts with a dot


class Inbox:
    def __init__(self, folder: str, names: Collection[str] | None, room: int) -> None:
        self._folder, self._names, self._room = Path(folder), names, room
        self._taken, self._lock = 0, threading.Lock()
        self._folder.mkdir(0o700, parents=True, exist_ok=True)
        for draft in self._folder.glob(f"{_DRAFT}*"):  # of a server that was killed
            draft.unlink(missing_ok=True)

    def keep(self, delivery: Delivery) -> Path:
        file = self._folder / delivery.name
        if self._names and delivery.name not in self._names:
            raise DoorsignError("--accept does not list it")
        with self._lock, tempfile.NamedTemporaryFile(dir=self._folder, prefix=_DRAFT) as draft:
            if self._taken == self._room:
                raise DoorsignError(f"it has taken its limit of {self._room}")
            Path(draft.name).write_bytes(delivery.secret)
            os.fsync(draft.fileno())
            os.link(draft.name, file)
            self._taken += 1
        return file
