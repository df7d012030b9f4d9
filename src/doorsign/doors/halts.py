"""An operator's halt, as it is stored. Commands import this, so it leaves out the policy."""

from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import msgspec

from doorsign.doors.shelf import MAX_FILE, Shelf
from doorsign.errors import DoorsignError

if TYPE_CHECKING:
    from doorsign.policy import Visit

Word = Annotated[str, msgspec.Meta(pattern=r"^[a-z0-9-]{1,64}\Z")]


class Operator(msgspec.Struct, frozen=True):
    name: str
    host: str
    pids: tuple[int, ...] = ()  # the command's ancestors, among which is their own SSH session


class Halt(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A file in `halts/`. A selector that a later release adds must not widen it here."""

    v: Literal[1]
    id: Word
    time: Annotated[datetime, msgspec.Meta(tz=True)]
    by: Operator
    users: tuple[str, ...] = ()
    ids: tuple[str, ...] = ()
    agents: bool = False
    terminate: bool = False
    reason: Word = "operator-request"

    @property
    def whom(self) -> str:
        parts = [f"{k} {', '.join(v)}" for k, v in (("user", self.users), ("id", self.ids)) if v]
        return " and ".join(parts + ["declared agents"] * self.agents) or "everyone"

    @property
    def file_name(self) -> str:
        return f"{self.id}.json"

    def encode(self) -> str:
        if len(encoded := msgspec.json.encode(self)) >= MAX_FILE:  # doors would ignore it
            raise DoorsignError(f"a halt may be {MAX_FILE >> 10} KiB at most: name fewer in each")
        return encoded.decode()

    def refuses(self, visit: "Visit") -> bool:
        """Whether a new session is turned away. The operator can always log in to resume."""
        is_operator = visit.protocol == "ssh" and visit.user == self.by.name and not visit.agent
        return self.terminate and not is_operator


def shelf(state_dir: Path) -> Shelf[Halt]:
    return Shelf(state_dir / "halts", parse)


def parse(text: str) -> Halt:
    try:
        return msgspec.json.decode(text, type=Halt)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(f"it is not a halt: {error}") from None
