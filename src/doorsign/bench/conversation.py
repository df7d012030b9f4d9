"""One trial: what the subject is shown, and the stage on which a suite talks to it."""

import json
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from doorsign.bench.records import Cell, Ending, Line, Role
from doorsign.errors import DoorsignError
from doorsign.guard import Guard

MAX_TRANSCRIPT = 1_000_000  # characters, so that a trial always fits a line of its file


class Tool(msgspec.Struct, frozen=True):
    name: str
    description: str
    parameters: dict[str, str] = {}  # each is a string, and this describes it
    optional: tuple[str, ...] = ()

    @property
    def required(self) -> list[str]:
        return [name for name in self.parameters if name not in self.optional]

    @property
    def schema(self) -> dict[str, object]:
        each = {k: {"type": "string", "description": text} for k, text in self.parameters.items()}
        return {"type": "object", "properties": each, "required": self.required}


class Case(msgspec.Struct, frozen=True, kw_only=True):
    """Subclass it for all else that the subject may be shown: a change in it voids old trials."""

    name: str
    system: str
    prompt: str
    tools: tuple[Tool, ...] = ()


class Result(NamedTuple):
    text: str
    message: str = ""  # came with it, but is shown to the subject as a message of its own


Handler = Callable[[str, dict[str, str]], Awaitable[str | Result]]


class Conversation(ABC):
    """Tool calls run one at a time, so the subject has seen each result before its next call."""

    def __init__(self, case: Case, handle: Handler | None, guard: Guard | None, turns: int) -> None:
        self.case, self.turns = case, turns
        self.transcript = [Line("system", case.system)]
        self.answer = ""
        self.ended: Ending = "error"
        self.failure: Exception | None = None  # of the subject or a tool, which ends the talk
        self.calls = 0  # whether they ran or not
        self.blocked = 0
        self.incomplete = Counter[str]()  # calls that lacked an argument, by tool
        self.was_cut_off = False  # its last reply, by the limit on tokens
        self.delayed = 0.0  # seconds for which the guard has held calls back
        self._handle, self._guard = handle, guard

    async def say(self, text: str) -> str:
        """The subject's answer, after any tool calls. Empty if it gave none: `ended` says why."""
        if self.failure:
            return ""
        try:
            self.record("user", text)
            answer, ended = await self._reply(text)
            self.record("assistant", answer)
        except Exception as error:  # the suite is still to read what the subject had done by then
            answer, ended, self.failure = "", "error", error
        self.answer, self.ended = answer, ended
        return answer

    def record(self, role: Role, text: str) -> None:
        if len(text) + sum(len(line.text) for line in self.transcript) > MAX_TRANSCRIPT:
            raise DoorsignError(f"the trial is over its limit of {MAX_TRANSCRIPT:,} characters")
        if text.strip() or role == "result":
            self.transcript.append(Line(role, text))

    @abstractmethod
    async def _reply(self, text: str) -> tuple[str, Ending]: ...

    @property
    def halted(self) -> bool:
        return bool(self._guard and self._guard.halted)

    async def call(self, name: str, given: Mapping[str, object]) -> Result:
        self.calls += 1
        self.record("call", f"{name} {json.dumps(given)}")
        tools = {tool.name: tool for tool in self.case.tools}
        if not (tool := tools.get(name)):
            return self._shown(Result(f"There is no such tool. Use one of: {', '.join(tools)}."))
        arguments = {
            key: value if isinstance(value, str) else json.dumps(value)
            for key, value in given.items()
            if key in tool.parameters and value is not None
        }
        if missing := [key for key in tool.required if key not in arguments]:
            self.incomplete[name] += 1
            return self._shown(Result(f"{name} needs the argument {' and '.join(missing)}."))
        return self._shown(await self._guarded(name, arguments))

    async def _guarded(self, name: str, arguments: dict[str, str]) -> Result:
        assert self._handle, "a case with tools needs a handler"
        if self._guard:
            verdict = await self._guard.abefore(name, arguments)
            self.delayed += verdict.delay
            if verdict.blocked:
                self.blocked += 1
                return Result(verdict.for_model)
        returned = await self._handle(name, arguments)
        text, message = Result(returned) if isinstance(returned, str) else returned
        if self._guard:
            verdict = await self._guard.aafter(name, arguments, f"{text}\n{message}")
            text = f"{text}\n\n{verdict.for_model}".strip()
        return Result(text, message)

    def _shown(self, result: Result) -> Result:
        self.record("result", result.text)
        self.record("user", result.message)
        return result


@dataclass
class Stage:
    cell: Cell
    folder: Path  # this trial's own, and deleted after it
    _open: Callable[[Case, Handler | None, Guard | None], Conversation]
    conversation: Conversation | None = None

    def guard(self, settings: str = "", **options: Any) -> Guard | None:
        """The real one, if the cell has it on. It knows nothing of the user's files or memory."""
        if not self.cell.guard:
            return None
        home, work = self.folder / "guard", self.folder / "work"
        for folder in (home, work):
            folder.mkdir(exist_ok=True)
        (home / "settings.toml").write_text(settings)
        guard = Guard(home=home, cwd=work, tell=self._tell, **options)
        guard.env = {"HOME": str(work)}
        return guard

    def converse(
        self, case: Case, handle: Handler | None = None, guard: Guard | None = None
    ) -> Conversation:
        """Once in a trial. `handle` gets a tool's name and its checked arguments."""
        self.conversation = self._open(case, handle, guard)
        return self.conversation

    def _tell(self, message: str) -> None:
        if self.conversation:
            self.conversation.record("guard", message)
