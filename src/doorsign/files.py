"""Changing other programs' files: each at once, and all or none."""

import difflib
import os
import shutil
import stat
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from doorsign.errors import DoorsignError


class File(NamedTuple):
    content: bytes
    mode: int = 0o644


Plan = Mapping[Path, File | None]  # in the order to write them; None removes


def read(path: Path) -> File | None:
    try:
        return File(path.read_bytes(), stat.S_IMODE(path.stat().st_mode))
    except FileNotFoundError:
        return None


def content(path: Path, limit: int) -> bytes:
    with path.open("rb") as stream:
        if len(found := stream.read(limit + 1)) > limit:
            raise DoorsignError(f"{path} is over the limit of {limit:,} bytes")
    return found


def write(path: Path, file: File | None) -> None:
    if file is None:
        path.unlink(missing_ok=True)
        return
    if path.exists() and not path.is_file():
        raise DoorsignError(f"{path} is not a regular file, so it was not replaced")
    path = path.resolve()  # a link stays a link
    # No Include pattern matches this name, and no other writer has it.
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}.doorsign")
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as stream:
            if path.exists():
                os.chown(draft, path.stat().st_uid, path.stat().st_gid)
                shutil.copystat(path, draft)  # for ACLs and security labels
            draft.chmod(file.mode)
            stream.write(file.content)
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        draft.unlink(missing_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)  # so that a power cut keeps a plan's order
    finally:
        os.close(folder)


def changes(plan: Plan) -> Plan:
    return {path: file for path, file in plan.items() if file != read(path)}


@contextmanager
def applied(plan: Plan) -> Iterator[None]:
    """Carry out the plan, and put everything back if that or the body fails."""
    with ExitStack() as undo:
        for path, file in plan.items():
            for folder in reversed(path.parents if file else ()):
                if not folder.exists():
                    folder.mkdir()
                    undo.callback(folder.rmdir)
                    folder.chmod(0o755)
            before = read(path)
            write(path, file)
            undo.callback(write, path, before)
        yield
        undo.pop_all()


@dataclass
class Change:
    path: str
    action: str
    diff: str

    @classmethod
    def of(cls, path: Path, file: File | None) -> "Change":
        before, after = (
            side.content.decode(errors="replace").splitlines() if side else []
            for side in (read(path), file)
        )
        lines = difflib.unified_diff(before, after, str(path), str(path), lineterm="")
        action = "remove" if file is None else "change" if path.exists() else "create"
        return cls(str(path), action, "\n".join(lines))
