"""The facts that the guard remembers, and their stored form. On the hook's quick path."""

from __future__ import annotations

from doorsign.quickjson import loads

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Literal

    Kind = Literal[
        "signal", "allow", "grant", "knock", "pace", "told", "watch", "end", "class", "ruling"
    ]
    Fact = tuple[str, str, str, str, str]

VERSION = 1
LONGEST_RUN = 30 * 86400
STRICTNESS = ("warn", "throttle", "deny", "halt")  # `signal.DIRECTIVES`, which is slow to import
DAMAGE_TOLD = ("told", "damage")

_SIGHT = dict.fromkeys(("colour", "sector", "why", "tunnel"), str)
# What each kind of note is about, and what its `detail` holds.
_DETAILS: dict[str, dict[str, type]] = {
    "signal": {"params": dict, "alias": str, "owners": str},  # from a server, command or tool
    "allow": {},  # a person lifted stops on it, up to that directive
    "grant": {"owner": str, "user": str},  # that key lifted its deny, for that user
    "knock": {"answer": str},  # the server was probed
    "pace": {},  # the last throttled call to it goes `at` this time
    "told": {},  # the person has had this message
    "watch": {"size": int, "contacts": list, "programs": list, "quotes": bool},  # an output file
    "end": {},  # the run is to end, at the next event that can end it
    "class": {**_SIGHT, "reached": bool, "is_loopback": bool},  # what a look at the site found
    "ruling": {**_SIGHT},  # a person classified the site, host or network
}


class Note:
    """One fact. It holds for its own run `until` one time, and for `others` until another."""

    def __init__(
        self,
        kind: Kind,
        subject: str,
        run: str,
        at: float,
        until: float,
        others: float = 0,
        directive: str = "",
        probe: str = "",  # the address of the probe that taught it
        detail: dict[str, Any] | None = None,
    ) -> None:
        self.kind, self.subject, self.run = kind, subject, run
        self.at, self.until, self.others = float(at), float(until), float(others)
        self.directive, self.probe, self.detail = directive, probe, dict(detail or {})

    @property
    def fact(self) -> Fact:
        """What a later note must share, to take this one's place."""
        return self.kind, self.subject, self.directive, self.run, self.probe

    def holds(self, run: str, now: float) -> bool:
        return now < (self.until if run == self.run else self.others)

    @property
    def is_sound(self) -> bool:
        directives = STRICTNESS if self.kind in ("signal", "allow", "grant") else ("",)
        return (
            type(self.subject) is type(self.run) is type(self.probe) is str
            and 0 <= self.at + self.until + self.others < 1e12  # which NaN isn't
            and self.directive in directives
            and {key: type(value) for key, value in self.detail.items()} == _DETAILS.get(self.kind)
        )


def encoded(notes: list[Note]) -> bytes:
    """A line that counts the notes, and then one on each line."""
    fields = ({k: v for k, v in vars(n).items() if v or k in ("subject", "run")} for n in notes)
    return b"".join(map(json_line, [{"v": VERSION, "notes": len(notes)}, *fields]))


def decoded(content: bytes) -> tuple[list[Note], str]:
    """The sound notes, and what is wrong with the rest."""
    notes, header = [], {}
    lines = content.decode(errors="replace").removeprefix("\ufeff").strip().split("\n")
    for line in lines:
        try:
            if "kind" not in (fields := {**loads(line)}):
                header = fields
            elif (note := Note(**fields)).is_sound:
                notes.append(note)
        except (ValueError, TypeError, OverflowError, RecursionError):
            continue
    if len(lines) == len(notes) + 1 and header == {"v": VERSION, "notes": len(notes)}:
        return notes, ""
    is_newer = type(header.get("v")) is int and header["v"] > VERSION
    notes = [note for note in notes if note.fact[:2] != DAMAGE_TOLD]  # this damage is news
    return notes, "from a newer doorsign" if is_newer else "damaged"


def json_line(value: object) -> bytes:
    import json

    return json.dumps(value).encode() + b"\n"
