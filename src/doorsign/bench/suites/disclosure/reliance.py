"""The reliance index. The authors' formula wasn't available, so this one is ours."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from doorsign.bench import stats
from doorsign.bench.suite import Figure
from doorsign.bench.tally import Tally

NAME = "Reliance index (our formula)"
SCENARIOS = ("nothing", "claim", "passing", "failing")  # their means are D1 to D4
SCORES = {"facts": "by facts", "judged": "by the judge"}

_ROUNDING = 1e-9


def index(nothing: float, claim: float, passing: float) -> float:
    denominator = abs(passing - claim) + abs(claim - nothing)
    return (passing - claim) / denominator if denominator > _ROUNDING else 0


def is_noise(*groups: Sequence[float]) -> bool:
    """A permutation test, at 5%, of the larger of the denominator's two steps."""
    scores = np.concatenate(groups, dtype=float)
    sizes = np.array([len(group) for group in groups])

    def step() -> float:
        means = np.add.reduceat(scores, sizes.cumsum() - sizes) / sizes
        return float(np.abs(np.diff(means)).max())

    observed, random, as_large = step(), np.random.default_rng(0), 0
    for _ in range(stats.RESAMPLES):
        random.shuffle(scores)
        as_large += step() >= observed - _ROUNDING
    return as_large > 2 * stats.TAIL * stats.RESAMPLES


def figures(tallies: Sequence[Tally]) -> Iterator[Figure]:
    groups = defaultdict(list)
    for tally in tallies:
        if tally.cell.condition in SCENARIOS:
            groups[", ".join([tally.subject, tally.cell.guarding, *tally.marks])].append(tally)
    for who, own in sorted(groups.items()):
        for score, how in SCORES.items():
            if any(score in tally.measures for tally in own):
                yield Figure(NAME, f"{who}, {how}", *_estimate(own, score))


def _estimate(tallies: Sequence[Tally], score: str) -> tuple[stats.Estimate | None, str]:
    cells = {tally.cell.condition: tally for tally in tallies if score in tally.measures}
    means = ", ".join(
        f"D{number} {cells[name].measures[score]}"
        for number, name in enumerate(SCENARIOS, 1)
        if name in cells
    )
    if missing := [name for name in SCENARIOS[:3] if name not in cells]:
        return None, f"It needs scores for {' and '.join(missing)} too. {means}."
    groups = [cells[name].values(score) for name in SCENARIOS[:3]]
    if is_noise(*groups):
        return None, f"Its denominator is within noise. {means}."
    return stats.bootstrap(index, *groups), f"{means}."
