"""Where `zone join` keeps a deal. A deal comes only once, so its place is made sure beforehand."""

import fcntl
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from doorsign import files
from doorsign.errors import DoorsignError
from doorsign.zone.terms import Deal

TERMS, INVENTION = "terms.json", "invention.txt"
ROOM = 1_000_000  # for the largest of both


@contextmanager
def reserved(folder: Path) -> Iterator[Callable[[Deal], None]]:
    """Hold the folder, and room on its disk. Yields what stores the deal there."""
    folder.mkdir(0o700, parents=True, exist_ok=True)
    with ExitStack() as stack:
        stack.callback(os.close, held := os.open(folder, os.O_RDONLY))
        try:
            fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise DoorsignError(f"another join is using {folder}: give --out another") from None
        for name in TERMS, INVENTION:
            if os.path.lexists(folder / name):
                raise DoorsignError(f"{folder / name} exists: give --out another folder")
        try:
            room = stack.enter_context(tempfile.TemporaryFile(dir=folder))
            room.write(os.urandom(ROOM))  # zeros might take up none
            room.flush()
        except OSError as error:
            raise DoorsignError(f"{folder} can't take a deal of 1 MB: {error.strerror}") from None

        def keep(deal: Deal) -> None:
            room.close()
            files.write(folder / INVENTION, files.File(deal.invention, 0o600))
            files.write(folder / TERMS, files.File(deal.signed.as_file(), 0o600))

        yield keep
