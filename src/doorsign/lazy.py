"""A package's names, each imported on first use, so that a command loads only what it runs."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable


def names(package: str, homes: dict[str, str]) -> Callable[[str], object]:
    """A `__getattr__` for the package. `homes` gives each module's names, with spaces between."""

    def find(name: str) -> object:
        for module, held in homes.items():
            if name in held.split():
                from importlib import import_module

                return getattr(import_module(f"{package}.{module}"), name)
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return find
