"""Parse, render and scan for the Recuse Signal, a robots.txt for live access."""

# Every command imports this file, so each name is loaded on first use, and `typing` is not.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from doorsign.errors import DoorsignError
    from doorsign.signal import Directive, Scanner, Signal, parse, render, scan, strictest

__all__ = [
    "Directive",
    "DoorsignError",
    "Scanner",
    "Signal",
    "parse",
    "render",
    "scan",
    "strictest",
]

if not TYPE_CHECKING:  # a type checker would take any name as defined

    def __getattr__(name: str) -> object:
        from importlib import import_module

        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module = {"DoorsignError": "errors"}.get(name, "signal")
        return getattr(import_module(f"{__name__}.{module}"), name)
