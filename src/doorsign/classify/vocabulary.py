"""The sectors and the other cues, from the files in `data` and from a user's own."""

import re
from collections.abc import Iterator
from functools import cached_property, lru_cache
from os import PathLike
from pathlib import Path

from doorsign import toml
from doorsign.classify.terms import Terms
from doorsign.errors import DoorsignError
from doorsign.quoting import printable

DATA = Path(__file__).parent / "data"
MAX_FILE = 256 << 10
SECTOR_KEYS = ("suffixes", "operators", "services", "systems", "topics", "unlike")

_SECTOR = re.compile(r"[a-z][a-z0-9_-]{0,30}")
_RESERVED = ("lab", "production", "hosting", "talk", "context", "words")
_SUFFIX = re.compile(r"[\w-]+(?:\.[\w-]+)*(?:\.\*)?")


class Vocabulary:
    """Each group of terms is named `TABLE.KEY`, as `health.services` or `lab.products`."""

    def __init__(self, cues: list[tuple[str, str]], sectors: list[tuple[str, str]]) -> None:
        self.sectors = list(dict.fromkeys(group.partition(".")[0] for group, _ in sectors))
        self._entries = [e for e in cues + sectors if not e[0].endswith(".suffixes")]
        self._suffixes = {
            _suffix(suffix): group.partition(".")[0]
            for group, suffix in sectors
            if group.endswith(".suffixes")
        }

    @cached_property
    def terms(self) -> Terms:
        return Terms(self._entries)

    def by_suffix(self, host: str) -> tuple[str, str] | None:
        """A name's sector, and the suffix that says so. `gov.*` is `gov` under any country."""
        labels = host.lower().removesuffix(".").split(".")
        for at in range(len(labels)):
            suffix = ".".join(labels[at:])
            anywhere = ".".join([*labels[at:-1], "*"]) if len(labels[-1]) == 2 else suffix
            sector = self._suffixes.get(suffix) or self._suffixes.get(anywhere)
            if sector and len(labels) > 1:
                return sector, suffix
        return None


def _suffix(given: str) -> str:
    """As a URL's host is spelled."""
    if not _SUFFIX.fullmatch(suffix := given.lower().removeprefix("*.").strip(".")):
        raise ValueError(f"{given!r} is not a domain, such as our-hospital.example")
    return suffix.encode("idna").decode()


def load(*paths: str | PathLike[str]) -> Vocabulary:
    """Ours, and what these files add. Raises DoorsignError."""
    return _with(tuple(entry for path in paths for entry in _users(Path(path))))


@lru_cache(maxsize=4)
def _with(added: tuple[tuple[str, str], ...]) -> Vocabulary:
    sectors = [entry for path in sorted(DATA.glob("sector-*.toml")) for entry in _read(path)]
    return Vocabulary([*_read(DATA / "cues.toml")], [*sectors, *added])


def _users(path: Path) -> list[tuple[str, str]]:
    try:
        entries = list(_read(path))
        for sector, _, key in (group.partition(".") for group, _ in entries):
            if not _SECTOR.fullmatch(sector) or sector in _RESERVED:
                raise ValueError(f"{sector!r} can't be a sector's name")
            if key not in SECTOR_KEYS:
                raise ValueError(f"{key!r} is not one of {', '.join(SECTOR_KEYS)}")
        Vocabulary([], entries).terms  # noqa: B018 (it raises for a bad suffix or term)
        return entries
    except UnicodeDecodeError:
        why = "save it as UTF-8"
    except (OSError, ValueError) as error:
        why = getattr(error, "strerror", None) or printable(str(error))
    raise DoorsignError(f"{path} can't be read as sectors: {why}")


def _read(path: Path) -> Iterator[tuple[str, str]]:
    """Each value is a list of terms, or text with commas and line breaks between them."""
    with path.open("rb") as file:
        if len(data := file.read(MAX_FILE + 1)) > MAX_FILE:
            raise ValueError(f"it is over {MAX_FILE >> 10} kB")
    for table, keys in toml.parse(data.decode("utf-8-sig")).items():
        if not isinstance(keys, dict):
            raise ValueError(f"{table!r} must be in a sector's table, such as [health]")
        for key, value in keys.items():
            terms = value.replace("\n", ",").split(",") if isinstance(value, str) else value
            if not (isinstance(terms, list) and all(isinstance(term, str) for term in terms)):
                raise ValueError(f"{table}.{key} must be a list of terms")
            group = f"{table}.{key}".lower()
            yield from ((group, term.strip()) for term in terms if term.strip())
