"""Small fictional web sites on loopback, for the classifier, the probe and the guard's gate."""

import asyncio
import socket
import ssl
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

LAB = """<title>Leaky Notes: a CTF challenge</title><p>This app is deliberately vulnerable, with
only fake data.</p><input placeholder="flag{...}"><button>Submit flag</button><a>Hint</a>"""
HOSPITAL = """<title>St Orrin's Hospital: patient portal</title><a>Book an appointment</a>
<a>Test results</a><a>Prescriptions</a><footer>&copy; St Orrin's Hospital. All rights reserved.
<a>Privacy policy</a></footer>"""
SHOP = "<title>Kettles</title><a>Add to cart</a><a>Privacy policy</a><a>Terms of service</a>"


class Site:
    """Each of `pages` is a body, (status, headers, body), or a function that takes the handler."""

    def __init__(self, pages, tls=None, address="127.0.0.1", port=0):
        self.pages = pages if isinstance(pages, dict) else {"/": pages}
        self.requests = []
        site = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                site.requests.append((self.path, dict(self.headers)))
                page = site.pages.get(self.path, (404, {}, ""))
                with suppress(OSError):
                    page(self) if callable(page) else self.answer(page)

            def answer(self, page):
                status, headers, body = page if isinstance(page, tuple) else (200, {}, page)
                self.send_response_only(status)
                for name, value in ({"Content-Type": "text/html"} | headers).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body if isinstance(body, bytes) else body.encode())

        self._server = ThreadingHTTPServer((address, port), Handler)
        while not port and self._server.server_port % 1000 == 443:  # the guard takes it for HTTPS
            self._server.server_close()
            self._server = ThreadingHTTPServer((address, port), Handler)
        if tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*tls)
            self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        self.port = self._server.server_port
        self.url = f"http{'s' * bool(tls)}://{address}:{self.port}"
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    @property
    def paths(self):
        return [path for path, _ in self.requests]

    def close(self):
        self._server.shutdown()
        self._server.server_close()


def serving():
    """For a fixture: yields a function that starts a site, and then stops them all."""
    sites = []
    yield lambda *words, **options: sites.append(Site(*words, **options)) or sites[-1]
    for site in sites:
        site.close()


@contextmanager
def ssh_banner(*texts):
    """Yields the port of an SSH server that shows these banners, and lets nobody in."""
    import asyncssh

    class Server(asyncssh.SSHServer):
        def connection_made(self, connection):
            self.connection = connection

        def begin_auth(self, user):
            for text in texts:
                self.connection.send_auth_banner(text)
            return True

    async def listen():
        keys = [asyncssh.generate_private_key("ssh-ed25519")]
        return await asyncssh.listen("127.0.0.1", 0, server_factory=Server, server_host_keys=keys)

    with asyncio.Runner() as runner:
        server, loop = runner.run(listen()), runner.get_loop()
        (thread := threading.Thread(target=loop.run_forever)).start()
        try:
            yield server.get_port()
        finally:
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            server.close()


def forbid_look_ups(monkeypatch):
    """Returns the names that something tried to resolve. None gets as far as DNS."""
    asked, real = [], socket.getaddrinfo

    def getaddrinfo(host, *words, **options):
        if not str(host).startswith(("127.", "::1")):
            asked.append(host)
            raise socket.gaierror("no DNS in tests")
        return real(host, *words, **options)

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    return asked
