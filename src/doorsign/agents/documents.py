"""A host's settings file, in JSON or TOML, edited so that the rest stays as its owner wrote it."""

import json
import tomllib
from pathlib import Path
from typing import Any

from doorsign import files
from doorsign.agents import jsonfile, tomlfile
from doorsign.agents.setups import MAX_MEGABYTES
from doorsign.errors import DoorsignError

_BOM = "\ufeff"


class Document:
    def __init__(self, path: Path) -> None:
        self.path = path
        if path.exists() and path.stat().st_size > MAX_MEGABYTES << 20:
            raise self.unusable(f"the limit is {MAX_MEGABYTES} MB")
        self.file = files.read(path)
        self._toml = path.suffix == ".toml"
        try:
            self._text = self.file.content.decode() if self.file else ""
            self._body = self._text.removeprefix(_BOM)
            if not (self._toml or self._body.strip()):
                self._body = "{}\n"
            self.data: dict[str, Any] = (tomllib if self._toml else json).loads(self._body)
        except (ValueError, RecursionError) as error:
            kind = "TOML" if self._toml else "JSON without comments"
            raise self.unusable(f"it isn't {kind}, in UTF-8 ({error})") from None
        if not isinstance(self.data, dict):
            raise self.unusable("it isn't a JSON object")

    def unusable(self, why: str) -> DoorsignError:
        return DoorsignError(
            f"{self.path} was left as it is, because {why}. Mend it or move it aside, and try again"
        )

    def edited(self) -> files.File:
        """The file, with `data` as it is now."""
        rewritten = tomlfile.rewritten if self._toml else jsonfile.rewritten
        try:
            body = rewritten(self._body, self.data)
        except (ValueError, RecursionError) as error:
            raise self.unusable(f"it can't be edited safely ({error})") from None
        text = _BOM * self._text.startswith(_BOM) + body
        return files.File(text.encode(), self.file.mode if self.file else 0o600)


def is_blank(file: files.File | None) -> bool:
    return not (file and file.content.decode().strip(_BOM + "{} \t\r\n"))
