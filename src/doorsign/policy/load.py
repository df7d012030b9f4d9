"""Turn a policy file into rules, or into the whole list of what is wrong with it."""

from collections.abc import Mapping
from datetime import UTC, date, datetime, time, timedelta
from functools import cached_property
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple

from doorsign import toml
from doorsign.errors import DoorsignError
from doorsign.policy import schema, values
from doorsign.policy.conditions import (
    MINUTES_A_DAY,
    ONLY_IN,
    PROTOCOLS,
    USER_AGENTS,
    Agent,
    Condition,
    Dates,
    Names,
    Networks,
    Window,
)
from doorsign.policy.rules import ID_LENGTH, NOTICES, Policy, Rule
from doorsign.signal import DIRECTIVES, Signal, grammar

MAX_ERRORS = 100


class Problem(NamedTuple):
    line: int | None
    place: str
    message: str
    fix: str
    severity: str = "error"

    def describe(self, file: Path) -> str:
        where = f"{file}:{self.line}" if self.line else str(file)
        parts = (where, self.severity, self.place, self.message)
        return ": ".join(filter(None, parts)) + f"\n    fix: {self.fix}"


class PolicyError(DoorsignError):
    def __init__(self, file: Path, problems: list[Problem]) -> None:
        described = (problem.describe(file) for problem in problems)
        super().__init__("\n".join(("the policy has errors", *described)))


def load(file: Path, source: str | None = None) -> Policy:
    """The policy in `file`, or in `source` if that has been read from it already."""
    policy, problems = check(toml.read(file) if source is None else source)
    if policy is None:
        raise PolicyError(file, problems)
    return policy


def check(source: str) -> tuple[Policy | None, list[Problem]]:
    """The policy, unless there is an error, and every error and warning in the file's order."""
    try:
        document = toml.parse(source)
    except toml.NotTomlError as error:
        return None, [Problem(error.line, "", error.cause, error.fix)]
    loader = _Loader(source)
    policy = loader.policy(document)
    problems = sorted(loader.problems, key=lambda problem: problem.line or 0)
    return (None if loader.errors else policy), problems


