"""Who a process is and where it came from, on the kernel's word."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

MAX_DEPTH = 32


class Process(NamedTuple):
    pid: int
    name: str
    uid: int

    @property
    def is_sshd(self) -> bool:
        return self.name in ("sshd", "sshd-session")


def lineage(pid: int) -> Iterator[Process]:
    """A process and its nearest ancestors. Empty if it has gone."""
    for _ in range(MAX_DEPTH):
        try:
            status = Path(f"/proc/{pid}/status").read_bytes()
        except (FileNotFoundError, ProcessLookupError):
            return
        fields = dict(line.split(b":\t", 1) for line in status.split(b"\n") if b":\t" in line)
        yield Process(pid, fields[b"Name"].decode(errors="replace"), int(fields[b"Uid"].split()[0]))
        pid = int(fields[b"PPid"])


def exists(pid: int) -> bool:
    return Path(f"/proc/{pid}").exists()
