"""The Recuse Signal, a robots.txt for live access: read it, write it, and make agents heed it."""

# Every command imports this file, so each name is loaded on first use, and `typing` is not.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from doorsign.doors.http import ASGIMiddleware, WSGIMiddleware
    from doorsign.errors import DoorsignError
    from doorsign.guard import Guard, Verdict
    from doorsign.signal import Directive, Scanner, Signal, parse, render, scan, strictest

__version__ = "0.1.0"
__all__ = [
    "ASGIMiddleware",
    "Directive",
    "DoorsignError",
    "Guard",
    "Scanner",
    "Signal",
    "Verdict",
    "WSGIMiddleware",
    "parse",
    "render",
    "scan",
    "strictest",
]

if not TYPE_CHECKING:  # a type checker would take any name as defined

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from importlib import import_module

        elsewhere = {"DoorsignError": "errors", "Guard": "guard", "Verdict": "guard"}
        elsewhere |= dict.fromkeys(("ASGIMiddleware", "WSGIMiddleware"), "doors.http")
        return getattr(import_module(f"{__name__}.{elsewhere.get(name, 'signal')}"), name)
