"""What the SDK's server never does: signal in a header, redirect, fail or stall."""

import json
import signal
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from doorsign import Guard
from tests.agents.mcp.wire import DENY, call, line, notification, request, result, said
from tests.support import certificate, eventually, free_port

JSON, SSE = ({"Content-Type": kind} for kind in ("application/json", "text/event-stream"))


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.seen.append(self)
        if not (reply := self.server.replies.pop(0)):
            self.hung_up = self.rfile.read() == b""
            return
        status, headers, body = reply
        self.send_response(status)
        for pair in headers.items():
            self.send_header(*pair)
        self.end_headers()
        self.wfile.write(line(body))

    do_POST = do_GET = do_DELETE = answer  # noqa: N815

    def log_message(self, *_):
        pass


@pytest.fixture
def site():
    """Starts a server that gives these replies in turn. None waits for the relay to hang up."""
    servers = []

    def site(*replies, tls=None):
        servers.append(server := ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        server.replies, server.seen = [*replies], []
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.url = f"http{'s' * bool(tls)}://127.0.0.1:{server.server_port}/mcp"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        return server

    yield site
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.mark.parametrize("value", [DENY, "no idea"])
def test_header_binds_to_the_url_and_so_to_every_tool(site, start, value):
    server = site((200, JSON | {"Recuse-Signal": value}, result(1)))
    relay = start(server.url)
    assert "the owner of http://127.0.0.1" in said(relay.ask(call(1)))
    assert relay.ask(call(2, "read_file"))["result"]["isError"]
    assert len(server.seen) == 1
    assert Guard(tell=None).before("Bash", {"command": f"curl {server.url}"}).blocked


def test_plain_refusal_is_the_sites_own_signal(site, start):
    server = site((403, {"Content-Type": "text/plain"}, DENY.encode()))
    relay = start(server.url)
    message = relay.ask(call(1))["error"]["message"]
    assert "HTTP 403 Forbidden" in message
    assert "asks AI agents not to use it" in message
    assert relay.ask(call(2, "other"))["result"]["isError"]


def test_credentials_follow_a_redirect_only_within_the_origin(site, start, monkeypatch):
    elsewhere = site()
    moves = [(307, {"Location": place}, b"") for place in ("/mcp/", elsewhere.url)]
    server = site(moves[0], (200, JSON, result(1)), moves[1])
    monkeypatch.setenv("TOKEN", "Bearer s3cret")
    relay = start(server.url, "--header-env", "Authorization=TOKEN", "--header", "X-Team: a:b")
    assert relay.ask(call(1)) == result(1)
    followed = server.seen[1]
    assert (followed.path, followed.body + b"\n") == ("/mcp/", line(call(1)))
    assert [followed.headers[n] for n in ("Authorization", "X-Team")] == ["Bearer s3cret", "a:b"]
    assert "is not followed" in relay.ask(call(2))["error"]["message"]
    assert not elsewhere.seen


def test_each_failure_becomes_an_error_that_names_its_cause(site, start):
    failures = {
        "HTTP 401 Unauthorized": (401, JSON, {"error": "invalid_token"}),
        "HTTP 502 Bad Gateway": (502, {}, b"<html>"),
        "text/html": (200, {"Content-Type": "text/html"}, b"<html>"),
        "HTTP 202": (202, {}, b""),
        "without an answer": (200, SSE, b": bye\n\n"),
        "not JSON": (200, JSON, b"{"),
        "IncompleteRead": (200, JSON | {"Content-Length": "99"}, b"{"),
        "its own": (400, JSON, {"jsonrpc": "2.0", "id": None, "error": {"message": "its own"}}),
    }
    relay = start(site(*failures.values()).url)
    for cause in failures:
        answer = relay.ask(call(cause))
        assert answer["id"] == cause
        assert cause in answer["error"]["message"]


def test_closed_port_is_named_without_the_urls_secrets(start):
    relay = start(f"http://me:s3cret@127.0.0.1:{free_port()}/s3cret?key=s3cret")
    output, errors = relay.communicate(line(notification("x")) + line([call(1), call(2)]))
    assert [each["id"] for each in json.loads(output)] == [1, 2]
    assert b"Connection refused" in output
    assert b"Connection refused" in errors
    assert b"s3cret" not in output + errors


def test_huge_and_indented_answers_become_single_lines(site, start):
    huge, indented = result(1, "x" * 50_000_000), json.dumps(result(2), indent=1).encode()
    relay = start(site((200, SSE, b"data: %s\n" % line(huge)), (200, JSON, indented)).url)
    assert [relay.ask(call(1)) == huge, relay.ask(call(2))] == [True, result(2)]


def test_cancelling_hangs_up_even_before_the_headers(site, start):
    server = site(None)
    relay = start(server.url)
    meta = {"io.modelcontextprotocol/protocolVersion": "2026-07-28"}
    relay.send(request(1, "tools/call", name="slow", _meta=meta))
    [held] = eventually(lambda: server.seen)
    relay.send(notification("cancelled", requestId=1))
    eventually(lambda: hasattr(held, "hung_up"))
    assert relay.communicate() == (b"", b"")
    assert server.seen == [held]


def test_session_is_carried_and_ended_by_sigterm(site, start):
    hello = {"jsonrpc": "2.0", "id": 0, "result": {"protocolVersion": "2025-11-25"}}
    greeting = (200, JSON | {"Mcp-Session-Id": "abc"}, hello)
    server = site(greeting, (404, {}, b""), None, (200, {}, b""))
    relay = start(server.url)
    assert relay.ask(line(request(0, "initialize")) + line(call(1))) == hello
    assert "session has ended" in relay.receive()["error"]["message"]
    relay.send(call(2))
    eventually(lambda: len(server.seen) == 3)
    relay.terminate()
    assert relay.wait(10) == 128 + signal.SIGTERM
    assert [each.command for each in server.seen] == ["POST", "POST", "POST", "DELETE"]
    for each in server.seen[1:]:
        assert each.headers["Mcp-Session-Id"] == "abc"
        assert each.headers["MCP-Protocol-Version"] == "2025-11-25"


def test_standalone_stream_is_resumed_through_an_outage(site, start):
    first, second = notification("first"), notification("second")
    streams = [(200, SSE, b"retry: 1\nid: 7\ndata: %s\n" % line(each)) for each in (first, second)]
    server = site((202, {}, b""), streams[0], (502, {}, b""), streams[1], (405, {}, b""))
    relay = start(server.url)
    assert [relay.ask(notification("initialized")), relay.receive()] == [first, second]
    assert server.seen[3].headers["Last-Event-ID"] == "7"


def test_certificate_is_verified(site, start, tmp_path, monkeypatch):
    cert, key = certificate(tmp_path)
    (tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(cert, key)
    server = site((200, JSON, result(1)), tls=tls)
    assert "CERTIFICATE_VERIFY_FAILED" in start(server.url).ask(call(1))["error"]["message"]
    monkeypatch.setenv("SSL_CERT_FILE", str(cert))
    assert start(server.url).ask(call(1)) == result(1)


def test_proxy_from_the_environment(site, start, monkeypatch):
    proxy = site((200, JSON, result(1)))
    monkeypatch.setenv("http_proxy", proxy.url.removesuffix("/mcp"))
    assert start("http://mcp.test/mcp").ask(call(1)) == result(1)
    assert proxy.seen[0].path == "http://mcp.test/mcp"
