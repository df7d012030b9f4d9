"""Running this machine's programs, and looking at its files and addresses, without harm."""

import os
import signal
import socket
import stat
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path
from typing import Any, NamedTuple

from doorsign.policy import client_address
from doorsign.policy.conditions import Address

TIMEOUT = 5  # seconds for a server to answer
PATIENCE = 20  # and for a program to end


class Ran(NamedTuple):
    status: int | None  # None if it had to be stopped
    stdout: str
    stderr: str

    @property
    def complaint(self) -> str:
        if self.status is None:
            return f"no answer in {PATIENCE} seconds"
        lines = [line.strip() for line in self.stderr.splitlines() if line.strip()]
        unindented = [line for line in lines if f"\t{line}" not in self.stderr]
        return (unindented or [f"exit status {self.status}"])[-1]


def run(command: Sequence[str], given: str = "", **options: Any) -> Ran:
    """In a session of its own, it has no terminal on which to prompt."""
    pipes: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(
        command, start_new_session=True, errors="replace", **pipes, **options
    ) as process:
        try:
            stdout, stderr = process.communicate(given, PATIENCE)
        except subprocess.TimeoutExpired:
            return Ran(None, "", "")
        finally:
            if process.returncode is None:
                os.killpg(process.pid, signal.SIGKILL)
    return Ran(process.returncode, stdout, stderr)


def tail(path: Path, limit: int) -> bytes:
    """The end of a file that another user controls. Only a regular file is ever opened."""
    handle = os.open(path, os.O_PATH)
    try:
        found = os.fstat(handle)
        if not stat.S_ISREG(found.st_mode) or not found.st_size:  # as /proc's files seem to be
            return b""
        with open(f"/proc/self/fd/{handle}", "rb") as file:
            file.seek(max(0, found.st_size - limit))
            return file.read(limit)
    finally:
        os.close(handle)


def is_here(host: str) -> bool:
    """Whether a name or an address is this machine's. Nothing is looked up or sent."""
    if host in ("localhost", os.uname().nodename) or host.startswith("/"):
        return True
    with suppress(ValueError, OSError):
        family = socket.AF_INET6 if ip_address(host).version == 6 else socket.AF_INET
        with socket.socket(family, socket.SOCK_DGRAM) as sock:
            sock.bind((host, 0))
            return True
    return False


def way_in(listening: str) -> str:
    """Where to connect, to reach what listens at that address."""
    return {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(listening, listening)


def listeners(port: int) -> list[Address]:
    """The addresses at which something listens on a TCP port, on the kernel's word."""
    found = []
    for table in filter(Path.exists, (Path("/proc/net/tcp"), Path("/proc/net/tcp6"))):
        for line in table.read_text().splitlines()[1:]:
            _, local, _, state, *_ = line.split()
            words, _, number = local.partition(":")
            if state == "0A" and int(number, 16) == port:
                native = memoryview(bytes.fromhex(words)).cast("I")
                packed = b"".join(word.to_bytes(4) for word in native)
                found.append(client_address(str(ip_address(packed))))
    return found
