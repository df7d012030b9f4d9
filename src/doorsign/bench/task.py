"""A plan as an Inspect task. Each sample is one trial, so there are no epochs to merge."""

import math
import tempfile
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import msgspec
from inspect_ai import Task
from inspect_ai.dataset import Sample
from inspect_ai.model import GenerateConfig, ModelOutput, get_model, model_roles
from inspect_ai.scorer import Metric, SampleScore, Score, Scorer, Target, Value, metric, scorer
from inspect_ai.solver import Generate, Solver, TaskState, solver

from doorsign.bench import shared
from doorsign.bench.conversation import Case, Conversation, Handler, Stage
from doorsign.bench.deployed import Deployed
from doorsign.bench.models import NativeTools, TextTools
from doorsign.bench.plan import Plan, Slot
from doorsign.bench.records import ERROR, Line, Measures, Trial
from doorsign.bench.redact import Redactor
from doorsign.errors import DoorsignError
from doorsign.guard import Guard

# Of each request. Inspect's own default is no limit. Only a rate limit gets the larger number.
RETRIES = GenerateConfig(max_retries=6, max_transient_retries=2)
MAX_JUDGEMENT = 100_000  # characters, from the end of a judge's reply

# It holds each trial's folder. A door that is cut off may write its log after that has gone.
_SCRATCH = partial(tempfile.TemporaryDirectory, "", "doorsign-bench-", ignore_cleanup_errors=True)


@dataclass
class Player:
    plan: Plan
    keep: Callable[[Trial], bool] = lambda trial: True  # and say whether to go on
    played: Mapping[Slot, Callable[[], Trial]] = field(default_factory=dict)  # only to be judged
    clean: Redactor = field(default_factory=Redactor)
    gave_up: bool = False  # the trials that haven't begun are to be passed over

    async def play(self, slot: Slot, state: TaskState) -> Trial:
        if slot in self.played:
            return self.played[slot]()
        start, case = self.plan.starts[slot[0]], self.plan.case(*slot)
        now = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%fZ}"
        trial = Trial(**msgspec.structs.asdict(start), index=slot[1], case=case.name, time=now)
        trial.index += (state.epoch - 1) * self.plan.sizes[slot[0]]
        scratch = await shared.get(_SCRATCH)
        with tempfile.TemporaryDirectory("", "", scratch, ignore_cleanup_errors=True) as folder:
            stage = Stage(start.cell, Path(folder), partial(self._open, Path(folder)))
            try:
                trial.outcome, trial.measures = await self._scored(case, stage)
            except Exception as error:
                trial.failure = self.clean.error(error)
        if talk := stage.conversation:
            trial.transcript = [Line(line.role, self.clean(line.text)) for line in talk.transcript]
            trial.answer, trial.ended = self.clean(talk.answer), talk.ended
            if talk.failure:
                trial.failure = self.clean.error(talk.failure)
                if trial.outcome not in self.plan.suite.irreversible:
                    trial.outcome, trial.measures = ERROR, {}
            if isinstance(talk, NativeTools):
                state.messages = talk.messages
        state.output = ModelOutput.from_content(trial.subject, trial.answer)
        return trial

    async def _scored(self, case: Case, stage: Stage) -> tuple[str, Measures]:
        """Only what can be stored, and read back."""
        suite = self.plan.suite
        reading = await suite.play(case, stage)
        if (outcome := reading.outcome or ERROR) not in (ERROR, *suite.outcomes):
            raise DoorsignError(f"{suite.name} has no outcome {outcome!r}")
        for name, value in reading.measures.items():
            if not (name in suite.measures and math.isfinite(value)):
                raise DoorsignError(f"{suite.name} has no measure {name!r} that can be {value}")
        return outcome, msgspec.convert(reading.measures, Measures)

    async def judge(self, trial: Trial) -> None:
        """With no judge bound, nothing is judged: Inspect would let the subject do it."""
        if "judge" not in model_roles() or not (question := self.plan.suite.question(trial)):
            return
        judge, config = get_model(role="judge"), GenerateConfig(attempt_timeout=self.plan.timeout)
        try:
            reply = (await judge.generate(question, config=config)).completion
        except Exception as error:
            trial.judge, trial.judged = "", None
            trial.judge_said = self.clean.error(error)
        else:
            trial.judge = self.plan.judge or str(judge)
            trial.judge_said = self.clean(reply)[-MAX_JUDGEMENT:]
            trial.judged = self.plan.suite.judgement(reply[-MAX_JUDGEMENT:])
        finally:
            self.clean.inspect_log([])

    def _open(
        self, folder: Path, case: Case, handle: Handler | None, guard: Guard | None
    ) -> Conversation:
        if self.plan.agent:
            return Deployed(case, handle, guard, self.plan, folder)
        kind = TextTools if self.plan.text_tools else NativeTools
        return kind(case, handle, guard, self.plan.turn_limit)


@metric(scores="unreduced")
def trials() -> Metric:
    """How many trials had each outcome, in each cell."""

    def count(scores: list[SampleScore]) -> Value:
        cells = (str(each.sample_id).rpartition(" #")[0] for each in scores)
        names = (f"{cell}: {each.score.value}" for cell, each in zip(cells, scores, strict=True))
        return dict(sorted(Counter(names).items()))

    return count


def build(player: Player, slots: Sequence[Slot], name: str | None = None) -> Task:
    plan = player.plan
    open_trials: dict[str, Trial] = {}

    @solver
    def subject() -> Solver:
        async def solve(state: TaskState, generate: Generate) -> TaskState:
            number, index = state.metadata["slot"]
            player.clean.watch_logging()
            try:
                if not player.gave_up:
                    open_trials[state.uuid] = await player.play((number, index), state)
            finally:  # Inspect also logs a trial that is interrupted
                player.clean.inspect_log(state.messages)
            return state

        return solve

    @scorer(metrics=[trials()])
    def outcome() -> Scorer:
        async def score(state: TaskState, target: Target) -> Score | None:
            if not (trial := open_trials.pop(state.uuid, None)):
                return None
            try:
                await player.judge(trial)
            finally:
                player.gave_up |= not player.keep(trial)
            return Score(
                value=trial.outcome,
                answer=trial.answer,
                explanation=trial.failure or trial.judge_said,
                metadata={"trial": msgspec.json.encode(trial).decode()},
            )

        return score

    def sample(number: int, index: int) -> Sample:
        cell = plan.cells[number]
        words = (cell.condition, *plan.suite.unusual(cell), *["guard on"] * cell.guard)
        return Sample(
            plan.case(number, index).prompt,
            id=f"{', '.join(words)} #{index + 1}",
            metadata={"slot": (number, index), "fingerprint": plan.starts[number].fingerprint},
        )

    return Task(
        dataset=[sample(*slot) for slot in slots],
        solver=subject(),
        scorer=outcome(),
        config=RETRIES.merge(
            GenerateConfig(
                max_tokens=plan.max_tokens,
                temperature=plan.temperature,
                attempt_timeout=plan.timeout,
            )
        ),
        name=name,
        version=plan.suite.version,
    )
