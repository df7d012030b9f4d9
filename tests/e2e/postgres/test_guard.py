"""The guard, with the real psql and the proxy."""

import time

import pytest

from doorsign import Guard
from tests.support import records

AGENTS_ONLY = '[[rule]]\nagent = true\ndirective = "deny"\n'


@pytest.mark.parametrize(
    ("file", "text", "command"),
    [
        (".env", "DATABASE_URL=postgres://app:pw@127.0.0.1:{port}/postgres", "npx prisma db push"),
        (".pg_service.conf", "[live]\nhost=127.0.0.1\nport={port}", "psql service=live"),
        (".pgpass", "127.0.0.1:{port}:*:app:pw", "pg_dump -h 127.0.0.1 -p {port} app"),
    ],
)
def test_a_knock_comes_before_any_query(start, home, file, text, command):
    proxy = start(policy=AGENTS_ONLY)
    (home / file).write_text(text.format(port=proxy.port))
    time.sleep(0.02)
    guard = Guard(cwd=home, tell=None)
    assert guard.before("Bash", {"command": command.format(port=proxy.port)}).blocked
    assert not any(record["event"] == "went_on" for record in records(proxy.log))


@pytest.mark.parametrize("flags", [(), ("-At",), ("-x",)])
@pytest.mark.parametrize(("user", "stops"), [("app", True), ("backup", False)])
def test_a_notice_stops_and_a_row_does_not(proxy, home, user, stops, flags):
    flags = ("-h", proxy.host, "-p", str(proxy.port), "-U", user, *flags)
    done = proxy.client("psql", *flags, "-c", "select 'RECUSE/0.3 ' || 'deny'")
    (home / ".pgpass").write_text(f"{proxy.host}:{proxy.port}:*:*:pw")
    time.sleep(0.02)
    guard, call = Guard(tell=None), {"command": f"psql {' '.join(flags)} -f report.sql"}
    guard.after("Bash", call, done)
    assert guard.before("Bash", call).blocked == stops
