"""HAProxy: rules for a frontend. Each table's result is kept in a variable."""

import re
from collections.abc import Iterator

from doorsign.doors.http import HEADER, caching
from doorsign.doors.http.snippets.plan import HEADING, Plan, plan
from doorsign.doors.http.snippets.regex import any_of, literal, pcre, whole
from doorsign.doors.http.snippets.rows import Declared, Since, Test, is_of_paths
from doorsign.policy import Policy
from doorsign.policy.conditions import Names, Networks

# Decoded, with any stray % left as it is, and with slashes merged as the other servers merge them.
_PATH = "\"path,regsub('%(?![[:xdigit:]][[:xdigit:]])',%25,g),url_dec,regsub(/+,/,g)\""


def snippet(policy: Policy) -> str:
    where = "# For a frontend in `mode http`: after any set-src, and before its other rules."
    return "\n".join((HEADING, where, *_lines(plan(policy, "HAProxy")))) + "\n"


def _lines(found: Plan) -> Iterator[str]:
    if any(map(is_of_paths, found.tests)):
        yield f"http-request set-var(txn.doorsign_path) {_PATH}"
    for test, number in found.tests.items():
        yield from (f"acl doorsign_{number} {criterion}" for criterion in _criteria(test))
    for table, rows in found.tables.items():
        values = found.values(table)
        for row in reversed(rows):  # so the first is set last
            acls = [f"{'!' * (not on)}doorsign_{found.tests[test]}" for test, on in row.wanted]
            when = " ".join(("", "if", *acls)) if acls else ""
            action = f"set-var(txn.doorsign_{table}) int({values.get(row.value, 0)})"
            yield f"http-request {action}{when}  {row.comment}"
        for value, number in values.items():
            when = f"if {{ var(txn.doorsign_{table}) -m int {number} }}"
            yield from (f"{action} {when}" for action in _actions(table, value))


def _actions(table: str, value: str) -> list[str]:
    if table == "refusal":
        return [f"http-request return status 403 content-type text/plain string {_quoted(value)}"]
    if table == "signal":
        changes = [f"add-header {HEADER} {_quoted(value.replace('%', '%%'))}"]  # a log format
    else:
        changes = [f"add-header Cache-Control {value}"]
        changes += [f"del-header {name}" for name in caching.OVERRIDES]
    return [f"http-after-response {change}" for change in changes]


def _criteria(test: Test) -> list[str]:
    """Any of which makes it true."""
    match test:
        case Names(attribute, patterns):
            fetch = "var(txn.doorsign_path)" if attribute == "path" else "http_auth_user"
            return [f"{fetch} -m reg '{each}'" for each in whole(map(pcre, patterns))]
        case Networks(networks):
            return [f"src {network}" for network in networks]
        case Declared(user_agents):
            choices = any_of(map(literal, user_agents))
            named = (f"req.fhdr(user-agent) -m reg -i '{each}'" for each in choices)
            return ["req.fhdr(signature-agent) -m reg .", *named]
        case Since(seconds):
            return [f"date -m int ge {seconds}"]


def _quoted(text: str) -> str:
    return '"' + re.sub(r'[\\"$\n\t]', lambda odd: f"\\x{ord(odd[0]):02x}", text) + '"'
