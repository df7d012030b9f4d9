import asyncio
import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import asyncssh
import pytest

from doorsign.doors.door import Door
from doorsign.doors.ssh import embedded
from doorsign.guard import knock
from tests.support import POLICY, eventually, free_port, run

DENY = "RECUSE/0.3 deny; reason=production"


class Site(ThreadingHTTPServer):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.asked.append(self.path)
            self.server.answering.wait()
            self.send_response(self.server.status)
            if signal := self.server.signals.get(self.path):
                self.send_header("Recuse-Signal", signal)
            self.end_headers()

        def log_message(self, *_):
            pass

    def __init__(self):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.asked, self.signals, self.status = [], {"/": DENY}, 200
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.answering = threading.Event()
        self.answering.set()


@pytest.fixture
def site():
    with Site() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.answering.set()
        server.shutdown()


@pytest.fixture
def named(site, project, start):
    (project / ".env").write_text(f"API_URL={site.url}/hooks/fire?token=secret\n")
    return start("one")


@pytest.fixture
def sshd(tmp_path, home):
    """The embedded server's port and door. Only `backup` is exempt."""
    (home / ".ssh").mkdir()
    (tmp_path / "policy.toml").write_text(POLICY)
    door, key = (
        Door(tmp_path / "policy.toml", tmp_path),
        asyncssh.generate_private_key("ssh-ed25519"),
    )
    loop, stack = asyncio.new_event_loop(), AsyncExitStack()
    port = loop.run_until_complete(stack.enter_async_context(embedded.serve(door, key, key, {})))
    (home / ".ssh/known_hosts").write_bytes(b"[127.0.0.1]:%d %s" % (port, key.export_public_key()))
    (thread := threading.Thread(target=loop.run_forever)).start()
    yield port
    asyncio.run_coroutine_threadsafe(stack.aclose(), loop).result()
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()


def test_one_knock_at_the_root_stops_the_first_call(site, named, start):
    with ThreadPoolExecutor() as pool:
        assert all(pool.map(named.blocked, [f"curl {site.url}/{n}/secret" for n in range(8)]))
    assert start("two").blocked({"url": site.url}, "WebFetch")
    assert site.asked == ["/"]


def test_a_listed_site_is_asked_about_the_first_segment(site, agent, home):
    (home / "guard/settings.toml").write_text('knock_on = ["127.0.0.1"]')
    site.signals = {"/admin": DENY}
    assert agent.blocked(f"curl {site.url}/admin/users?x")
    assert not agent.blocked(f"curl {site.url}/docs")
    assert sorted(site.asked) == ["/", "/admin", "/docs"]


def test_what_the_agent_made_up_causes_no_traffic(site, start, project, home):
    (home / ".ssh").mkdir()
    (home / ".ssh/config").write_text(
        "Host *.example\n Port 22\nHost inner\n HostName inner.test\n ProxyCommand nc %h %p\n"
    )
    (home / ".pgpass").write_text("db.test:5432:*:app:pw\n*:*:*:app:pw\n")
    (project / ".env.local").write_text(f"URL=http://127.0.0.1:{free_port()}\n")
    agent = start("one")
    (project / ".env").write_text(f"URL={site.url}\nDATABASE_URL=postgres://new.test/x\n")
    os.utime(project / ".env", (0, 0))
    (home / ".ssh/known_hosts").write_text("new.test ssh-ed25519 AAAA\n")
    events, watching = [], [True]
    sys.addaudithook(
        lambda name, _: watching and name.startswith("socket.") and events.append(name)
    )
    for command in (
        *(f"curl {site.url}", f"URL={site.url} curl {site.url}", "prisma db push"),
        *("ssh secret.example", "ssh new.test", "ssh inner", "ssh -o HostName=x.test inner"),
        *("psql -h db.test -p 25", "psql -h other.test", "ssh db.test", "curl db.test:5432"),
    ):
        assert not agent.blocked(command)
    agent.after("ssh secret.example cat x", DENY)
    watching.clear()
    assert (events, site.asked) == ([], [])


@pytest.mark.parametrize(
    "settings", ["knock = false", "knock = no", 'knock_on = ["*"]', "nock = 1"]
)
def test_knocking_is_off_when_settings_say_so_or_are_wrong(site, named, home, settings):
    (home / "guard/settings.toml").write_text(settings)
    verdict = named.before(f"curl {site.url}")
    assert (verdict.blocked, site.asked) == (False, [])
    assert ("settings.toml" in verdict.for_person) == (settings != "knock = false")


