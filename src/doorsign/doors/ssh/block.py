"""Our marked block in a file that is someone else's."""

import os
import re
from pathlib import Path

from doorsign.errors import DoorsignError
from doorsign.files import File, read

BEGIN = b"# BEGIN doorsign. `doorsign ssh uninstall` removes this block.\n"
END = b"# END doorsign\n"
_BLOCK = re.compile(rb"^# BEGIN doorsign\b.*?^# END doorsign\b[^\n]*\n?", re.M | re.S)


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
