"""TOML that a person wrote, within limits, with errors that name the cause."""

import os
import re
import tomllib
from typing import Any

from doorsign.errors import DoorsignError

MAX_BYTES = 1 << 20
MAX_DEPTH = 64  # tomllib's time and memory grow with the square of a dotted key's length

_DEEP_KEY = re.compile(rf"""(?:\.[ \t]*+(?:[\w-]++|"[^"\n]*+"|'[^'\n]*+')[ \t]*+){{{MAX_DEPTH}}}""")


class NotTomlError(DoorsignError):
    def __init__(self, cause: str, fix: str, line: int | None = None) -> None:
        self.cause, self.fix, self.line = f"not TOML: {cause}", fix, line
        super().__init__(f"{self.cause}: {fix}")


def read(file: str | os.PathLike[str]) -> str:
    with open(file, "rb") as stream:
        data = stream.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise DoorsignError(f"{file} is over the limit of {MAX_BYTES} bytes")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise DoorsignError(f"{file} is not UTF-8 (byte {error.start}): save it as UTF-8") from None


def parse(text: str) -> dict[str, Any]:
    try:
        if _DEEP_KEY.search(text):
            raise RecursionError
        return tomllib.loads(text)
    except RecursionError:
        raise NotTomlError("it is nested too deeply", f"keep to {MAX_DEPTH} levels") from None
    except ValueError as error:
        fix, line = 'write each key once, as key = "text", key = ["a", "b"] or key = true', None
        if at := re.search(r"at line (\d+), column (\d+)", str(error)):
            line, column = map(int, at.groups())
            found = text.replace("\r\n", "\n").split("\n")[line - 1][column - 1 : column]
            if found and not " " <= found <= "~":  # such as a word processor's quote or space
                fix = f"replace {found!a} with a plain space, quote or line end"
        raise NotTomlError(str(error), fix, line) from None
