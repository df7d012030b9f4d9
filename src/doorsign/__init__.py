"""The Recuse Signal, a robots.txt for live access: read it, write it, and make agents heed it.

PYTEST_DONT_REWRITE, or pytest warns a program that imported this before it loaded our plugin.
"""

from doorsign import lazy

# Every command imports this file, so each name is loaded on first use, and `typing` is not.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from doorsign.doors.http.asgi import ASGIMiddleware
    from doorsign.doors.http.wsgi import WSGIMiddleware
    from doorsign.errors import DoorsignError
    from doorsign.guard import Guard, Verdict
    from doorsign.signal import Directive, Scanner, Signal, parse, render, scan, strictest
else:
    __getattr__ = lazy.names(
        __name__,
        {
            "doors.http.asgi": "ASGIMiddleware",
            "doors.http.wsgi": "WSGIMiddleware",
            "errors": "DoorsignError",
            "guard": "Guard Verdict",
            "signal": "Directive Scanner Signal parse render scan strictest",
        },
    )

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
