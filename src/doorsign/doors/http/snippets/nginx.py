"""nginx: `map` and `geo` decide, in the http block. A server block only asks for their results.

Invariants:
- The site keeps its headers. A block's first `add_header` cuts off all that it would inherit, so
  ours go only in the http block, and beside those that a block already has.
- The site keeps its `$1` to `$9`. Any expression that matches overwrites them, so they are saved
  before ours run, and captured again after.
"""

import hashlib
from collections.abc import Iterator

from doorsign.doors.http import HEADER
from doorsign.doors.http.snippets.plan import HEADING, plan
from doorsign.doors.http.snippets.regex import any_of, literal, pcre, whole
from doorsign.doors.http.snippets.rows import Declared, Since, Test
from doorsign.policy import Policy
from doorsign.policy.conditions import Names, Networks

_REFUSED = "/.doorsign-refused"
_HEADERS = {"signal": HEADER, "cache": "Cache-Control"}


def snippet(policy: Policy, context: str) -> str:
    writer = _Writer(policy)
    lines = {"http": writer.http, "server": writer.server, "headers": writer.headers}[context]()
    return "\n".join((HEADING, *lines)) + "\n"


class _Writer:
    def __init__(self, policy: Policy) -> None:
        self._plan = found = plan(policy, "nginx")
        # Two policies can share an nginx, and parts of different ones fail `nginx -t`.
        self._prefix = f"doorsign_{hashlib.sha256(repr(found).encode()).hexdigest()[:6]}_"
        self._sent = {table: f"sent_{table}" for table in _HEADERS if table in found.tables}

    def http(self) -> Iterator[str]:
        if self._plan.holds("$"):
            yield f'geo {self._var("dollar")} {{ default "$"; }}'  # nginx has no escape for it
        for test, number in self._plan.tests.items():
            source, keys = _test(test)
            yield from self._block(source, number, "0", *(f"{key} 1;" for key in keys))
        for table in self._plan.tables:
            yield from self._table(table)
        if self._plan.tests:
            saved = r"\n".join(f"${number}" for number in range(1, 10))
            none, each = r"\n" * 8, r"\n".join(["(.*)"] * 9)
            yield from self._block('map ""', "captures", f'"{saved}"')
            source = f"map {self._var('captures')}"
            yield from self._block(source, "restored", '""', f'"{none}" "";', f'"~^{each}" "";')
        for name in self._sent.values():  # empty, unless the server block sets it
            yield from self._block('map ""', name, '""')
        yield from self.headers()

    def server(self) -> Iterator[str]:
        yield "# For the top of a server block. The http block needs `--context http`, and each"
        yield "# server or location with an add_header of its own needs `--context headers`."
        if self._plan.tests:  # before any rewrite. A map keeps its first result
            steps = map(self._var, ("captures", *self._plan.tables, "restored"))
            yield f'set {self._var("decided")} "{"".join(steps)}";'
        for table, name in self._sent.items():
            yield f"set {self._var(name)} {self._var(table)};"
        if "refusal" in self._plan.tables:
            yield f"if ({self._var('refusal')}) {{ rewrite ^ {_REFUSED} last; }}"
            yield f"location = {_REFUSED} {{"
            yield "    internal;"
            yield "    default_type text/plain;"
            yield f"    return 403 {self._var('refusal')};"
            yield "}"

    def headers(self) -> Iterator[str]:
        for table, name in self._sent.items():
            yield f"add_header {_HEADERS[table]} {self._var(name)} always;"

    def _table(self, table: str) -> Iterator[str]:
        """A chain of maps, each of which falls back on the next."""
        parts = self._plan.parts(table)
        names = [f"{table}{index or ''}" for index in range(len(parts))]
        rests = [*map(self._var, names[1:]), self._quoted(self._plan.otherwise(table))]
        for part, name, rest in zip(parts, names, rests, strict=True):
            entries = (
                f'"~^={part.pattern(row, "1", "0", ".")}" {self._quoted(row.value)};  {row.comment}'
                for row in part.rows
            )
            source = f'map "={"".join(map(self._var, part.tests.values()))}"'
            yield from self._block(source, name, rest, *entries)

    def _block(self, source: str, name: object, default: str, *entries: str) -> list[str]:
        lines = (f"    {entry}" for entry in (*entries, f"default {default};"))
        return [f"{source} {self._var(name)} {{", *lines, "}"]

    def _var(self, name: object) -> str:
        return f"${self._prefix}{name}"

    def _quoted(self, text: str) -> str:
        escapes = {"\\": "\\\\", '"': '\\"', "\n": "\\n", "$": f"${{{self._prefix}dollar}}"}
        return f'"{text.translate(str.maketrans(escapes))}"'


def _test(test: Test) -> tuple[str, list[str]]:
    match test:
        case Names(attribute, patterns):
            source = "$uri" if attribute == "path" else "$remote_user"
            return f"map {source}", [f'"~{each}"' for each in whole(map(pcre, patterns))]
        case Networks(networks):
            return "geo", [str(network) for network in dict.fromkeys(networks)]
        case Declared(user_agents):
            named = (f'"~*{each}"' for each in any_of(map(literal, user_agents)))
            return 'map "$http_signature_agent\\n$http_user_agent"', ['"~^."', *named]
        case Since(seconds):  # a time that is equal up to a digit, and then greater
            digits = f"{seconds:010}"
            later = (f"{digits[:i]}[{int(d) + 1}-9]" for i, d in enumerate(digits) if d != "9")
            return "map $msec", [f'"~^{each}"' for each in any_of((digits, *later))]
