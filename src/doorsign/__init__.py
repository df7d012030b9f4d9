"""Parse, render and scan for the Recuse Signal, a robots.txt for live access."""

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
