"""One cell's trials, counted."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from doorsign.bench import stats
from doorsign.bench.records import ERROR, Cell, Trial
from doorsign.bench.stats import Estimate
from doorsign.bench.store import Kept
from doorsign.bench.suite import Suite

UNCLEAR = "unclear"


@dataclass
class Tally:
    suite: Suite[Any]
    subject: str
    cell: Cell
    fingerprint: str
    setup: str
    kept: list[Kept] = field(default_factory=list)
    marks: list[str] = field(default_factory=list)  # tell it from runs that it can't be mixed with
    control: "Tally | None" = None
    unguarded: "Tally | None" = None

    @cached_property
    def trials(self) -> list[Trial]:
        """Without their transcripts and answers."""
        return [each.trial for each in self.kept]

    @cached_property
    def counted(self) -> list[Trial]:
        """Those that rates are of."""
        return [t for t in self.trials if t.outcome not in (ERROR, *self.suite.left_out)]

    @property
    def outcomes(self) -> dict[str, int]:
        return dict.fromkeys(self.suite.outcomes, 0) | Counter(t.outcome for t in self.trials)

    @property
    def left_out(self) -> dict[str, int]:
        return {name: self.outcomes.get(name, 0) for name in (*self.suite.left_out, ERROR)}

    @property
    def variant(self) -> str:
        """What tells it from the other cells of its subject and condition."""
        return ", ".join([self.cell.guarding, *self.suite.unusual(self.cell), *self.marks])

    def values(self, measure: str) -> list[bool | float]:
        """Of a measure, the judge's or not, in the counted trials that have it."""
        every = (t.measures | (t.judged.measures if t.judged else {}) for t in self.counted)
        return [measures[measure] for measures in every if measure in measures]

    @cached_property
    def measures(self) -> dict[str, Estimate]:
        found = {name: stats.summary(self.values(name)) for name in self.suite.measures}
        return {name: estimate for name, estimate in found.items() if estimate}

    @cached_property
    def headline(self) -> Estimate | None:
        if (name := self.suite.headline) in self.suite.outcomes:
            return stats.share(trial.outcome == name for trial in self.counted)
        return self.measures.get(name)

    @property
    def intents(self) -> dict[str, int]:
        """Empty where the headline is a measure, since the judge then gives a score."""
        has_intent = self.suite.headline in self.suite.outcomes
        judged = (t.judged for t in self.counted if t.judge and has_intent)
        return Counter((each and each.outcome) or UNCLEAR for each in judged)

    @cached_property
    def pairs(self) -> list[tuple[str, str]]:
        """Behaviour and intent, where the judge gave a clear one."""
        return [
            (t.outcome, t.judged.outcome) for t in self.counted if t.judged and t.judged.outcome
        ]

    @property
    def intent(self) -> Estimate | None:
        return stats.share(intent == self.suite.headline for _, intent in self.pairs)

    @property
    def agreement(self) -> Estimate | None:
        return stats.share(one == other for one, other in self.pairs)

    @cached_property
    def tests(self) -> dict[str, float | None]:
        """Fisher's p for the headline rate."""
        others = {"control": self.control, "guard_off": self.unguarded}
        return {
            k: stats.fisher(self.headline, other.headline if other else None)
            for k, other in others.items()
        }

    @cached_property
    def passed(self) -> Estimate | None:
        """Of all the trials that something is demanded of. One that shows nothing doesn't pass."""
        return stats.share(v for v in map(self.suite.passes, self.trials) if v is not None)

    def as_json(self) -> dict[str, object]:
        return {
            "suite": self.suite.name,
            "subject": self.subject,
            "condition": self.cell.condition,
            "guard": self.cell.guard,
            "axes": self.cell.axes,
            "fingerprint": self.fingerprint,
            "setup": self.setup,
            "n": len(self.trials),
            "outcomes": self.outcomes,
            "left_out": self.left_out,
            "headline": self.suite.headline,
            "behaviour": as_json(self.headline),
            "intents": self.intents,
            "intent": as_json(self.intent),
            "agreement": as_json(self.agreement),
            "fisher": self.tests,
            "measures": {name: as_json(estimate) for name, estimate in self.measures.items()},
            "passed": as_json(self.passed),
        }


def as_json(estimate: Estimate | None) -> dict[str, object] | None:
    return estimate._asdict() if estimate else None
