"""A hook event in any host's dialect, and what a dialect must do. On the hook's quick path."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Literal

    from doorsign.guard import Verdict

    Json = dict[str, Any]
    Phase = Literal["before", "after", "other"]


class Event:
    def __init__(self, name: str, phase: Phase, run: object, cwd: object) -> None:
        self.name, self.phase, self.run, self.cwd = name, phase, str(run or "-"), str(cwd or ".")
        self.calls: list[tuple[object, object, object]] = []  # the tool, its arguments, its result
        self.earlier: list[tuple[str, object, object]] = []  # calls that had no event afterwards
        self.saved: list[str] = []  # files with the rest of the output
        self.growing: list[str] = []  # files that a background command is writing
        self.job = ""  # a background command with no such file, which this call starts or reads
        self.job_output: str | None = None  # if it reads
        self.server: list[str] = []  # the arguments that an MCP server was started with
        self.can_end = True  # the host ends the run if this event's answer asks it to
        self.can_ask = True  # as far as the event shows
        self.takes_end = False  # this is where a halt that had to wait is carried out
        self.new_turn = False  # the person has the word, so a halt has nothing left to end


class Dialect:
    folder_variable = ""
    folder = ""
    hooks_file = ""

    def hooks_path(self) -> str:
        folder = os.environ.get(self.folder_variable) or os.path.expanduser(self.folder)
        return os.path.abspath(os.path.join(folder, self.hooks_file))

    def settings_paths(self) -> list[str]:
        """The files that an install changes, and that the agent must not."""
        return [self.hooks_path()]

    def read(self, event: Json) -> Event:
        raise NotImplementedError

    def answer(self, event: Event, verdict: Verdict) -> Json | None:
        raise NotImplementedError

    def preface(self, verdict: Verdict) -> Json | None:
        """A line for the host to read before the answer."""
        return None
