"""What a probe learned."""

import getpass
from typing import Literal, NamedTuple

from doorsign.signal import Signal, strictest
from doorsign.target import Target


class Answer(NamedTuple):
    kind: Literal["signal", "none", "unknown"]
    signals: list[Signal]
    detail: str  # may quote the server: clean it before showing it

    @classmethod
    def known(cls, signals: list[Signal], where: str) -> "Answer":
        if strictest(signals):
            return cls("signal", signals, f"in {where}")
        return cls("none", signals, f"no signal in force in {where}")

    @classmethod
    def unknown(cls, why: str) -> "Answer":
        return cls("unknown", [], why)


def user_for(target: Target) -> str:
    """The URL's user or, as ssh and psql would have it, this one."""
    try:
        return target.user or getpass.getuser()
    except (KeyError, OSError):
        return "nobody"
