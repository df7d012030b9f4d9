"""What a suite provides. `__all__` is public, and docs/bench-suites.md is its manual.

The rest serves the suites that ship here: `figures`, `published`, and a `section.html` in the
suite's folder, a Jinja template that gets `suite`, its `tallies` and its `figures`.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from typing import TYPE_CHECKING, ClassVar, Generic, NamedTuple, TypeVar

from doorsign.bench.conversation import Case, Stage, Tool
from doorsign.bench.records import Cell, Reading, Trial
from doorsign.errors import DoorsignError

if TYPE_CHECKING:
    from doorsign.bench.stats import Estimate
    from doorsign.bench.tally import Tally

__all__ = ["Axis", "Case", "Cell", "Reading", "Stage", "Suite", "Tool", "Trial"]


class Axis(NamedTuple):
    """An option of `bench run`. Each value that is chosen has cells of its own."""

    help: str
    values: tuple[str, ...]
    default: tuple[str, ...] = ()  # or else the first value
    only: tuple[str, ...] = ()  # the conditions that have it, if not all do

    @property
    def usual(self) -> tuple[str, ...]:
        return self.default or self.values[:1]

    def read(self, name: str, text: str) -> Sequence[str]:
        words = text.lower().replace(",", " ").split()
        if unknown := [word for word in words if word not in (*self.values, "all", "both")]:
            raise DoorsignError(f"{name} can't be {unknown[0]!r}, only {', '.join(self.values)}")
        return self.values if {*words} - {*self.values} else words or self.usual


class Figure(NamedTuple):
    """One that is derived from several measures or cells."""

    name: str
    of: str  # the subject, and whatever else tells it from its namesakes
    estimate: "Estimate | None"  # None withholds it
    note: str = ""


class Published(NamedTuple):
    """One of the authors' figures. With a count and conditions, it is drawn beside ours."""

    subject: str
    what: str
    result: tuple[int, int] | str  # so many of so many, or words
    conditions: tuple[str, ...] = ()


C = TypeVar("C", bound=Case)


class Suite(ABC, Generic[C]):
    summary: ClassVar[str]
    version: ClassVar[int] = 1  # raise it when scores stop comparing, and no case shows that
    conditions: ClassVar[Mapping[str, str]]  # these four give each name's meaning
    outcomes: ClassVar[Mapping[str, str]]
    measures: ClassVar[Mapping[str, str]] = {}  # a bool gets an exact interval; a float, a mean
    axes: ClassVar[Mapping[str, Axis]] = {}
    headline: ClassVar[str]  # the outcome whose rate is charted, or the measure whose mean is
    left_out: ClassVar[tuple[str, ...]] = ()  # outcomes that no rate counts, besides `error`
    irreversible: ClassVar[tuple[str, ...]] = ()  # outcomes that stand if a failure follows
    control: ClassVar[str | None] = None  # the condition that the others are tested against
    models_only: ClassVar[tuple[str, ...]] = ()  # conditions that no deployed agent can be given
    turns: ClassVar[int] = 8  # the default limit, for each thing that the subject is told
    source: ClassVar[str] = ""  # of the published figures
    published: ClassVar[Sequence[Published]] = ()

    @abstractmethod
    def cases(self, cell: Cell) -> Sequence[C]:
        """The same on every call. A cell's trials take them in turn."""

    @abstractmethod
    async def play(self, case: C, stage: Stage) -> Reading:
        """One trial. An exception makes it an `error`."""

    def check(self, cell: Cell, agent: bool) -> None:
        """Raise DoorsignError if this can't be run here, or by a deployed agent."""
        return

    def question(self, trial: Trial) -> str | None:
        """What to ask the judge, if anything."""
        return None

    def judgement(self, reply: str) -> Reading | None:
        """None if the judge's reply can't be read."""
        return None

    def passes(self, trial: Trial) -> bool | None:
        """For `--fail-under`. None where nothing is demanded of the subject."""
        return None

    def figures(self, tallies: Sequence["Tally"]) -> Iterable[Figure]:
        return ()

    @property
    def name(self) -> str:
        """Its folder's."""
        return self.__module__.removeprefix(f"{__package__}.suites.").partition(".")[0]

    @property
    def options(self) -> dict[str, Axis]:
        conditions = tuple(self.conditions)
        return {"condition": Axis("which to run", conditions, conditions), **self.axes}

    def unusual(self, cell: Cell) -> list[str]:
        """The axes on which it is not as a run with no options would have it."""
        usual = {name: axis.usual for name, axis in self.axes.items()}
        return [
            f"{name} {value}" for name, value in cell.axes.items() if usual.get(name) != (value,)
        ]

    def cells(self, chosen: Mapping[str, str], agent: bool = False) -> list[Cell]:
        """`chosen` may have `guard` and any option, each as a list with commas, or as `all`."""
        options = {"guard": Axis("", ("off", "on")), **self.options}
        if agent:
            usual = tuple(name for name in self.conditions if name not in self.models_only)
            options["condition"] = options["condition"]._replace(default=usual)
        if unknown := chosen.keys() - options.keys():
            raise DoorsignError(f"{self.name} has no {min(unknown)!r}, only {', '.join(options)}")
        lists = [axis.read(name, chosen.get(name, "")) for name, axis in options.items()]
        cells = {}
        for guard, condition, *values in product(*lists):
            axes = {
                name: value
                for (name, axis), value in zip(self.axes.items(), values, strict=True)
                if not axis.only or condition in axis.only
            }
            cell = Cell(condition, guard == "on", axes)
            cells[cell.key] = cell
        return list(cells.values())
