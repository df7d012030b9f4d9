"""What `doorsign mcp` adds to a tool call, beside a direct connection to the same server.

The servers and the client do next to nothing, so that the difference is the relay's.
"""

import os
import socket
import subprocess
import sys
import tempfile
import threading
from contextlib import ExitStack, suppress
from functools import partial
from itertools import product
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
            yield [transport, size, *name, *figures, f"{ratio(times, floor):.1f}"]


def main():
    with ExitStack() as stack:

        def start(*command, **variables):
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            process = subprocess.Popen(command, 1 << 16, env=os.environ | variables, **pipes)
            stack.callback(stack.enter_context(process).terminate)
            return process

        def relay(server, target, stop):
            home = stack.enter_context(tempfile.TemporaryDirectory())
            if stop == "yes":
                Guard(home=home, tell=None).after("Bash", {"command": "ssh other.test id"}, DENY)
            options = ["--target", DATABASE] * (target == "yes")
            process = start(*DOORSIGN, "mcp", *options, *server, DOORSIGN_HOME=home)
            return partial(over_pipes, process)

        url, pool = start(*SERVER, "http").stdout.readline().decode().strip(), urllib3.PoolManager()
        ways = {
            "stdio": (partial(over_pipes, start(*SERVER, "stdio")), ["--", *SERVER, "stdio"]),
            "HTTP": (lambda request: pool.urlopen("POST", url, body=request).data, [url]),
        }
        rows = []
        for transport, (direct, server) in ways.items():
            relayed = {case: relay(server, *case) for case in product(("no", "yes"), repeat=2)}
            rows += compare(transport, direct, relayed)
    table(["Server", "Result", "`--target`", "A stop elsewhere", "Direct", "Added", "Ratio"], rows)


if __name__ == "__main__":
    {"stdio": serve_stdio, "http": serve_http, "": main}["".join(sys.argv[1:])]()
