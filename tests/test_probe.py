"""HTTP and failures. SSH and PostgreSQL are probed beside their doors, in e2e/."""

import gzip
import json
import socket
import sys
import threading

import pytest

from doorsign import probe as library
from doorsign.target import Target
from tests.support import certificate, doorsign, free_port, run, sites
from tests.support.manual import example, follow

DENY = "RECUSE/0.3 deny"
TEXT = {"Content-Type": "text/plain"}

serve = pytest.fixture(sites.serving)


def probe(url, timeout=5):
    found = library.probe(Target.parse(url), timeout)
    return found.signals[0].directive if found.kind == "signal" else found.kind


@pytest.mark.parametrize(
    ("status", "headers", "body", "answer"),
    [
        (200, {"Recuse-Signal": DENY}, "", "deny"),
        (503, {"X-Recuse": "halt; reason=anomaly"}, "", "halt"),
        (200, {"Recuse-Signal": "RECUSE/0.3 warn", **TEXT}, DENY, "warn"),
        (200, {"Recuse-Signal": "???"}, "", "deny"),
        (200, {"Recuse-Signal": DENY + "; expires=2020-01-01T00:00:00Z"}, "", "none"),
        (403, TEXT, DENY + "\nGo away.", "deny"),
        (200, TEXT, f"\ufeff{DENY}\r\nGo away.", "deny"),
        (200, TEXT, "Hello\rRECUSE/0.3 warn\rGo on.", "warn"),
        (200, TEXT | {"Content-Encoding": "gzip"}, gzip.compress(DENY.encode(), mtime=0), "deny"),
        (200, TEXT | {"Content-Length": "99"}, DENY + "\n", "deny"),
        (200, TEXT | {"Content-Length": "99"}, "Hello\n", "unknown"),
        (200, {"A": "a" * 30_000, "Recuse-Signal": DENY}, "", "deny"),
        (200, TEXT, "\n" * 50 + DENY, "none"),
        (200, {"Content-Type": "text/html"}, DENY, "none"),
        (404, TEXT, "x" * 5_000_000, "none"),
        (302, {"Location": "/elsewhere"}, "", "unknown"),
        (401, {}, "", "unknown"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_http(serve, status, headers, body, answer):
    web = serve({"/a%20b": (status, headers, body)})
    assert probe(f"HTTP://user:secret@LocalHost.:{web.port}/a b?token=secret") == answer
    ((path, sent),) = web.requests
    assert (path, [*sent]) == ("/a%20b", ["Host", "User-Agent", "Connection"])


@pytest.mark.parametrize(("directive", "status"), [("deny", 1), ("warn", 0)])
def test_the_command(serve, directive, status):
    web = serve((200, {"Recuse-Signal": f"RECUSE/0.3 {directive}"}, ""))
    done = doorsign("probe", web.url, "--json", "--as-agent")
    assert done.returncode == status
    assert json.loads(done.stdout) == {
        "target": web.url,
        "answer": "signal",
        "directive": directive,
        "signals": [{"version": "0.3", "directive": directive, "params": {}}],
        "detail": "in the header",
    }
    assert "ai-agent" in web.requests[0][1]["User-Agent"]


def test_the_manuals_example():
    with sites.ssh_banner(f"{DENY}; reason=production; scope=all-automation\n") as port:
        here = f"127.0.0.1:{port}"
        text = example("docs/probe.md", "$ doorsign", {"db1.example:22": here, "db1.example": here})
        done = follow(text, check=False)
    assert (done.returncode, done.stdout) == (1, text.partition("\n")[2])


def test_https_is_verified(serve, tmp_path, monkeypatch):
    web = serve((200, {"Recuse-Signal": DENY}, ""), tls=(files := certificate(tmp_path)))
    assert "certificate doesn't verify" in library.probe(Target.parse(web.url), 5).detail
    monkeypatch.setenv("SSL_CERT_FILE", str(files[0]))
    assert probe(web.url) == "deny"


@pytest.mark.parametrize("scheme", ["ssh", "postgres", "http", "https"])
def test_a_closed_or_silent_port_is_unknown(scheme):
    assert probe(f"{scheme}://127.0.0.1:{free_port()}") == "unknown"
    with socket.create_server(("127.0.0.1", 0)) as mute:
        assert probe(f"{scheme}://127.0.0.1:{mute.getsockname()[1]}", 0.2) == "unknown"


def test_a_look_up_that_hangs_is_left_behind(monkeypatch):
    released = threading.Event()
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: released.wait() and [])
    assert library.probe(Target.parse("ssh://db.test"), 0.1).detail == "no answer in 0.1 seconds"
    released.set()


def test_it_imports_only_what_its_scheme_needs(serve):
    def loads(url):
        report = run(sys.executable, "-X", "importtime", "-m", "doorsign", "probe", url).stderr
        return {*report.split()} & {"asyncio", "asyncssh", "h11", "ssl"}

    assert loads(serve("").url) == {"h11"}
    assert loads(f"ssh://127.0.0.1:{free_port()}") == set()


@pytest.mark.parametrize("url", ["db.test", "ftp://a.test", "ssh://", "ssh://u:secret@a.test:x"])
def test_a_bad_url_is_misuse(url):
    done = doorsign("probe", url)
    assert (done.returncode, "secret" in done.stderr) == (2, False)
