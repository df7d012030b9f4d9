"""Input from outside: files of a bounded size, TOML, and hexadecimal as tools print it."""

import re
import tomllib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from doorsign.errors import DoorsignError

FORMAT = 1
MAX_BYTES = 1_000_000

# tomllib takes memory by the square of the number of a dotted key's parts.
_DEEP_KEY = re.compile(r"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){32}""")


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


def toml(data: str | bytes, source: str) -> dict[str, Any]:
    """A file's table, less its `format`."""
    try:
        text = data if isinstance(data, str) else data.decode("utf-8-sig")
        if _DEEP_KEY.search(text):
            raise ValueError("a dotted key is over the limit of 32 parts")
        table = tomllib.loads(text)
    except RecursionError:
        raise DoorsignError(f"{source} can't be read as TOML: it is nested too deeply") from None
    except ValueError as error:
        raise DoorsignError(f"{source} can't be read as TOML in UTF-8: {error}") from None
    if table.pop("format", FORMAT) != FORMAT:
        raise DoorsignError(f"{source}: this version of doorsign reads only format = {FORMAT}")
    return table


def hexadecimal(value: object, size: int | None = None) -> str:
    """In lower case, without the prefix, colons, dashes and spaces that tools add."""
    text = value.strip().lower() if isinstance(value, str) else ""
    digits = re.sub(r"^(0x|sha256:|sha384:)|[\s:-]", "", text)
    if not re.fullmatch(r"(?:[0-9a-f]{2})++", digits) or size not in (None, len(digits) // 2):
        raise DoorsignError(f"must be {2 * size if size else 'pairs of'} hexadecimal digits")
    return digits
