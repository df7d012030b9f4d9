"""A table of yes-or-no tests, in which the first row whose tests come out as wanted decides."""

import math
import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import TypeGuard

from doorsign.policy.conditions import Names, Networks


@dataclass(frozen=True)
class Declared:
    """The request has a Signature-Agent, or one of these in its User-Agent."""

    user_agents: tuple[str, ...]


@dataclass(frozen=True)
class Since:
    """Unix time has reached this."""

    seconds: int

    @classmethod
    def of(cls, moment: datetime) -> "Since":
        return cls(min(max(math.ceil(moment.timestamp()), 0), 10**10 - 1))


Test = Names | Networks | Declared | Since
Wanted = Sequence[tuple[Test, bool]]


@dataclass(frozen=True)
class Row:
    rules: tuple[int, ...]
    wanted: Wanted
    value: str  # empty for none

    @property
    def comment(self) -> str:
        return textwrap.shorten(f"# rule {', '.join(map(str, self.rules))}", 80)

    @cached_property
    def paths(self) -> tuple[str, ...]:
        """Empty, if it takes any."""
        return next((test.patterns for test, _ in self.wanted if is_of_paths(test)), ())

    @cached_property
    def others(self) -> Wanted:
        return [(test, result) for test, result in self.wanted if not is_of_paths(test)]

    @cached_property
    def _stems(self) -> set[str]:
        """Each path that it takes starts with one of these."""
        return {re.split(r"[*?]", pattern)[0][:64] for pattern in self.paths} or {""}

    @cached_property
    def _starts(self) -> set[str]:
        return {stem[:end] for stem in self._stems for end in range(len(stem) + 1)}

    def may_contradict(self, other: "Row") -> bool:
        return self.value != other.value and not (
            self._stems.isdisjoint(other._starts) and other._stems.isdisjoint(self._starts)
        )


def is_of_paths(test: Test) -> TypeGuard[Names]:
    return isinstance(test, Names) and test.attribute == "path"


def shortened(rows: list[Row]) -> list[Row]:
    """A table that decides the same, with less work for a server."""
    return _merged(_trimmed(rows))


def _trimmed(rows: list[Row]) -> list[Row]:
    """Without those that can't decide, or that only say what no match says."""
    kept = []
    for row in rows:
        if len(set(row.wanted)) == len(dict(row.wanted)):  # no test is wanted both ways
            kept.append(row)
        if not row.wanted:
            break
    while kept and not kept[-1].value:
        kept.pop()
    return kept


def _merged(rows: list[Row]) -> list[Row]:
    """Rows that differ only in their paths become one, so that a server tries one expression.

    A row moves up to join its like, unless it would pass one that may contradict it.
    """
    groups: list[list[Row]] = []
    for row in rows:
        if group := _group_for(row, groups):
            group.append(row)
        else:
            groups.append([row])
    return [_joined(group) for group in groups]


def _group_for(row: Row, groups: list[list[Row]]) -> list[Row] | None:
    for group in reversed(groups):
        first = group[0]
        if row.paths and first.paths and (row.value, row.others) == (first.value, first.others):
            return group
        if any(map(row.may_contradict, group)):
            break
    return None


def _joined(rows: list[Row]) -> Row:
    if len(rows) == 1:
        return rows[0]
    paths = Names("path", tuple(path for row in rows for path in row.paths))
    numbers = tuple(number for row in rows for number in row.rules)
    return Row(numbers, [(paths, True), *rows[0].others], rows[0].value)
