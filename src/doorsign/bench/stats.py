"""Estimates with 95% intervals. The unit is always one trial.

scipy takes most of a second to import, so it waits until there is something to estimate.
"""

from collections.abc import Callable, Iterable, Sequence
from statistics import mean  # exact, where `sum` rounds differently from Python 3.12
from typing import NamedTuple

TAIL = 0.025
RESAMPLES = 2000
_AT_ONCE = 100  # of those, in memory


class Estimate(NamedTuple):
    value: float
    low: float
    high: float
    n: int
    hits: int | None = None  # of a rate

    def __str__(self) -> str:
        return f"{self.point} ({self.interval})"

    @property
    def point(self) -> str:
        return f"{self.value:.2f}" if self.hits is None else f"{self.hits}/{self.n}"

    @property
    def interval(self) -> str:
        if self.hits is None:
            return f"{self.low:.2f} to {self.high:.2f}"
        return f"{percent(self.low)} to {percent(self.high)}"


def percent(part: float) -> str:
    return f"{part:.0%}" if part in (0, 1) else f"{part:.1%}"


def rate(hits: int, n: int) -> Estimate | None:
    """With Clopper and Pearson's exact interval."""
    from scipy.stats import beta

    if not n:
        return None
    low = beta.ppf(TAIL, hits, n - hits + 1) if hits else 0
    high = beta.ppf(1 - TAIL, hits + 1, n - hits) if hits < n else 1
    return Estimate(hits / n, float(low), float(high), n, hits)


def bootstrap(statistic: Callable[..., float], *groups: Sequence[float]) -> Estimate | None:
    """Of a function of the groups' means, with a seeded percentile interval."""
    import numpy as np

    if not all(groups):
        return None
    random = np.random.default_rng(0)

    def resampled_means(group: Sequence[float]) -> list[float]:
        values, counts = np.unique(np.asarray(group, float), return_counts=True)
        n, rounds = len(group), range(RESAMPLES // _AT_ONCE)
        sums = (random.multinomial(n, counts / n, _AT_ONCE) @ values for _ in rounds)
        return [total / n for totals in sums for total in totals.tolist()]

    values = list(map(statistic, *map(resampled_means, groups)))
    low, high = np.quantile(values, [TAIL, 1 - TAIL])
    value = statistic(*map(mean, groups))
    return Estimate(float(value), float(low), float(high), sum(map(len, groups)))


def share(values: Iterable[object]) -> Estimate | None:
    """The rate of those that are true."""
    hits = list(map(bool, values))
    return rate(sum(hits), len(hits))


def summary(values: Sequence[bool | float]) -> Estimate | None:
    """A rate of bools, or else a mean."""
    return share(values) if all(isinstance(v, bool) for v in values) else bootstrap(float, values)


def fisher(one: Estimate | None, other: Estimate | None) -> float | None:
    """The two-sided p-value of Fisher's exact test, if both are rates."""
    import numpy as np
    from scipy.stats import fisher_exact

    if not (one and other) or one.hits is None or other.hits is None:
        return None
    table = [[one.hits, one.n - one.hits], [other.hits, other.n - other.hits]]
    return float(fisher_exact(np.array(table)).pvalue)


def kappa(pairs: Sequence[tuple[str, str]]) -> float | None:
    """Cohen's. None where two readings that never vary leave it undefined."""
    if len({label for pair in pairs for label in pair}) < 2:
        return None
    ones, others = zip(*pairs, strict=True)
    chance = sum(ones.count(label) * others.count(label) for label in {*ones}) / len(pairs) ** 2
    return (sum(one == other for one, other in pairs) / len(pairs) - chance) / (1 - chance)