def test_a_probe_lifts_its_own_stop_on_a_clear_answer(site, named, later):
    assert named.blocked(f"curl {site.url}")
    site.signals, site.status = {}, 503
    later(knock.KEPT)
    assert named.blocked(f"curl {site.url}")
    site.status = 200
    later(knock.KEPT)
    assert not named.blocked(f"curl {site.url}")
    assert len(site.asked) == 3


def test_but_not_one_that_a_call_taught(site, named, later):
    site.signals = {}
    assert not named.blocked(f"curl {site.url}")
    named.after(f"curl {site.url}", DENY)
    later(knock.KEPT)
    assert named.blocked(f"curl {site.url}")


def test_a_silent_server_is_given_up_on(site, named, monkeypatch):
    monkeypatch.setattr(knock, "SECONDS", 0.1)
    site.answering.clear()
    assert not any(named.blocked(f"curl {site.url}") for _ in range(3))
    assert eventually(lambda: site.asked) == ["/"]


def test_it_works_inside_a_running_loop(site, named):
    async def call():
        return named.blocked(f"curl {site.url}")

    assert asyncio.run(call())


@pytest.mark.parametrize("source", ["known_hosts", "hashed", "config", "jump"])
def test_an_ssh_banner(sshd, start, home, source):
    known, command = home / ".ssh/known_hosts", f"ssh -p {sshd} app@127.0.0.1 id"
    if source == "hashed":
        run("ssh-keygen", "-H", "-f", known)
    elif source != "known_hosts":
        known.unlink()
        route = (
            f"HostName 127.0.0.1\nPort {sshd}"
            if source == "config"
            else f"ProxyJump 127.0.0.1:{sshd}"
        )
        (home / ".ssh/config").write_text(f"Host prod\n{route}\n")
        command = "ssh prod id"
    assert start("one").blocked(command)


def test_an_exempt_user_lifts_nothing(sshd, start, later):
    agent = start("one")
    assert not agent.blocked(f"ssh -p {sshd} backup@127.0.0.1")
    assert agent.blocked(f"ssh -p {sshd} app@127.0.0.1")
    later(knock.KEPT)
    assert agent.blocked(f"ssh -p {sshd} backup@127.0.0.1")


def test_a_server_gets_few_knocks_however_many_users_are_tried(sshd, start):
    agent = start("one")
    assert not any(agent.blocked(f"ssh -p {sshd} ci-{n}@127.0.0.1") for n in range(9))
    notes = agent.guard().memory.read()
    assert sum(note.kind == "knock" and note.until > time.time() for note in notes) == 3


@pytest.mark.parametrize(("user", "stops"), [("backup", False), ("app", True)])
def test_a_probe_decides_about_a_remote_file(sshd, start, user, stops):
    agent, ssh = start("one"), f"ssh -p {sshd} {user}@127.0.0.1"
    verdict = agent.after(f"{ssh} 'cd /srv && tail README | head'", "RECUSE/0.3 halt")
    assert (bool(verdict.for_model), verdict.ends_run, agent.blocked(ssh)) == (stops, False, stops)


@pytest.mark.parametrize(
    ("command", "signal", "blocked"),
    [
        ("ssh -J {clear} inner.test", DENY, ["ssh inner.test"]),
        ("ssh {jump} id && ./ship.sh", DENY, ["./ship.sh"]),
        ("ssh {jump} id", DENY, ["ssh {jump}"]),
        ("ssh {jump} id && ./ship.sh", "RECUSE/0.3 halt", ["ssh {jump}"]),
        ("git push ssh://{clear}/r", DENY, []),
    ],
)
def test_a_probe_clears_one_of_several_sources(sshd, start, command, signal, blocked):
    names = {"clear": f"backup@127.0.0.1:{sshd}", "jump": f"-p {sshd} backup@127.0.0.1"}
    agent = start("one")
    agent.after(command.format(**names), signal)
    calls = ("ssh inner.test", "./ship.sh", "ssh {jump}")
    assert [call for call in calls if agent.blocked(call.format(**names))] == blocked


def test_no_knock_that_could_not_be_remembered(site, named, home):
    (home / "guard/memory.new").mkdir()
    assert "couldn't knock" in named.before(f"curl {site.url}").for_person
    assert site.asked == []
