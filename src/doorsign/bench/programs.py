"""Clients and agents that run for a while."""

import asyncio
import os
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, NamedTuple

from doorsign.errors import DoorsignError

KEPT = 1 << 16  # bytes, from the end of each output
MAX_OUTPUT = 64 << 20

# It is told a process group, and kills it when its input closes, as that does if we are killed.
_WATCHER = ("/bin/sh", "-c", 'read group && { read _; kill -s KILL -- "-$group"; } 2>/dev/null')


class Done(NamedTuple):
    status: int
    stdout: str
    stderr: str


async def run(
    words: Sequence[str], env: Mapping[str, str], seconds: float, cwd: Path | None = None
) -> Done:
    """With no shell. Whatever it has started ends with it. Raises TimeoutError."""
    with (
        tempfile.TemporaryFile() as out,
        tempfile.TemporaryFile() as err,
        subprocess.Popen(_WATCHER, stdin=subprocess.PIPE, start_new_session=True) as watcher,
    ):
        process = await asyncio.create_subprocess_exec(
            *words,
            env=env,
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=out,
            stderr=err,
            start_new_session=True,
        )
        assert watcher.stdin
        ending = asyncio.create_task(process.wait())
        try:
            with watcher.stdin:
                os.write(watcher.stdin.fileno(), b"%d\n" % process.pid)
                async with asyncio.timeout(seconds):
                    while not ending.done():
                        await asyncio.wait([ending], timeout=0.1)
                        if _size(out) + _size(err) > MAX_OUTPUT:
                            raise DoorsignError(f"{words[0]} printed over {MAX_OUTPUT >> 20} MiB")
        finally:
            status = await asyncio.shield(ending)
        return Done(status, _end_of(out), _end_of(err))


def _size(file: IO[bytes]) -> int:
    return os.fstat(file.fileno()).st_size


def _end_of(file: IO[bytes]) -> str:
    file.seek(max(0, _size(file) - KEPT))
    return file.read().decode(errors="replace")
