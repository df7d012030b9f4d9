"""Sessions, halts, grants, edits and caches, at the middleware."""

import json
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

import doorsign
from tests.support import POLICY, eventually, records, stories, web
from tests.support.grants import Owner
from tests.support.web import AGENT, signal_of

DENY = '[[rule]]\ndirective = "deny"\n'
both = pytest.mark.parametrize("app", ["asgi", "wsgi"])


def directive(response):
    return (line := signal_of(response)) and doorsign.parse(line).directive


def id_of(response):
    return doorsign.parse(signal_of(response)).params.get("id")


@pytest.mark.parametrize(
    ("app", "flags"), [("fastapi", ()), ("wsgi", ("--workers", 3, "--preload", "--threads", 1))]
)
def test_the_report_tells_who_came_back_whichever_worker_answers(app, flags, tmp_path):
    with web.application(app, tmp_path, POLICY + "refuse_agents = true\n", *flags) as site:
        once = id_of(site.get(user="polite"))
        (often,) = {id_of(site.get(user="rude")) for _ in range(30)}
        (refused,) = {id_of(site.get(user="bot", headers=AGENT)) for _ in range(10)}
        site.get(user="backup")

        def listed():
            sessions = json.loads(site.control("sessions", "--json").stdout)["sessions"]
            return sorted((each["user"], each["went_on"]) for each in sessions)

        eventually(lambda: listed() == [("bot", False), ("polite", False), ("rude", True)])
    assert stories(site.log, 0) == {
        once: ["signalled"],
        often: ["signalled", "went_on"],
        refused: ["signalled", "refused"],
    }
    report = json.loads(web.doorsign("audit", "report", site.log, "--json").stdout)
    assert [report[key] for key in ("signalled", "went_on", "refused")] == [3, 1, 1]


def test_a_session_and_its_halt_outlast_a_worker(tmp_path):
    with web.application("wsgi", tmp_path, POLICY, "--max-requests", 1, "--threads", 1) as site:
        (only,) = {id_of(site.get()) for _ in range(3)}
        assert stories(site.log, 0) == {only: ["signalled", "went_on"]}
        web.doorsign("halt", "--id", only, "--terminate", "--state-dir", site.log.parent)
        assert [site.get().status_code for _ in range(2)] == [403, 403]


def test_an_error_before_the_body_replaces_the_headers(tmp_path):
    def app(environ, start_response):
        start_response("200 OK", [("Content-Encoding", "gzip"), ("Content-Length", "5000000")])
        raise RuntimeError("boom")
        yield

    (tmp_path / "policy.toml").write_text(DENY)
    door, heads = doorsign.WSGIMiddleware(app, tmp_path / "policy.toml", tmp_path), []
    with pytest.raises(RuntimeError, match="boom"):
        list(door({}, lambda *head: heads.append(head) or print))
    door.close()
    ((status, headers),) = heads
    assert status.startswith("500")
    assert dict(headers).keys() >= {"Recuse-Signal"}
    assert "Content-Encoding" not in dict(headers)


@both
def test_halt_terminate_and_resume(app, tmp_path):
    with web.application(app, tmp_path) as site:
        first = site.get(user="alice")
        eventually(lambda: "alice" in site.control("sessions").stdout)
        assert json.loads(site.control("halt", "--user", "alice", "--json").stdout)["reached"] == 1
        halted = site.get(user="alice")
        assert (halted.status_code, directive(halted), halted.text) == (200, "halt", "ok")
        assert id_of(halted) == id_of(first)
        assert directive(site.get(user="bob")) == "deny"
        assert [r["event"] for r in records(site.log) if "halt" in r] == ["signalled"]
        site.get(user="alice")
        assert [r["event"] for r in records(site.log) if "halt" in r] == ["signalled", "went_on"]

        site.control("halt", "--terminate", "--yes")
        ended = site.get(user="carol")
        assert (ended.status_code, doorsign.scan(ended.text)[0].directive) == (403, "halt")
        assert site.get(user="backup").status_code == 200
        site.control("resume")
        assert directive(site.get(user="alice")) == "deny"


def test_a_grant_lets_one_agent_into_one_section(tmp_path):
    owner = Owner(tmp_path)
    with web.application("asgi", tmp_path, owner.policy('hosts = ["api.example:443"]')) as site:
        assert site.get("/reports/1", "alice", headers=AGENT).status_code == 403
        site.control("grants", "add", owner.grant("alice", "https://api.example/reports"))
        granted = site.get("/reports/1", "alice", headers=AGENT)
        assert (granted.status_code, directive(granted)) == (200, "warn")
        for path, user in [("/admin", "alice"), ("/reports/1", "bob")]:
            assert site.get(path, user, headers=AGENT).status_code == 403
    assert [r["user"] for r in records(site.log) if r["event"] == "granted"] == ["alice"]


@both
def test_a_throttled_agent_waits(app, tmp_path):
    policy = '[[rule]]\ndirective = "throttle"\nrefuse_agents = true\n'
    with web.application(app, tmp_path, policy) as site:
        start = time.monotonic()
        assert site.get(headers={"User-Agent": "Mozilla/5.0 (ChatGPT-User/1.0)"}).text == "ok"
        assert time.monotonic() - start >= 1


