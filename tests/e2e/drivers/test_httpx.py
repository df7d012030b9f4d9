import asyncio

import httpx
import pytest
from scaffold.servers import http_server

from doorsign import Guard
from doorsign.drivers import SignalError
from doorsign.drivers.httpx import guarded, listen

HEADERS = {
    "/admin/a": {"Recuse-Signal": "RECUSE/0.3 deny; reason=pii"},
    "/broken": {"X-Recuse": "no idea"},
    "/slow": {"X-Recuse": "RECUSE/0.3 throttle"},
    "/moved": {"Location": "/admin/a"},
}


@pytest.fixture
def served():
    return []


@pytest.fixture
def site(served):
    def answer(path, _):
        served.append(path)
        return HEADERS.get(path, {}), "<p>Such as:\nRECUSE/0.3 halt\n"

    with http_server(answer) as url:
        yield url


@pytest.fixture
def guard(home):
    return Guard(tell=None)


@pytest.fixture(params=["sync", "async"])
def get(request, site, guard):
    options = {"base_url": site, "follow_redirects": True, "trust_env": False, "verify": False}

    async def aget(path):
        async with guarded(httpx.AsyncClient(**options), guard) as client:
            return await client.get(path)

    with guarded(httpx.Client(**options), guard) as client:
        yield client.get if request.param == "sync" else lambda path: asyncio.run(aget(path))


def test_a_deny_closes_the_section_that_sent_it(get, site, served, blocked):
    for path in ("/moved", "/admin/b", "/moved"):
        with pytest.raises(SignalError) as raised:
            get(path)
        assert raised.value.url.startswith(f"{site}/admin/")
    assert get("/docs").status_code == 200
    assert served == ["/moved", "/admin/a", "/moved", "/docs"]
    assert blocked(f"curl {site}/admin/c")


def test_a_header_that_cannot_be_read_is_a_deny(get):
    with pytest.raises(SignalError, match=r"^RECUSE/0.3 deny"):
        get("/broken")


def test_a_throttle_lets_the_response_through_and_paces_the_next(get, guard, home):
    def paced():
        return [note.subject for note in guard.memory.read() if note.kind == "pace"]

    (signal,) = listen(response := get("/slow")).signals
    assert (signal.directive, paced()) == ("throttle", [])
    (home / "guard/settings.toml").write_text("max_delay_seconds = 0")
    get("/slow")
    assert paced() == [str(response.url)]


def test_only_a_request_that_was_not_sent_is_said_not_to_have_run(get):
    for was_sent in (True, False):
        with pytest.raises(SignalError) as raised:
            get("/admin/a")
        assert ("was not run" in str(raised.value)) != was_sent
