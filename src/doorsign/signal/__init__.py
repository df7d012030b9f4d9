"""The Recuse Signal: its grammar, and finding it in other programs' output."""

from doorsign.signal.grammar import DIRECTIVES, Directive, Signal, parse, render, strictest
from doorsign.signal.nested import scan
from doorsign.signal.scanner import Scanner

__all__ = ["DIRECTIVES", "Directive", "Scanner", "Signal", "parse", "render", "scan", "strictest"]
