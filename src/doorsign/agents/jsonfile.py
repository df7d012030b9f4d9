"""Change a JSON document's value, and leave the text of all the rest as its owner wrote it."""

import json
import re
from typing import Any, NamedTuple

_SPACE = re.compile(r"\s*")
_COLON = re.compile(r"\s*:\s*")
_decode = json.JSONDecoder().raw_decode


class _Member(NamedTuple):
    key: str | None  # None in a list
    lead: str  # the space before it, and its key
    text: str
    trail: str  # the space before its comma


def rewritten(text: str, value: Any) -> str:
    indented = re.search(r"\n([ \t]+)\S", text)
    unit = indented[1] if indented else "  "
    newline = "\r\n" if "\r\n" in text else "\n"
    return text.replace(text.strip(), _edit(text.strip(), value, newline, unit), 1)


def _edit(text: str, value: Any, margin: str, unit: str) -> str:
    """`margin` is the line break and indentation of the line on which `text` starts."""
    old = json.loads(text)
    if old == value:
        return text
    if not (old and value and type(old) is type(value) and isinstance(value, dict | list)):
        return _fresh(value, margin, unit)
    members, closing = _members(text)
    space = members[-1].lead.partition('"')[0]
    inner = space[space.rfind("\n") - ("\r" in space) :] if "\n" in space else ""
    parts = []
    if isinstance(value, dict):
        last = {member.key: member for member in members}  # of duplicates, that one counts
        for member in (member for member in members if member.key in value):
            counts = member is last[member.key]
            edited = _edit(member.text, value[member.key], inner, unit) if counts else member.text
            parts.append(member.lead + edited + member.trail)
        added = (key for key in value if key not in last)
        parts += [f"{space}{json.dumps(key)}: {_fresh(value[key], inner, unit)}" for key in added]
    else:
        texts = {
            repr(item): m.lead + m.text + m.trail for item, m in zip(old, members, strict=True)
        }
        parts = [texts.get(repr(item)) or space + _fresh(item, inner, unit) for item in value]
    return text[0] + ",".join(parts) + closing


def _fresh(value: Any, margin: str, unit: str) -> str:
    text = json.dumps(value, indent=unit if margin else None, ensure_ascii=False)
    return text.replace("\n", margin)


def _members(text: str) -> tuple[list[_Member], str]:
    """Of an object or list that isn't empty, and its closing bracket with the space before that."""

    def past(pattern: re.Pattern[str], at: int) -> int:
        found = pattern.match(text, at)
        return found.end() if found else at

    members, at = [], 1
    while True:
        key, start = None, past(_SPACE, at)
        if text[0] == "{":
            key, end = _decode(text, start)
            start = past(_COLON, end)
        end = _decode(text, start)[1]
        comma = past(_SPACE, end)
        last = text[comma] != ","
        members.append(_Member(key, text[at:start], text[start:end], text[end:comma] * (not last)))
        if last:
            return members, text[end:]
        at = comma + 1
