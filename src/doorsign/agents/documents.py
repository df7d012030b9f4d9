"""A host's settings file, in JSON or TOML, edited so that the rest stays as its owner wrote it."""

import json
from pathlib import Path
from typing import Any

from doorsign import files
from doorsign.agents import jsonfile
from doorsign.errors import DoorsignError

_BOM = "\ufeff"


class Document:
    def __init__(self, path: Path) -> None:
        self.path, self.file = path, files.read(path)
        self._toml = path.suffix == ".toml"
        try:
            self._text = self.file.content.decode() if self.file else ""
            self._body = self._text.removeprefix(_BOM)
            self.data: dict[str, Any] = self._parse()
        except (ValueError, RecursionError) as error:
            kind = "TOML" if self._toml else "JSON without comments"
            raise self.unusable(f"it isn't {kind} ({error})") from None
        if not isinstance(self.data, dict):
            raise self.unusable("it isn't a JSON object")

    def unusable(self, why: str) -> DoorsignError:
        return DoorsignError(
            f"{self.path} was left as it is, because {why}. Mend it or move it aside, and try again"
        )

    def _parse(self) -> Any:
        if self._toml:
            import tomlkit

            return tomlkit.parse(self._body.replace("\r\n", "\n") if self._crlf else self._body)
        return json.loads(self._body) if self._body.strip() else {}

    @property
    def _crlf(self) -> bool:
        return 0 < self._body.count("\r\n") == self._body.count("\n")

    def edited(self) -> files.File:
        """The file, with `data` as it is now."""
        if self._toml:
            import tomlkit

            body = tomlkit.dumps(self.data).rstrip().replace("\n", "\r\n" if self._crlf else "\n")
            body += self._body[len(self._body.rstrip()) :] if self._body else "\n"
        else:
            body = jsonfile.rewritten(self._body if self._body.strip() else "{}\n", self.data)
        text = _BOM * self._text.startswith(_BOM) + body
        return files.File(text.encode(), self.file.mode if self.file else 0o600)


def is_blank(file: files.File | None) -> bool:
    return not (file and file.content.decode().strip(_BOM + "{} \t\r\n"))
