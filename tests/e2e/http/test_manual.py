"""docs/http.md, followed as it is printed."""

import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient
from flask import Flask

from doorsign import parse
from tests.support import POLICY, doorsign, free_port, run, web
from tests.support.manual import example, follow
from tests.support.web import AGENT, signal_of

PAGE = "docs/http.md"
HSTS = "Strict-Transport-Security"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "policy.toml").write_text(POLICY + "refuse_agents = true\n")
    return tmp_path


def wrapped(app, middleware, folder):
    swaps = {"/etc/doorsign": folder, "/var/lib/myapp": folder}
    exec(example(PAGE, f"import {middleware}", swaps), names := {"app": app})
    return names["app"]


def test_fastapi(folder):
    with TestClient(wrapped(FastAPI(), "ASGIMiddleware", folder)) as client:
        assert parse(signal_of(client.get("/"))).directive == "deny"


def test_flask_with_static_files_left_in_the_cache(folder):
    static = example(PAGE, "/static/*")
    (folder / "policy.toml").write_text(POLICY.replace("[[rule]]", f"{static}[[rule]]", 1))
    app = wrapped(Flask(__name__), "WSGIMiddleware", folder)
    page, logo = (app.test_client().get(path) for path in ("/", "/static/logo.png"))
    app.wsgi_app.close()
    assert (parse(signal_of(page)).directive, page.headers["Cache-Control"]) == ("deny", "private")
    assert not {"Recuse-Signal", "Cache-Control"} & set(logo.headers.keys())


def test_nginx_keeps_the_sites_own_headers_and_captures(folder):
    for name in ("conf.d", "snippets"):
        (folder / name).mkdir()
    follow(example(PAGE, "snippet nginx", {"/etc/nginx": folder}), cwd=folder)
    outer = f"""
        add_header {HSTS} max-age=60 always;
        include conf.d/*.conf;
        server {{ listen 127.0.0.1:{(other := free_port())}; return 200; }}"""
    inner = rf"""
        {example(PAGE, "include snippets/doorsign.conf")}
        server_name ~^(\w+)\.(\w+)\.test$;
        location /host {{ return 200 "$1 $2 $3."; }}
        location ~ ^/file/(.*) {{ return 200 $1; }}"""
    with web.front("nginx", folder, free_port(), None, inner, outer) as site:
        for user, path, text in [
            ("ci-7", "/host", "shop eu ."),  # so one of our expressions matches
            ("alice", "/host", "shop eu ."),
            ("ci-7", "/file/a", "a"),
        ]:
            response = site.get(path, user, headers={"Host": "shop.eu.test"})
            assert (response.text, response.headers[HSTS]) == (text, "max-age=60")
            assert bool(signal_of(response)) == (user == "alice")
        refusal = site.get(headers=AGENT)
        assert (refusal.status_code, refusal.headers[HSTS]) == (403, "max-age=60")
        download = site.get("/downloads/missing")
        assert parse(signal_of(download)).directive == "deny"
        assert doorsign("probe", site.url).returncode == 1
        elsewhere = site.get(f"http://127.0.0.1:{other}").headers
        assert (HSTS in elsewhere, "Recuse-Signal" in elsewhere) == (True, False)
        assert "Cache-Control" not in elsewhere
    assert "[warn]" not in site.stderr.read_text()

    (folder / "snippets/doorsign.conf").write_text(web.snippet("nginx", site.policy))  # of POLICY
    done = run(web.PROGRAMS["nginx"], "-t", "-p", folder, "-c", folder / "config", check=False)
    assert 'unknown "doorsign_' in done.stderr


@pytest.mark.parametrize("server", ["caddy", "haproxy"])
def test_the_other_servers(server, folder):
    command = example(PAGE, f"snippet {server}").replace("/etc/caddy", str(folder))
    pasted = follow(command, cwd=folder).stdout or "import doorsign.caddy"
    with web.front(server, folder, free_port(), None, pasted) as site:
        assert parse(signal_of(site.get())).directive == "deny"
        assert site.get(headers=AGENT).status_code == 403
