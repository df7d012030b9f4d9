"""Input from outside: files of a bounded size, TOML, and hexadecimal as tools print it."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from doorsign import toml
from doorsign.errors import DoorsignError

FORMAT = 1
MAX_BYTES = 1_000_000


def read(path: str | Path) -> bytes:
    """A file's bytes. No more of them are read than it takes to refuse it."""
    with open(path, "rb") as file:
        return limited(file.read(MAX_BYTES + 1), str(path))


def limited(data: bytes, what: str) -> bytes:
    if len(data) > MAX_BYTES:
        raise DoorsignError(f"{what} is over the limit of 1 MB")
    return data


def files_in(paths: Iterable[str | Path]) -> Iterator[Path]:
    for path in map(Path, paths):
        yield from sorted(path.glob("[!.]*")) if path.is_dir() else [path]


def text(data: bytes, source: str) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeError:
        raise DoorsignError(f"{source} is not UTF-8: save it as UTF-8") from None


def table(data: str | bytes, source: str) -> dict[str, Any]:
    """A TOML file's table, less its `format`."""
    try:
        found = toml.parse(data if isinstance(data, str) else text(data, source))
    except toml.NotTomlError as error:
        raise DoorsignError(f"{source} is {error}") from None
    if (given := found.pop("format", FORMAT)) != FORMAT:
        raise DoorsignError(f"{source}: doorsign reads only format = {FORMAT}, not {given!r:.20}")
    return found


def hexadecimal(value: object, size: int | None = None) -> str:
    """In lower case, without the prefix, colons, dashes and spaces that tools add."""
    given = value.strip().lower() if isinstance(value, str) else ""
    digits = re.sub(r"^(0x|sha256:|sha384:)|[\s:-]", "", given)
    if not re.fullmatch(r"(?:[0-9a-f]{2})++", digits) or size not in (None, len(digits) // 2):
        raise DoorsignError(f"must be {2 * size if size else 'pairs of'} hexadecimal digits")
    return digits
