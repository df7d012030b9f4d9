"""docs/drivers.md, as it is printed."""

import pytest
from scaffold.servers import http_server

from doorsign.drivers import SignalError
from tests.support import postgres
from tests.support.manual import example


def printed(holding, **names):
    exec(example("docs/drivers.md", holding), names)
    return names


def test_psycopg(server, tmp_path):
    with postgres.proxy(tmp_path, server) as proxy:
        place = f"{postgres.PASSWORD}@127.0.0.1:{proxy.port}/postgres"
        exempt, denied = (
            printed("def query", URL=f"postgres://{user}:{place}")["query"]
            for user in ("backup", "app")
        )
        assert exempt("select 1") == [(1,)]
        with pytest.raises(SignalError):
            denied("select 1")


def test_httpx():
    with (
        http_server(lambda *_: ({"Recuse-Signal": "RECUSE/0.3 deny"}, "")) as site,
        printed("httpx.Client")["client"] as client,
        pytest.raises(SignalError),
    ):
        client.get(site)
