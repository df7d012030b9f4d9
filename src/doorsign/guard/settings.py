"""`settings.toml` in the guard's home. It is optional, and so is each key."""

import os
from collections.abc import Mapping
from typing import NamedTuple

from doorsign.errors import DoorsignError
from doorsign.guard import settings_file
from doorsign.target import Target

LONGEST_DELAY = 20  # a hook that outlasts its host's patience lets the call run at once


class Settings(NamedTuple):
    knock: bool = True
    knock_on: tuple[str, ...] = ()
    pace_seconds: float = 2
    max_delay_seconds: float = 10
    security_test: bool = False
    owners: Mapping[str, list[str]] = {}  # by site, the keys whose grants count


def sector_files(home: str) -> list[str]:
    return [path] if os.path.exists(path := os.path.join(home, "sectors.toml")) else []


def load(home: str) -> Settings:
    """Raises DoorsignError, with every fault in its message."""
    path = (file := settings_file(home)).path
    try:
        if not (content := file.content()):
            return Settings()
        from doorsign import toml

        given = toml.parse(content.decode("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise DoorsignError(f"{path} can't be read as TOML in UTF-8: {error}") from None
    if faults := [
        f"{key!r} {fault}" for key, value in given.items() if (fault := _fault(key, value))
    ]:
        raise DoorsignError(f"{path}: {'; '.join(faults)}")
    hosts = tuple(each.strip().lower() for each in given.pop("knock_on", ()))
    return Settings(knock_on=hosts, **given)


def _fault(key: str, value: object) -> str:
    if key not in Settings._fields:
        return f"is not one of {', '.join(Settings._fields)}"
    if key == "owners":
        fine = isinstance(value, dict) and all(map(_is_owned, value.items()))
        return "" if fine else 'must be a table, as {"https://a.example" = ["SHA256:..."]}'
    if key in ("knock", "security_test"):
        return "" if isinstance(value, bool) else "must be true or false"
    if key == "knock_on":
        fine = isinstance(value, list) and all(map(_is_host, value))
        return "" if fine else 'must list hosts or URLs, as ["db.example", "ssh://a.example:2222"]'
    fine = isinstance(value, int | float) and 0 <= value <= LONGEST_DELAY
    return (
        ""
        if fine and not isinstance(value, bool)
        else f"must be a number from 0 to {LONGEST_DELAY}"
    )


def _is_owned(entry: tuple[str, object]) -> bool:
    site, keys = entry
    are_keys = isinstance(keys, list) and all(str(key).startswith("SHA256:") for key in keys)
    return are_keys and "://" in site and _is_host(site)


def _is_host(value: object) -> bool:
    """A wildcard is none: an agent could make up a name that fits it."""
    if not isinstance(value, str) or "*" in value:
        return False
    try:
        host = Target.parse(value if "://" in value else f"ssh://{value}").host
    except DoorsignError:
        return False
    return "://" in value or host == value.strip().lower()
