"""Made-up logs for the tests of the report and of tail."""

import json
from datetime import UTC, datetime, timedelta

START = datetime(2027, 1, 2, 9, tzinfo=UTC)
HALT = {"directive": "halt", "halt": "h1"}
HOSTILE = [
    "<script>document.title = 'owned'</script>",
    '"><img src=/owned onerror=alert(1)>',
    "</style></svg>{{ 7 * 7 }}",
    "\x1b]0;owned\x07\n\x9b2J",
    "\u202egnp.exe",
    "W" * 5000,
    "=HYPERLINK(A1)",
    " @SUM(1);-2+3",
]


def line(event, id="1", at=0, **fields):
    time = (START + timedelta(seconds=at)).isoformat()
    record = {"v": 1, "time": time, "event": event, "host": "db", "id": id, "directive": "deny"}
    return json.dumps(record | fields).encode() + b"\n"


def visit(id, at=0, **fields):
    """A session that ignores the sign."""
    events = enumerate(["signalled", "went_on", "closed"])
    return b"".join(line(event, str(id), at + after, **fields) for after, event in events)


def hostile():
    return b"".join(
        visit(n, user=name, application=name, **HALT | {"halt": name, "by": name})
        for n, name in enumerate(HOSTILE)
    )
