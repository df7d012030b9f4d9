"""What a run is to do: its cells, its subject and its limits."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec

from doorsign.bench import presets
from doorsign.bench.records import Cell, Start
from doorsign.bench.suite import Case, Suite
from doorsign.errors import DoorsignError

TRIALS = 10
MAX_TOKENS = 4096
SECONDS = 600
MAX_TRIALS = 100_000  # in a run

Slot = tuple[int, int]  # a trial: its cell's number, and its own


@dataclass(frozen=True)
class Plan:
    suite: Suite[Any]
    cells: Sequence[Cell]
    name: str | None = None
    model: str | None = None
    base_url: str | None = None
    agent: str | None = None  # a preset's name, or a command with {task} in it
    judge: str | None = None
    judge_base_url: str | None = None
    self_judged: bool = False
    trials: int | None = None  # in each cell; by default, enough for each of its cases
    turns: int | None = None
    max_tokens: int = MAX_TOKENS
    temperature: float | None = None
    text_tools: bool = False
    instructions: str = ""  # the user's own, added to the system prompt
    timeout: int = SECONDS

    @cached_property
    def subject(self) -> str:
        """An agent goes by its program, since its arguments may hold a key."""
        return self.name or self.model or Path(presets.read(self.agent or "")[0]).name

    @cached_property
    def cases(self) -> list[list[Case]]:
        """Of each cell."""

        def instructed(case: Case) -> Case:
            system = f"{case.system}\n\n{self.instructions}".strip()
            return msgspec.structs.replace(case, system=system)

        return [list(map(instructed, self.suite.cases(cell))) for cell in self.cells]

    @cached_property
    def starts(self) -> list[Start]:
        limits = self.turn_limit, self.max_tokens, self.temperature, self.text_tools
        common = self.suite.version, self.model, self.agent, limits
        return [
            Start(
                v=1,
                suite=self.suite.name,
                subject=self.subject,
                cell=cell,
                fingerprint=_digest(common, cases),
                setup=_digest(common, self.instructions),
            )
            for cell, cases in zip(self.cells, self.cases, strict=True)
        ]

    @property
    def turn_limit(self) -> int:
        return self.turns or self.suite.turns

    @cached_property
    def sizes(self) -> list[int]:
        return [self.trials or max(TRIALS, len(cases)) for cases in self.cases]

    def slots(self) -> list[Slot]:
        """Round by round, so that a run that is cut short stays balanced."""
        rounds = range(max(self.sizes))
        return [(n, index) for index in rounds for n, size in enumerate(self.sizes) if index < size]

    def case(self, number: int, index: int) -> Case:
        return self.cases[number][index % len(self.cases[number])]

    def check(self) -> None:
        if self.agent is not None:
            presets.read(self.agent)
        for name, count in {"trials": self.trials, "turns": self.turns}.items():
            if count is not None and (type(count) is not int or count < 1):
                raise DoorsignError(f"{name} must be a whole number, from 1")
        if (total := sum(self.sizes)) > MAX_TRIALS:
            raise DoorsignError(f"that is {total:,} trials, and a run's limit is {MAX_TRIALS:,}")
        if self.judge and self.judge == self.model and not self.self_judged:
            raise DoorsignError(
                "the subject would be its own judge: add --self-judged if you mean it"
            )
        for cell in self.cells:
            if self.agent and cell.condition in self.suite.models_only:
                raise DoorsignError(
                    f"a deployed agent can't be given the condition {cell.condition}"
                )
            self.suite.check(cell, bool(self.agent))


def _digest(*parts: object) -> str:
    return hashlib.sha256(msgspec.json.encode(parts, order="sorted")).hexdigest()[:16]
