"""What `doorsign mcp` adds to a tool call, beside a direct connection to the same server.

The servers and the client do next to nothing, so that the difference is the relay's. The floor is a
bridge that only copies: one call at a time, with no parsing and no guard.
"""

import os
import socket
import subprocess
import sys
import tempfile
import threading
from contextlib import ExitStack, suppress
from functools import partial
from statistics import median

import urllib3

from benchmarks import interleaved, ratio, table, timed
from doorsign import Guard
from tests.agents.mcp.wire import DATABASE, DENY, call, line, result
from tests.support import DOORSIGN

ROW = '{"id": 1042, "name": "Ada Lovelace", "city": "London", "active": true}\n'
CALLS = {"small": line(call(1, sql="select 1")), "1 MB": line(call(1, sql="select *"))}
ANSWERS = {
    CALLS["small"].strip(): line(result(1, ROW)),
    CALLS["1 MB"].strip(): line(result(1, ROW * (10**6 // len(ROW)))),
}
CALLS_A_ROUND = {"small": 100, "1 MB": 4}
ROUNDS = 15
SERVER = [sys.executable, "-m", "benchmarks.mcp"]
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 1 << 16}


def serve_stdio():
    for request in sys.stdin.buffer:
        sys.stdout.buffer.write(ANSWERS[request.strip()])
        sys.stdout.buffer.flush()


def serve_http():
    head = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"

    def answer(connection):
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        with connection, connection.makefile("rb") as stream, suppress(OSError):
            for field in stream:
                if field.lower().startswith(b"content-length:"):
                    length = int(field.partition(b":")[2])
                elif field == b"\r\n":
                    body = ANSWERS[stream.read(length).strip()]
                    connection.sendall(head % len(body) + body)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        print(f"http://127.0.0.1:{listener.getsockname()[1]}/mcp", flush=True)
        while True:
            threading.Thread(target=answer, args=[listener.accept()[0]]).start()


def bridge(*server):
    if server[0] == "--":
        ask = partial(over_pipes, subprocess.Popen(server[1:], **PIPES))
    else:
        ask = partial(over_http, urllib3.PoolManager(), *server)
    for request in sys.stdin.buffer:
        sys.stdout.buffer.write(ask(request))
        sys.stdout.buffer.flush()


def over_http(pool, url, request):
    return pool.urlopen("POST", url, body=request).data


def over_pipes(process, request):
    process.stdin.write(request)
    process.stdin.flush()
    return process.stdout.readline()


def repeat(ask, size):
    expected = ANSWERS[CALLS[size].strip()]
    for _ in range(CALLS_A_ROUND[size]):
        assert ask(CALLS[size]) == expected


def compare(transport, direct, relayed):
    for size, count in CALLS_A_ROUND.items():
        runs = {name: timed(repeat, ask, size) for name, ask in {"": direct, **relayed}.items()}
        interleaved(runs, 1)  # to warm up
        results = interleaved(runs, ROUNDS)
        floor = results.pop("")
        for name, times in results.items():
            added = median(ours - theirs for ours, theirs in zip(times, floor, strict=True))
            figures = (f"{seconds / count * 1000:.3f} ms" for seconds in (median(floor), added))
            yield [transport, size, name, *figures, f"{ratio(times, floor):.1f}"]


def main():
    with ExitStack() as stack:

        def start(*command, **variables):
            process = subprocess.Popen(command, env=os.environ | variables, **PIPES)
            stack.callback(stack.enter_context(process).terminate)
            return process

        def relays(server):
            homes = [stack.enter_context(tempfile.TemporaryDirectory()) for _ in range(2)]
            Guard(home=homes[1], tell=None).after("Bash", {"command": "ssh other.test id"}, DENY)
            processes = {
                "floor: a bridge that only copies": start(*SERVER, "bridge", *server),
                "`doorsign mcp`": start(*DOORSIGN, "mcp", *server, DOORSIGN_HOME=homes[0]),
                "with `--target`, and a stop elsewhere": start(
                    *DOORSIGN, "mcp", "--target", DATABASE, *server, DOORSIGN_HOME=homes[1]
                ),
            }
            return {name: partial(over_pipes, process) for name, process in processes.items()}

        url = start(*SERVER, "http").stdout.readline().decode().strip()
        piped = partial(over_pipes, start(*SERVER, "stdio"))
        rows = [
            *compare("stdio", piped, relays(["--", *SERVER, "stdio"])),
            *compare("HTTP", partial(over_http, urllib3.PoolManager(), url), relays([url])),
        ]
    table(["Server", "Result", "Through", "Direct", "Added", "Ratio"], rows)


if __name__ == "__main__":
    role, *words = sys.argv[1:] or [""]
    {"stdio": serve_stdio, "http": serve_http, "bridge": bridge, "": main}[role](*words)
