"""The holder's log, in JSON Lines. A line is on the disk when `append` returns, or not at all."""

import fcntl
import os
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Literal

import msgspec


class Entry(msgspec.Struct, omit_defaults=True):
    v: Literal[1]
    time: datetime
    event: str
    uid: int | None
    secret: str
    recipient: str
    address: str = ""
    platform: str = ""
    signer: str = ""
    faults: list[str] = []


def append(log: Path, entry: Entry) -> None:
    """The file is opened for each line, so it can be rotated at any time."""
    line = msgspec.json.encode(entry) + b"\n"
    with open(log, "a+b", 0, opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        end = file.seek(0, os.SEEK_END)
        if end and os.pread(file.fileno(), 1, end - 1) != b"\n":  # a crash has torn the last line
            line = b"\n" + line
        try:
            while line:
                line = line[file.write(line) :]
            os.fsync(file.fileno())
        except OSError:
            with suppress(OSError):  # it may be append-only
                file.truncate(end)
            raise
