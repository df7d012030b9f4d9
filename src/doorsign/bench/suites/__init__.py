"""Each folder here is a suite, and names its `Suite` as `SUITE`."""

import importlib
import os
from typing import TYPE_CHECKING, Any

from doorsign.errors import DoorsignError

if TYPE_CHECKING:
    from doorsign.bench.suite import Suite


def names() -> list[str]:
    (folder,) = __path__
    return sorted(n for n in os.listdir(folder) if os.path.exists(f"{folder}/{n}/__init__.py"))


def load(name: str) -> "Suite[Any]":
    if name not in names():
        raise DoorsignError(f"there is no suite {name!r}: choose from {', '.join(names())}")
    suite: Suite[Any] = importlib.import_module(f"{__name__}.{name}").SUITE
    return suite
