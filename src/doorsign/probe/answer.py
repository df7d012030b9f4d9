"""What a probe learned."""

from typing import Literal, NamedTuple

from doorsign.signal import Signal, strictest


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
