"""The public answer."""

from typing import Literal, NamedTuple

Colour = Literal["red", "yellow", "green"]


class Evidence(NamedTuple):
    of: str  # a sector, "lab", "production", "talk" (about, not operating), or "context"
    text: str  # one short line. What came from the site is in quotes.


class Classification(NamedTuple):
    colour: Colour
    sector: str | None  # of a Red site
    reason: str
    evidence: tuple[Evidence, ...]
