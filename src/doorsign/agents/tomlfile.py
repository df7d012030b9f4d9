"""Add and remove a TOML document's keys, and leave the rest as its owner wrote it."""

import tomllib
from collections.abc import Iterator
from typing import Any

import tomlkit

Table = dict[str, Any]


def rewritten(text: str, value: Table) -> str:
    crlf = 0 < text.count("\r\n") == text.count("\n")
    body = text.replace("\r\n", "\n") if crlf else text
    for outer, key, item in _differences(tomllib.loads(text), value):
        # Parsed anew, since tomlkit's view of a table in several pieces is good for one edit.
        document = tomlkit.parse(body)
        holder: Any = document
        for name in outer:
            holder = holder[name]
        if item is None:
            del holder[key]
        elif outer and isinstance(item, dict):
            # With a header of its own, it would take in the keys that follow dotted ones.
            (inline := tomlkit.inline_table()).update(item)
            holder[key] = inline
        else:
            holder[key] = item
        body = tomlkit.dumps(document)
    if tomllib.loads(body) != value:
        raise ValueError("other keys would change")
    ending = text[len(text.rstrip()) :] if text else "\n"
    return body.rstrip().replace("\n", "\r\n" if crlf else "\n") + ending


def _differences(old: Table, new: Table, *outer: str) -> Iterator[tuple[tuple[str, ...], str, Any]]:
    for key in old | new:
        if (key in old) != (key in new):
            yield outer, key, new.get(key)
        elif isinstance(old[key], dict):
            yield from _differences(old[key], new[key], *outer, key)