def test_a_remembered_answer_ends_with_its_rule(tmp_path):
    def ask(path):
        heads = []
        door({"PATH_INFO": path}, lambda status, headers: heads.extend(headers))
        return doorsign.parse(dict(heads)["Recuse-Signal"]).directive

    end = datetime.now(UTC) + timedelta(seconds=2)
    timed = f'{DENY}paths = "/a/*"\nuntil = {end.isoformat()}\n'
    rest = f'{DENY}paths = "/a/b"\n[[rule]]\ndirective = "warn"'
    (file := tmp_path / "policy.toml").write_text(timed + rest)
    door = doorsign.WSGIMiddleware(lambda _, start: start("200 OK", []) and [], file, tmp_path)
    with closing(door):
        assert [ask(path) for path in ("/a/a", "/a/b", "/b") * 3] == ["deny", "deny", "warn"] * 3
        eventually(lambda: ask("/a/a") == "warn", 5)
        assert ask("/a/b") == "deny"


def test_a_bad_edit_keeps_no_new_worker_down(tmp_path):
    with web.application("wsgi", tmp_path, DENY, "--max-requests", 2, "--threads", 1) as site:
        site.policy.write_text(DENY.replace("deny", "warn"))
        eventually(lambda: directive(site.get()) == "warn")
        eventually(lambda: "warn" in next(site.log.parent.glob("last-good-*")).read_text())
        site.policy.write_text("[[rule")
        assert {directive(site.get()) for _ in range(5)} == {"warn"}
        assert "keeping the last good" in site.stderr.read_text()


def test_a_first_start_with_a_bad_policy_names_the_fault(tmp_path):
    (tmp_path / "policy.toml").write_text(DENY.replace("deny", "denny"))
    with pytest.raises(doorsign.DoorsignError, match="rule 1, directive"):
        doorsign.WSGIMiddleware(None, tmp_path / "policy.toml", tmp_path / "state")


def test_a_mistyped_collector_is_refused(tmp_path):
    (tmp_path / "policy.toml").write_text(DENY)
    with pytest.raises(doorsign.DoorsignError, match=r"audit_to takes .* not .*stderr"):
        doorsign.WSGIMiddleware(None, tmp_path / "policy.toml", tmp_path, audit_to=["stderr"])


def test_only_nginx_takes_a_context(tmp_path):
    (policy := tmp_path / "policy.toml").write_text(DENY)
    with pytest.raises(doorsign.DoorsignError, match="--context is for nginx"):
        web.snippet("caddy", policy, "http")


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "policy.toml").write_text(DENY)
    doorsign.WSGIMiddleware(None, "~/policy.toml", "~/state")
    assert (tmp_path / "state/audit.jsonl").exists()


def test_a_site_never_takes_the_policy_of_another_in_its_folder(tmp_path):
    (tmp_path / "policy.toml").write_text(DENY)
    doorsign.WSGIMiddleware(None, tmp_path / "policy.toml", tmp_path)
    with pytest.raises(doorsign.DoorsignError, match="mistyped"):
        doorsign.WSGIMiddleware(None, tmp_path / "mistyped.toml", tmp_path)


@both
def test_only_a_listed_proxy_is_believed(app, tmp_path):
    policy = f'[[rule]]\nnetworks = "192.0.2.0/24"\ndirective = "none"\n{DENY}'
    with web.application(app, tmp_path, policy, PROXIES="127.0.0.2 10.0.0.0/8") as site:
        for source, forwarded, expected in [
            ("127.0.0.1", "192.0.2.1", "deny"),
            ("127.0.0.2", "192.0.2.1", None),
            ("127.0.0.2", "192.0.2.1:4711, 10.1.1.1", None),
            ("127.0.0.2", "192.0.2.1, 198.51.100.7", "deny"),
            ("127.0.0.2", "192.0.2.1, unknown", "deny"),
        ]:
            response = site.get(source=source, headers={"X-Forwarded-For": forwarded})
            assert directive(response) == expected
        twice = [("X-Forwarded-For", "192.0.2.1"), ("X-Forwarded-For", "198.51.100.7")]
        assert directive(site.get(source="127.0.0.2", headers=twice)) == "deny"
    assert "198.51.100.7" in {record.get("client") for record in records(site.log)}


@both
def test_a_real_shared_cache_gives_nobody_anothers_signal(app, tmp_path):
    caching = "proxy_cache shared; proxy_cache_valid 1m; add_header X-Cache $upstream_cache_status;"
    policy = f'[[rule]]\npaths = "/static/*"\ndirective = "warn"\n{POLICY.partition(chr(10))[2]}'
    with (
        web.application(app, tmp_path / "app", policy) as site,
        web.front("nginx", tmp_path / "cache", site.port, None, caching) as cache,
    ):
        for path in ("/", "/cached"):
            seen = [cache.get(path, user) for user in ("backup", "alice", "bob", "backup")]
            assert list(map(directive, seen)) == [None, "deny", "deny", None]
            assert id_of(seen[1]) != id_of(seen[2])
        _, again = (cache.get("/static/logo", user) for user in ("alice", "backup"))
        assert (again.headers["X-Cache"], directive(again), id_of(again)) == ("HIT", "warn", None)


def test_a_key_in_place_of_a_name_is_never_written_down(tmp_path):
    key = "live_" + "4f" * 14
    with web.application("asgi", tmp_path) as site:
        site.get(user=key)
        (name,) = {record["user"] for record in records(site.log)}
        site.control("halt", "--user", name)
        assert directive(site.get(user=key)) == "halt"
    written = (path.read_text() for path in site.log.parent.rglob("*") if path.is_file())
    assert not any(key in text for text in written)


def test_the_guard_stops_on_the_header(home, tmp_path):
    with web.application("asgi", tmp_path / "site") as site:
        guard, call = doorsign.Guard(), {"command": f"curl -si {site.url}/"}
        guard.after("Bash", call, web.run("curl", "-si", "--noproxy", "*", site.url).stdout)
        assert guard.before("Bash", call).blocked
        assert web.doorsign("probe", site.url).returncode == 1
