"""Changing a server's files: each at once, and all or none."""

import difflib
import os
import re
import shutil
import stat
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from doorsign.errors import DoorsignError

BEGIN = b"# BEGIN doorsign. `doorsign ssh uninstall` removes this block.\n"
END = b"# END doorsign\n"
_BLOCK = re.compile(rb"^# BEGIN doorsign\b.*?^# END doorsign\b[^\n]*\n?", re.M | re.S)


class File(NamedTuple):
    content: bytes
    mode: int = 0o644


Plan = Mapping[Path, File | None]  # in the order to write them; None removes


def read(path: Path) -> File | None:
    try:
        return File(path.read_bytes(), stat.S_IMODE(path.stat().st_mode))
    except FileNotFoundError:
        return None


def with_block(path: Path, block: str) -> File:
    """Someone else's file with our block at its top, where nothing of theirs can enclose it."""
    theirs = without_block(path) or File(b"")
    return theirs._replace(content=BEGIN + os.fsencode(block) + END + theirs.content)


def without_block(path: Path) -> File | None:
    file = read(path)
    if file is None:
        return None
    content = _BLOCK.sub(b"", file.content)
    if re.search(rb"^# (BEGIN|END) doorsign\b", content, re.M):
        raise DoorsignError(f"{path} holds half of doorsign's block: remove the rest by hand")
    return file._replace(content=content)


def write(path: Path, file: File | None) -> None:
    if file is None:
        path.unlink(missing_ok=True)
        return
    path = path.resolve()  # a link stays a link
    draft = path.with_name(f".{path.name}.doorsign")  # which no Include pattern matches
    draft.unlink(missing_ok=True)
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
    finally:
        draft.unlink(missing_ok=True)


def changes(plan: Plan) -> Plan:
    return {path: file for path, file in plan.items() if file != read(path)}


@contextmanager
def applied(plan: Plan) -> Iterator[None]:
    """Carry out the plan, and put everything back if that or the body fails."""
    with ExitStack() as undo:
        for path, file in plan.items():
            if file and not path.parent.exists():
                path.parent.mkdir()
                undo.callback(path.parent.rmdir)
                path.parent.chmod(0o755)
            before = read(path)
            write(path, file)
            undo.callback(write, path, before)
        yield
        undo.pop_all()


def action(path: Path, file: File | None) -> str:
    return "remove" if file is None else "change" if path.exists() else "create"


def diff(path: Path, file: File | None) -> str:
    before, after = (
        side.content.decode(errors="replace").splitlines() if side else []
        for side in (read(path), file)
    )
    return "\n".join(difflib.unified_diff(before, after, str(path), str(path), lineterm=""))
