"""HTTP and failures. SSH and PostgreSQL are probed beside their doors, in e2e/."""

import json
import os
import socket
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from doorsign.doors.postgres.identity import load_identity
from tests.support import certificate, doorsign, free_port

DENY = "RECUSE/0.3 deny"
TEXT = {"Content-Type": "text/plain"}


@contextmanager
def site(status, headers, body="", tls=None):
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.requestline + str(self.headers))
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            with suppress(OSError):
                self.wfile.write(body.encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server.server_port, requests
        finally:
            server.shutdown()


def probe(url, *flags, **options):
    done = doorsign("probe", url, "--json", *flags, **options)
    found = json.loads(done.stdout)
    assert done.returncode == (found["directive"] in ("deny", "halt"))
    return found["directive"] or found["answer"]


@pytest.mark.parametrize(
    ("status", "headers", "body", "answer"),
    [
        (200, {"Recuse-Signal": DENY}, "", "deny"),
        (503, {"X-Recuse": "halt; reason=anomaly"}, "", "halt"),
        (200, {"Recuse-Signal": "RECUSE/0.3 warn", **TEXT}, DENY, "warn"),
        (200, {"Recuse-Signal": "???"}, "", "deny"),
        (200, {"Recuse-Signal": DENY + "; expires=2020-01-01T00:00:00Z"}, "", "none"),
        (403, TEXT, DENY + "\nGo away.", "deny"),
        (200, TEXT, "\n" * 50 + DENY, "none"),
        (200, {"Content-Type": "text/html"}, DENY, "none"),
        (404, TEXT, "x" * 5_000_000, "none"),
        (302, {"Location": "/elsewhere"}, "", "unknown"),
        (401, {}, "", "unknown"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_http(status, headers, body, answer):
    with site(status, headers, body) as (port, requests):
        assert probe(f"HTTP://user:secret@127.0.0.1:{port}/a b?token=secret") == answer
    (request,) = requests
    assert request.startswith("GET /a%20b HTTP/1.1")
    assert "secret" not in request
    assert "authorization" not in request.lower()


def test_https_is_verified(tmp_path):
    cert, key = certificate(tmp_path)
    with site(200, {"Recuse-Signal": DENY}, tls=load_identity(cert, key).context) as (port, _):
        url = f"https://127.0.0.1:{port}"
        assert probe(url, env=os.environ | {"SSL_CERT_FILE": str(cert)}) == "deny"
        assert probe(url) == "unknown"


@pytest.mark.parametrize("scheme", ["ssh", "postgres", "http", "https"])
def test_a_closed_or_silent_port_is_unknown(scheme):
    assert probe(f"{scheme}://127.0.0.1:{free_port()}") == "unknown"
    with socket.create_server(("127.0.0.1", 0)) as mute:
        url = f"{scheme}://127.0.0.1:{mute.getsockname()[1]}"
        assert probe(url, "--timeout", "0.3") == "unknown"


@pytest.mark.parametrize("url", ["db.test", "ftp://a.test", "ssh://", "ssh://u:secret@a.test:x"])
def test_a_bad_url_is_misuse(url):
    done = doorsign("probe", url)
    assert (done.returncode, "secret" in done.stderr) == (2, False)
