"""Caddy: directives for a site block, which work in whatever order Caddy sorts them."""

import base64
import re
from collections.abc import Iterator

from doorsign.doors.http import HEADER, caching
from doorsign.doors.http.snippets.plan import HEADING, Plan, plan
from doorsign.doors.http.snippets.regex import any_of, literal, re2, whole
from doorsign.doors.http.snippets.rows import Declared, Since, Test
from doorsign.doors.translation import InexpressibleError
from doorsign.policy import Policy, Rule
from doorsign.policy.conditions import Names, Networks

# A Caddyfile has no sure escape for these. A placeholder's value is never read again.
_STAND_INS = {"{": "doorsign_brace", "\\": "doorsign_backslash"}


def snippet(policy: Policy) -> str:
    where = "# For the top of a site block."
    return "\n".join((HEADING, where, *_lines(plan(policy, "Caddy", _check)))) + "\n"


def _check(rule: Rule) -> None:
    users = rule.conditions.get("users")
    if isinstance(users, Names) and any(re.search(r"\?|\*.", each) for each in users.patterns):
        raise InexpressibleError("can match a user only by the whole name, or its start (ci-*)")


def _lines(found: Plan) -> Iterator[str]:
    for character, name in _STAND_INS.items():
        if found.holds(character):
            yield f"vars {name} `{character}`".replace("{", r"\{")
    for test, number in found.tests.items():
        for index, matcher in enumerate(_matchers(test), 1):
            yield f"@doorsign_{number}_{index} {matcher}"
            yield f"vars @doorsign_{number}_{index} doorsign_{number} yes"
    for table, rows in found.tables.items():
        if rows[0].wanted:
            yield from _table(found, table)
        else:
            yield from _actions(table, "*", _quoted(rows[0].value))


def _table(found: Plan, table: str) -> Iterator[str]:
    """A chain of maps, each of which falls back on the next."""
    values, parts = found.values(table), found.parts(table)
    names = [f"{{doorsign_{table}{index or ''}}}" for index in range(len(parts))]
    rests = [*names[1:], f"is{values.get(found.otherwise(table), 0)}"]
    for part, name, rest in zip(parts, names, rests, strict=True):
        results = "".join(f"{{http.vars.doorsign_{n}}}/" for n in part.tests.values())
        yield f"map ={results} {name} {{"
        for index, row in enumerate(part.rows):  # no two keys may be the same
            pattern = part.pattern(row, "yes/", "/", r"\w*/") + f"(?:{index})?"
            yield f"\t~^={pattern}$ is{values.get(row.value, 0)} {row.comment}"
        yield from (f"\tdefault {rest}", "}")
    for value, number in values.items():
        matcher = f"@doorsign_{table}_{number}"
        yield f"{matcher} vars {names[0]} is{number}"
        yield from _actions(table, matcher, _quoted(value))


def _actions(table: str, matcher: str, value: str) -> Iterator[str]:
    if table == "signal":
        yield f"header {matcher} +{HEADER} {value}"
    elif table == "cache":
        # The site may replace what is set at once, and Caddy's errors skip what is deferred. So
        # they keep `Vary: *`, with which no cache uses them again.
        private, removed = f"+Cache-Control {value}", (f"-{name}" for name in caching.OVERRIDES)
        yield from _block(f"header {matcher}", private, "+Vary *")
        yield from _block(
            f"header {matcher}", private, r"Vary ^\*$ Signature-Agent", *removed, "defer"
        )
    else:
        kind = 'header Content-Type "text/plain; charset=utf-8"'
        yield from _block(f"handle {matcher}", kind, f"respond {value} 403")


def _block(head: str, *lines: str) -> list[str]:
    return [f"{head} {{", *(f"\t{line}" for line in lines), "}"]


def _matchers(test: Test) -> list[str]:
    """Any of which makes it true."""
    match test:
        case Names("path", patterns):
            return [f"path_regexp {each}" for each in whole(map(re2, patterns))]
        case Names(_, patterns):
            starts = "|".join(map(_encoded_start, patterns))
            return [rf"header_regexp Authorization \A(?i:basic)\x20+(?:{starts})"]
        case Networks(networks):
            return [" ".join(("client_ip", *map(str, networks)))]
        case Declared(user_agents):
            choices = any_of(map(literal, user_agents))
            named = (f"header_regexp User-Agent (?i){each}" for each in choices)
            return ["header_regexp Signature-Agent .", *named]
        case Since(seconds):
            return [f"expression int({{time.now.unix}}) >= {seconds}"]
    raise AssertionError(test)


def _encoded_start(pattern: str) -> str:
    """Caddy can't decode Basic credentials, so this matches their base64, whatever byte is next."""
    start = (pattern.removesuffix("*") if pattern.endswith("*") else f"{pattern}:").encode()
    whole = len(start) * 8 // 6  # the characters that the next byte has no part in
    forms = [base64.b64encode(start + bytes([byte])).decode() for byte in range(256)]
    last = "".join(sorted({form[whole] for form in forms}))
    return literal(forms[0][:whole]) + (f"[{last}]" if len(start) % 3 else "")


def _quoted(text: str) -> str:
    escapes = {character: f"{{http.vars.{name}}}" for character, name in _STAND_INS.items()}
    return '"' + text.translate(str.maketrans({**escapes, '"': '\\"'})) + '"'
