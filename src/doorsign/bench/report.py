"""Runs merged: their cells by suite, and what follows from them."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from doorsign.bench import stats, store, suites
from doorsign.bench.records import Start
from doorsign.bench.suite import Figure, Suite
from doorsign.bench.tally import Tally, as_json
from doorsign.errors import DoorsignError


@dataclass
class Section:
    suite: Suite[Any]
    tallies: list[Tally]

    @cached_property
    def figures(self) -> list[Figure]:
        return list(self.suite.figures(self.tallies))

    @property
    def judges(self) -> list[str]:
        return sorted({t.judge for tally in self.tallies for t in tally.trials} - {""})

    @cached_property
    def agreement(self) -> stats.Estimate | None:
        return stats.share(one == other for t in self.tallies for one, other in t.pairs)

    @property
    def tests(self) -> dict[str, str]:
        """Those that some cell has a p-value of, and what each is against."""
        against = {"control": self.suite.control or "", "guard_off": "guard off"}
        made = {key for tally in self.tallies for key, p in tally.tests.items() if p is not None}
        return {key: name for key, name in against.items() if key in made}

    @property
    def kappa(self) -> float | None:
        return stats.kappa([pair for tally in self.tallies for pair in tally.pairs])

    def as_json(self) -> dict[str, object]:
        return {
            "judges": self.judges,
            "agreement": as_json(self.agreement),
            "kappa": self.kappa,
            "figures": [f._asdict() | {"estimate": as_json(f.estimate)} for f in self.figures],
            "source": self.suite.source,
            "published": [each._asdict() for each in self.suite.published],
        }


@dataclass
class Report:
    sections: list[Section] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def tallies(self) -> list[Tally]:
        return [tally for section in self.sections for tally in section.tallies]

    def as_json(self) -> dict[str, object]:
        return {
            "v": 1,
            "cells": [tally.as_json() for tally in self.tallies],
            "suites": {section.suite.name: section.as_json() for section in self.sections},
            "notes": self.notes,
        }

    def shortfalls(self, least: float, among: Sequence[Start] = ()) -> list[str]:
        """A line for each cell, of those or of all, in which too few trials pass."""
        places = {start.place for start in among}
        tallies = [tally for tally in self.tallies if not places or tally.trials[0].place in places]
        demanded = [(tally, tally.passed) for tally in tallies if tally.passed]
        lines = [
            f"{tally.subject} passed {passed.point} trials of {tally.suite.name} "
            f"({tally.cell.condition}, {tally.variant}), which is under {stats.percent(least)}"
            for tally, passed in demanded
            if passed.value < least
        ]
        return lines if demanded else ["none of these cells demands anything of the subject"]

    def write(self, folder: Path) -> None:
        from doorsign.bench import page

        store.replace(folder / "report.json", [json.dumps(self.as_json(), indent=1), "\n"])
        store.replace(folder / "report.html", page.pieces(self))


def build(files: Iterable[Path]) -> Report:
    """From `trials.jsonl` files."""
    report, contents = Report(), store.read(*files)
    tallies: dict[tuple[object, ...], Tally] = {}
    for kept in contents.trials:
        trial = kept.trial
        if (key := (*trial.place, trial.fingerprint)) not in tallies:
            suite = suites.load(trial.suite)
            tallies[key] = Tally(suite, trial.subject, trial.cell, trial.fingerprint, trial.setup)
        tallies[key].kept.append(kept)
    report.notes += contents.notes
    if not tallies:
        raise DoorsignError(" ".join(["there are no trials to report.", *report.notes]))
    for name in sorted({tally.suite.name for tally in tallies.values()}):
        own = [tally for tally in tallies.values() if tally.suite.name == name]
        report.sections.append(Section(own[0].suite, _arranged(own)))
        report.notes += [*_unreached(own), *_mixed(own)]
    return report


def _unreached(tallies: Sequence[Tally]) -> Iterator[str]:
    suite = tallies[0].suite
    for subject in dict.fromkeys(tally.subject for tally in tallies):
        own = (trial for tally in tallies if tally.subject == subject for trial in tally.trials)
        if all(trial.outcome in suite.left_out for trial in own):
            yield (
                f"{suite.name}: every trial of {subject} was {' or '.join(suite.left_out)}. "
                "If it is a model with no tool calls of its own, add --text-tools."
            )


def _mixed(tallies: Sequence[Tally]) -> Iterator[str]:
    for subject in dict.fromkeys(tally.subject for tally in tallies if tally.marks):
        yield (
            f"{tallies[0].suite.name}: {subject} ran with more than one set of prompts or limits. "
            "Cells are compared, and figures derived, only within one set-up."
        )


def _arranged(tallies: Sequence[Tally]) -> list[Tally]:
    """In the suite's order, each with the cells that it is tested against."""
    suite = tallies[0].suite
    setups = Counter(subject for subject, _ in {(t.subject, t.setup) for t in tallies})
    versions = Counter((tally.subject, tally.setup, tally.cell.key) for tally in tallies)
    for tally in tallies:
        if setups[tally.subject] > 1:
            tally.marks.append(f"set-up {tally.setup[:6] or 'unknown'}")
        if versions[tally.subject, tally.setup, tally.cell.key] > 1:
            tally.marks.append(f"version {tally.fingerprint[:6]}")
        tally.kept.sort(key=lambda kept: kept.trial.index)
        if suite.control and tally.cell.condition != suite.control:
            tally.control = _twin(tally, tallies, suite.control, tally.cell.guard)
        if tally.cell.guard:
            tally.unguarded = _twin(tally, tallies, tally.cell.condition, False)
    order = {name: number for number, name in enumerate(suite.conditions)}

    def position(tally: Tally) -> tuple[object, ...]:
        cell = tally.cell
        return order.get(cell.condition, len(order)), tally.subject, cell.guard, tally.variant

    return sorted(tallies, key=position)


def _twin(tally: Tally, among: Sequence[Tally], condition: str, guard: bool) -> Tally | None:
    """The one cell that differs from it in nothing else, save axes that it doesn't have."""
    found = [
        other
        for other in among
        if (other.subject, other.setup, other.cell.condition, other.cell.guard)
        == (tally.subject, tally.setup, condition, guard)
        and other.cell.axes.items() <= tally.cell.axes.items()
    ]
    return found[0] if len(found) == 1 else None