class _Loader:
    def __init__(self, source: str) -> None:
        self.problems: list[Problem] = []
        self.errors = 0
        self._source = source
        self._first_with: dict[frozenset[Condition], int] = {}
        self._number = 0  # of the rule being read; 0 at the top level

    @cached_property
    def _lines(self) -> dict[tuple[int, str], int]:
        from doorsign.policy import places

        return places.lines(self._source)

    def _report(self, key: str, message: str, fix: str, severity: str = "error") -> None:
        nearest = ((self._number, key), (self._number, ""), (0, "rule"))
        line = next((self._lines[at] for at in nearest if at in self._lines), None)
        named = key if key.isprintable() else repr(key)
        place = f"rule {self._number}, {named}".removesuffix(", ") if self._number else named
        self.problems.append(Problem(line, place, message, fix, severity))
        self.errors += severity == "error"

    def policy(self, document: dict[str, Any]) -> Policy:
        defaults = self._read(document, schema.TOP)
        tables = defaults.pop("rule", [])
        if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
            self._report("rule", "rules are a list of tables", "start each one with [[rule]]")
            tables = []
        elif not tables and not self.problems:
            # An empty file is what a door would read while an editor is saving.
            severity = "warning" if document else "error"
            self._report("", "there are no rules, so no signal", "add a [[rule]]", severity)
        rules: list[Rule] = []
        for number, table in enumerate(tables, 1):
            self._number, known = number, self.errors
            if known >= MAX_ERRORS:
                self._report("", "it and the later rules were not read", "mend the errors above")
                break
            rules.append(self._rule(defaults, table))
            if self.errors == known:
                self._check_reached(rules[-1])
        user_agents = (*USER_AGENTS, *(defaults.get("user_agents") or ()))
        return Policy(tuple(rules), defaults.get("hosts") or (), user_agents)

    def _check_reached(self, rule: Rule) -> None:
        """Warn if an earlier rule asks for only some of the same conditions."""
        tests = {test for test in rule.conditions.values() if test != Names("user", ("*",))}
        subsets = (frozenset(c) for n in range(len(tests) + 1) for c in combinations(tests, n))
        if earlier := next(filter(None, map(self._first_with.get, subsets)), None):
            message = f"it is never reached: rule {earlier} matches all of its clients"
            self._report("", message, f"move it above rule {earlier}", "warning")
        self._first_with.setdefault(frozenset(tests), rule.number)

    def _read(self, table: Mapping[str, object], readers: schema.Readers) -> dict[str, Any]:
        """The table's good values. A key whose value is bad maps to None."""
        good: dict[str, Any] = {}
        for key, value in table.items():
            if key not in readers:
                if key in schema.RULE or key in schema.TOP:
                    where = "below a" if key in schema.RULE else "above the first"
                    fix = f"move it {where} [[rule]]"
                else:
                    fix = values.suggest(key, readers)
                self._report(key, "unknown key", fix)
                continue
            good[key] = None
            try:
                good[key] = readers[key](value)
            except* values.BadValueError as group:
                for error in group.exceptions:
                    assert isinstance(error, values.BadValueError)
                    self._report(key, error.cause, error.fix)
        if (reason := good.get("reason")) and reason not in grammar.REASONS:
            fix = values.suggest(reason, grammar.REASONS)
            self._report("reason", f"agents will read {reason!r} as 'other'", fix, "warning")
        return good

    def _rule(self, defaults: dict[str, Any], table: dict[str, Any]) -> Rule:
        keys = defaults | self._read(table, schema.RULE)
        conditions = self._client_conditions(keys) | self._time_conditions(keys)
        directive, refuse = keys.get("directive"), bool(keys.get("refuse_agents"))
        if "directive" not in keys:
            self._report("", "it has no directive", 'add directive = "deny", or another')
        if refuse and directive in ("none", "warn"):
            message = f'"{directive}" lets agents in, and this turns them away'
            self._report("refuse_agents", message, 'remove it, or use directive = "deny"')
        if refuse and keys.get("agent") is False:
            self._report("refuse_agents", "agent = false matches no agents", "remove one of them")
        if directive not in DIRECTIVES:
            return Rule(self._number, conditions, None)

        keys.setdefault("scope", grammar.SCOPES[0])
        params = {key: keys[key] for key in schema.PARAMETERS if keys.get(key)}
        if expires := self._instant(keys, "expires"):
            params["expires"] = expires.astimezone(UTC).isoformat().replace("+00:00", "Z")
        if directive == "deny" and keys.get("owners"):  # a grant lifts nothing else
            params["owners"] = ",".join(dict.fromkeys(keys["owners"]))
        signal = Signal(directive, params, keys.get("version") or grammar.VERSION)
        if not signal.in_force():
            self._report("expires", "it has passed, so agents will go on", "remove it", "warning")
        if (directive, signal.version) == ("halt", "0.1"):
            self._report("directive", "version 0.1 has no halt", "use deny, or a later version")
        notice = keys.get("notice") or NOTICES[directive]
        rule = Rule(self._number, conditions, signal, notice, refuse)
        try:
            grammar.render(signal._replace(params={**params, "id": "0" * ID_LENGTH}))
        except DoorsignError as error:
            self._report("", str(error), f"shorten {max(params, key=lambda k: len(params[k]))}")
        return rule

    def _client_conditions(self, keys: dict[str, Any]) -> dict[str, Condition]:
        conditions: dict[str, Condition] = {}
        possible = set(keys.get("protocols") or PROTOCOLS)
        for key, attribute in schema.NAMES.items():
            if not keys.get(key):
                continue
            conditions[key] = Names(attribute, keys[key])
            protocol = ONLY_IN.get(attribute)
            if protocol and protocol not in possible:
                message = f"only {protocol} has {key}, and the rest of the rule excludes {protocol}"
                self._report(key, message, f"give {protocol} a rule of its own")
            elif protocol:
                possible = {protocol}
        if keys.get("networks"):
            conditions["networks"] = Networks(keys["networks"])
        if keys.get("agent") is not None:
            conditions["agent"] = Agent(keys["agent"])
        return conditions

    def _time_conditions(self, keys: dict[str, Any]) -> dict[str, Condition]:
        conditions: dict[str, Condition] = {}
        start, end = self._instant(keys, "from"), self._instant(keys, "until")
        if start and end and end <= start:
            self._report("until", "it is not after from", "swap the two")
        elif end and end < datetime.now(UTC):
            self._report("until", "it has passed", "remove the rule", "warning")
        if start or end:
            conditions["dates"] = Dates(start, end)
        days, hours = keys.get("days"), keys.get("hours")
        if (days or hours) and self._has_zone(keys, "days" if days else "hours"):
            weekdays = frozenset(day for span in days or [range(7)] for day in span)
            conditions["window"] = Window(
                weekdays, hours or ((0, MINUTES_A_DAY),), keys["timezone"]
            )
        return conditions

    def _instant(self, keys: dict[str, Any], key: str) -> datetime | None:
        """A bare date is that day's start for `from`, and otherwise its end."""
        value: date | None = keys.get(key)
        if value is None:
            return None
        if not isinstance(value, datetime):
            value = datetime.combine(value + timedelta(days=key != "from"), time())
        if value.tzinfo:
            return value
        return value.replace(tzinfo=keys["timezone"]) if self._has_zone(keys, key) else None

    def _has_zone(self, keys: dict[str, Any], key: str) -> bool:
        if "timezone" not in keys:
            self._report(key, "it has no time zone", 'add timezone = "UTC", or your own')
        return keys.get("timezone") is not None
