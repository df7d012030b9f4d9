"""`json.loads` without importing `json`, which takes most of the time that the hook may use."""

from __future__ import annotations

from _json import make_scanner

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class _Settings:
    """What `json.JSONDecoder` hands to CPython's scanner."""

    strict = True
    object_hook = object_pairs_hook = array_hook = None
    parse_int, parse_float, parse_constant = int, float, float


_scan = make_scanner(_Settings)  # type: ignore[arg-type]


def loads(text: str) -> Any:
    try:
        value, end = _scan(text, 0)
        if not text[end:].strip():
            return value
    except Exception:  # only `json` can say what is wrong
        pass
    import json

    return json.loads(text)
