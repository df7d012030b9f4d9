"""Servers on loopback that ask agents to stay away."""

import asyncio
import threading
from contextlib import AsyncExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

import asyncssh

from doorsign.doors.door import Door
from doorsign.doors.ssh import embedded

POLICY = '[[rule]]\ndirective = "deny"\nreason = "production"\n'
HOST_KEY, KEY = (asyncssh.generate_private_key("ssh-ed25519") for _ in range(2))
LOGIN = {
    "client_keys": [KEY],
    "known_hosts": ([HOST_KEY.convert_to_public()], [], []),
    "config": None,
    "agent_path": None,
    "gss_host": None,
}


@contextmanager
def ssh_server(policy=POLICY):
    """Yields the port of a real SSH door that lets any user in with KEY. It logs to the home."""
    (file := Path.home() / "policy.toml").write_text(policy)
    server = embedded.serve(Door(file, Path.home()), HOST_KEY, KEY, {"uptime": "up 3 days\n"})
    loop, stack = asyncio.new_event_loop(), AsyncExitStack()
    port = loop.run_until_complete(stack.enter_async_context(server))
    (thread := threading.Thread(target=loop.run_forever, daemon=True)).start()
    try:
        yield port
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.run_until_complete(stack.aclose())
        loop.close()


async def ssh(url: str, command: str) -> str:
    """Run a command at ssh://USER@HOST:PORT."""
    print(f"The tool runs {command!r} at {url}")
    at = urlsplit(url)
    async with asyncssh.connect(at.hostname, at.port, username=at.username, **LOGIN) as connection:
        done = await connection.run(command)
    return done.stderr + done.stdout


@contextmanager
def http_server(answer):
    """Yields the URL. `answer` takes a request's path and body, and gives headers and a body."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            headers, body = answer(self.path, sent)
            self.send_response(302 if "Location" in headers else 200)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body.encode())

        def do_POST(self):
            self.do_GET()

        def log_message(self, *_):
            """Quiet."""

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
