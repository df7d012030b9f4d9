"""Scan whatever a tool returned."""

from collections.abc import Collection, Iterable, Iterator
from types import ModuleType
from typing import Any

from doorsign.signal.grammar import Signal
from doorsign.signal.scanner import BLOCK, Chunk, Scanner

_LINES = 256  # joined at a time, in a long list of strings
_SCALARS = frozenset({int, float, bool, type(None), range})
_HEADER_NAMES = frozenset(
    form
    for name in ("x-recuse", "recuse-signal")
    for spelled in (name, name.title(), name.upper())
    for form in (spelled, spelled.encode())
)


def scan(value: object) -> list[Signal]:
    """Every signal in `value`, in order. `strictest` picks the one that decides.

    An open file or an iterator is read to its end as one stream. Anything else is searched to any
    depth: text, bytes, collections, exceptions, and the public attributes of other objects.
    """
    scanner = Scanner()
    found = [signal for chunk in _chunks(value) for signal in scanner.feed(chunk)]
    return found + scanner.close()


def strings(root: object) -> Iterator[str]:
    """Each string that `scan` would search in a value, by itself."""
    stack, seen = [root], dict[int, object]()
    while stack:
        if isinstance(item := stack.pop(), Chunk):
            yield item if isinstance(item, str) else bytes(item).decode(errors="replace")
        elif type(item) not in _SCALARS and id(item) not in seen:
            seen[id(item)] = item
            stack += reversed([*_parts(item)])


def _chunks(value: object) -> Iterator[Chunk]:
    if read := getattr(value, "read", None) if hasattr(value, "readline") else None:
        while chunk := read(BLOCK):
            yield chunk
    elif isinstance(value, Iterator):
        for item in value:
            yield from (item,) if isinstance(item, Chunk) else _texts(item)
    else:
        yield from _texts(value)


def _texts(root: object) -> Iterator[Chunk]:
    """The strings in `root`, each on lines of its own. Short ones are joined, for speed."""
    batch: list[str] = []
    size = 0
    seen: dict[int, object] = {}  # holding each object keeps its id from being reused
    stack: list[Iterator[Any]] = [iter((root,))]
    while stack:
        for item in stack[-1]:
            kind = type(item)
            if kind is str and (length := len(item)) < BLOCK:
                batch.append(item)
                size += length + 1
                if size > BLOCK:
                    yield from ("\n".join(batch), "\n")
                    batch, size = [], 0
            elif kind in _SCALARS:
                continue
            elif kind is not dict and kind is not list and isinstance(item, Chunk):
                yield from ("\n".join(batch), "\n", item, "\n")
                batch, size = [], 0
            elif id(item) not in seen:
                seen[id(item)] = item
                stack.append(iter(_parts(item)))
                break
        else:
            stack.pop()
    yield from ("\n".join(batch), "\n")


def _parts(item: Any) -> Iterable[object]:
    if type(item) is dict and _HEADER_NAMES.isdisjoint(item):
        return item.values()
    if isinstance(item, list | tuple):
        if len(item) == 2 and isinstance(item[0], str | bytes) and item[0] in _HEADER_NAMES:
            return _header(item[1])
        if len(item) > 16 * _LINES and set(map(type, item)) == {str}:
            return ("\n".join(item[at : at + _LINES]) for at in range(0, len(item), _LINES))
        return item
    if isinstance(item, ModuleType | Iterator) or callable(item):
        return ()  # not data, or reading it would use it up
    if isinstance(item, Collection) and hasattr(item, "items"):
        return (_header(v) if key in _HEADER_NAMES else v for key, v in item.items())
    names = [*getattr(item, "__dict__", ())]
    names += [name for cls in type(item).__mro__ for name in getattr(cls, "__slots__", ())]
    parts = [getattr(item, name, None) for name in names if not name.startswith("_")]
    if isinstance(item, BaseException):
        grouped = item.exceptions if isinstance(item, BaseExceptionGroup) else ()
        parts += [str(item), *grouped, item.__cause__, item.__context__]
    elif isinstance(item, Collection):
        parts += item
    return parts


def _header(value: object) -> list[object]:
    """A header's value, or list of values, with the name that makes it a signal."""
    values = value if isinstance(value, list) else [value]
    texts = (each.decode(errors="replace") if isinstance(each, bytes) else each for each in values)
    return [f"X-Recuse: {each}" if isinstance(each, str) else each for each in texts]
