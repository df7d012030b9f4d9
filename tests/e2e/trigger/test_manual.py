"""The trigger's part of docs/postgres.md, as it is printed."""

import os

from doorsign import parse, scan
from tests.support.manual import example, follow
from tests.support.postgres import client_environment
from tests.support.trigger import triggered

PAGE = "docs/postgres.md"


def test_from_install_to_the_way_out(tmp_path):
    with triggered() as door:  # of its own, as the page changes every database
        server = door.server
        place = {"PGHOST": server.host, "PGPORT": str(server.port)}
        env = client_environment(**place, PATH=f"{server.bin}:{os.environ['PATH']}")

        def type_in(holding, swaps=()):
            return follow(example(PAGE, holding, swaps), env=env, cwd=tmp_path).stdout

        ours = {"db.example": server.host, "-U postgres": "-U app"}
        assert "installed postgres\n" in type_in("postgres install", ours)
        done = server.psql(example(PAGE, "current_setting"))
        assert [parse(done.stdout.strip())] == scan(done.stderr)
        assert "1 session" in type_in(
            "audit report", {"/var/log/postgresql": server.folder / "log"}
        )
        assert "removed   postgres\n" in type_in("event_triggers=off")
        assert door.ask("app") == (None, False)
