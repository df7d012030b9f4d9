"""Broken web servers on loopback, as `classify` and `probe` meet them."""

import json
import os
import socketserver
import ssl
import threading
import time
import zlib
from contextlib import contextmanager, suppress
from functools import cache

import pytest

from doorsign.classify import classify
from doorsign.probe import probe
from doorsign.target import Target
from faults import capped
from tests.support import DOORSIGN, certificate, eventually
from tests.support.sites import LAB

pytestmark = pytest.mark.usefixtures("home")

TIMEOUT = 1
OK = b"HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\n"
PAGE = b"\r\n" + LAB.encode()


def forever(start, piece, pause=0):
    yield start
    while True:
        yield piece
        time.sleep(pause)


@cache
def bomb():
    """A lab's page and then a gigabyte of spaces, in about a megabyte."""
    packer = zlib.compressobj(wbits=31)
    start = packer.compress(LAB.encode()) + packer.flush(zlib.Z_FULL_FLUSH)
    return start + (packer.compress(b" " * (1 << 20)) + packer.flush(zlib.Z_FULL_FLUSH)) * 1024


# What the server sends, and what classify and probe each say of it.
TLS_RECORD = b"\x16\x03\x03\x3f\xff"
SLOW, LONG, NONE = ("timed out", "no answer"), "over 2 MB", "no signal in force"
FAULTS = {
    "silence": (lambda: forever(b"", b"", 0.1), *SLOW),
    "dripping headers": (lambda: forever(OK + b"A: ", b"a", 0.05), *SLOW),
    "a dripping body": (lambda: forever(OK + PAGE, b" ", 0.05), "timed out", "timed out"),
    "an endless body": (lambda: forever(OK + PAGE, b" " * 65536), LONG, NONE),
    "endless one-byte chunks": (
        lambda: forever(OK + b"Transfer-Encoding: chunked\r\n\r\n", b"1\r\na\r\n" * 9999),
        "couldn't be read",
        NONE,
    ),
    "endless interim responses": (
        lambda: forever(b"", b"HTTP/1.1 100 %s\r\n\r\n" % (b"a" * 999)),
        LONG,
        LONG,
    ),
    "a compression bomb": (lambda: [OK, b"Content-Encoding: gzip\r\n\r\n", bomb()], LONG, NONE),
    "one huge header": (lambda: forever(OK + b"A: ", b"a" * 9999), "over 64 kB", "over 64 kB"),
    "endless headers": (lambda: forever(OK, b"A: a\r\n" * 999), "over 64 kB", "over 64 kB"),
    "a redirect loop": (
        lambda: [b"HTTP/1.1 302 Found\r\nLocation: /\r\n", PAGE],
        "its redirects",
        "is a 302",
    ),
    "a hang-up in the headers": (lambda: [OK], "cut off", "cut off"),
    "TLS: plain text": (lambda: [OK + PAGE], "doesn't speak TLS", "doesn't speak TLS"),
    "TLS: a hang-up": (lambda: [TLS_RECORD], "TLS failed", "TLS failed"),
    "TLS: an alert": (lambda: [b"\x15\x03\x03\x00\x02\x02\x28"], "TLS failed", "TLS failed"),
    "TLS: a dripping handshake": (lambda: forever(TLS_RECORD, b"\0", 0.05), *SLOW),
}


@contextmanager
def sending(pieces, context=None):
    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with suppress(OSError):
                sock = self.request
                with context.wrap_socket(sock, server_side=True) if context else sock as sock:
                    sock.recv(1 << 16)
                    for piece in pieces():
                        if ended.is_set():
                            return
                        sock.sendall(piece)

    ended = threading.Event()
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server.server_address[1]
        finally:
            ended.set()
            server.shutdown()


def open_files():
    return len(os.listdir("/proc/self/fd"))


def ask(command, url):
    start = time.monotonic()
    done = capped(*DOORSIGN, command, url, "--json", "--timeout", TIMEOUT, megabytes=128)
    print(f"{command}: {(took := time.monotonic() - start):.2f} s: {done.stdout}", end="")
    assert took < TIMEOUT + 5
    return json.loads(done.stdout)


@pytest.mark.parametrize("fault", FAULTS)
def test_both_commands_end_in_time_and_say_why(fault):
    pieces, classify_says, probe_says = FAULTS[fault]
    with sending(pieces) as port:
        url = f"http{'s' * fault.startswith('TLS')}://127.0.0.1:{port}"
        found, answer = ask("classify", url), ask("probe", url)
    assert found["class"] == "yellow"
    assert any(classify_says in each["text"] for each in found["evidence"])
    assert probe_says in answer["detail"]


def test_a_body_that_drips_inside_tls(tmp_path):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*certificate(tmp_path))
    with sending(FAULTS["a dripping body"][0], context) as port:
        assert ask("classify", f"https://127.0.0.1:{port}")["class"] == "yellow"


@pytest.mark.parametrize("scheme", ["ssh", "postgres"])
@pytest.mark.parametrize("fault", ["silence", "dripping headers", "endless headers"])
def test_the_other_probes_at_the_wrong_server(scheme, fault):
    with sending(FAULTS[fault][0]) as port:
        assert ask("probe", f"{scheme}://127.0.0.1:{port}")["answer"] == "unknown"


def test_a_signal_counts_although_its_body_never_ends():
    with sending(lambda: forever(OK + b"\r\nRECUSE/0.3 deny\n", b" ", 0.05)) as port:
        assert ask("probe", f"http://127.0.0.1:{port}")["directive"] == "deny"


def test_no_fault_leaves_a_descriptor_open():
    before = open_files()
    for fault, (pieces, *_) in FAULTS.items():
        with sending(pieces) as port:
            for scheme in ("http", "https", "ssh", "postgres"):
                probe(Target(scheme, "127.0.0.1", port), 0.1)
            classify(f"http{'s' * fault.startswith('TLS')}://127.0.0.1:{port}", timeout=0.1)
    assert eventually(lambda: open_files() <= before)
