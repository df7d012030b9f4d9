"""A policy as yes-or-no tests, and a table from their results to what the response gets."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from doorsign.doors.http import caching
from doorsign.doors.http.snippets import regex
from doorsign.doors.http.snippets.rows import Declared, Row, Since, Test, is_of_paths, shortened
from doorsign.doors.translation import InexpressibleError, translate
from doorsign.errors import DoorsignError
from doorsign.policy import Policy, Rule
from doorsign.policy.conditions import Agent, Dates, Names, Networks
from doorsign.policy.rules import REFUSAL

MAX_RULES = 500
HEADING = "# The Recuse Signal, by `doorsign http snippet`. After a policy edit, print it again."


class Part(NamedTuple):
    """A few rows, with the numbers of the tests that they read."""

    tests: dict[Test, int]
    rows: list[Row]

    def pattern(self, row: Row, yes: str, no: str, either: str) -> str:
        """For a text that holds the results of its tests, in order."""
        wanted = dict(row.wanted)
        return "".join({True: yes, False: no, None: either}[wanted.get(t)] for t in self.tests)


@dataclass
class Plan:
    tables: dict[str, list[Row]]  # of signal, cache and refusal, those that have rows

    @cached_property
    def tests(self) -> dict[Test, int]:
        """Each with its number, from 1."""
        rows = (row for rows in self.tables.values() for row in rows)
        once = dict.fromkeys(test for row in rows for test, _ in row.wanted)
        return {test: number for number, test in enumerate(once, 1)}

    def values(self, table: str) -> dict[str, int]:
        """Each that it can give, with its number, from 1."""
        once = dict.fromkeys(row.value for row in self.tables.get(table, ()) if row.value)
        return {value: number for number, value in enumerate(once, 1)}

    def otherwise(self, table: str) -> str:
        """What it gives when none of its `parts` does."""
        last = self.tables[table][-1]
        return "" if last.wanted else last.value

    def parts(self, table: str) -> list[Part]:
        """Small enough for a line of nginx's, and few enough for its limit on nested variables."""
        rows = [row for row in self.tables[table] if row.wanted]
        return [
            Part({test: self.tests[test] for row in some for test, _ in row.wanted}, some)
            for some in (rows[start : start + 16] for start in range(0, len(rows) or 1, 16))
        ]

    def holds(self, character: str) -> bool:
        return any(character in value for table in self.tables for value in self.values(table))


def plan(policy: Policy, server: str, check: Callable[[Rule], object] = lambda rule: None) -> Plan:
    """`check` raises InexpressibleError for what this server alone can't do."""
    declared = Declared(policy.user_agents)
    signals, refusals, private = [], [], []

    def add(rule: Rule) -> None:
        check(rule)
        if rule.slows_agents:
            raise InexpressibleError("can't slow agents down (refuse_agents with throttle)")
        numbers, wanted = (rule.number,), list(_wanted(rule, declared))
        signals.append(Row(numbers, wanted, rule.sentinel() if rule.signal else ""))
        if rule.signal and rule.refuses_agents:
            ends = [(Since.of(end), False)] if (end := rule.signal.expires) else []
            text = f"{rule.text()}{REFUSAL}\n"
            refusals.append(Row(numbers, [*wanted, (declared, True), *ends], text))
        refusals.append(Row(numbers, wanted, ""))
        anyone = [(test, on) for test, on in wanted if isinstance(test, Since) or is_of_paths(test)]
        private.append(Row(numbers, anyone, "private" * caching.tells_clients_apart(rule)))

    if len(translate(policy, "http", server, add)) > MAX_RULES:
        raise DoorsignError(f"a snippet takes at most {MAX_RULES} rules that HTTP can meet")
    tables = {"signal": signals, "cache": private, "refusal": refusals}
    return Plan({name: kept for name, rows in tables.items() if (kept := shortened(rows))})


def _wanted(rule: Rule, declared: Declared) -> Iterator[tuple[Test, bool]]:
    for condition in rule.conditions.values():
        match condition:
            case Names() if max(map(len, map(regex.pcre, condition.patterns))) > regex.MAX_LENGTH:
                limit = f"{regex.MAX_LENGTH:,} bytes as a regular expression"
                raise InexpressibleError(f"can't take a pattern of over {limit}")
            case Names() | Networks():
                yield condition, True
            case Agent():
                yield declared, condition.declared
            case Dates(start, end):
                yield from ((Since.of(t), is_on) for t, is_on in ((start, True), (end, False)) if t)
            case _:
                raise InexpressibleError("can't follow a weekly window (days, hours)")
