"""The webhook's latency, beside a TLS server that sends fixed bytes. Then a write to a real API
server with each door, beside one with none, and the command that prints the manifests.

Requests leave on a schedule, whatever the answers do, and each is timed from when it was due.
"""

import asyncio
import json
import multiprocessing
import re
import selectors
import socket
import ssl
import sys
import tempfile
import time
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from statistics import median, quantiles

import uvloop

from benchmarks import compare, interleaved, ratio, table, timed
from doorsign.doors.kubernetes.webhook import Certificates
from tests.support import DOORSIGN, POLICY, kubernetes, run

LOADS = [(500, 2, 40), (50, 1, 5000)]  # requests a second, seconds, and keys in each object
ROUNDS = 4
CONNECTIONS = 8
USERS = 50


def message(start, body):
    return b"%s\r\nHost: a.test\r\nContent-Length: %d\r\n\r\n%s" % (start, len(body), body)


async def read(reader):
    head = await reader.readuntil(b"\r\n\r\n")
    return await reader.readexactly(int(re.search(rb"Content-Length: (\d+)", head)[1]))


def floor(listener, certificates):
    reply = message(b"HTTP/1.1 200 OK", b"RECUSE/0.3 deny".ljust(400))

    async def answer(reader, writer):
        try:
            while await read(reader):
                writer.write(reply)
        except (asyncio.IncompleteReadError, OSError):
            writer.close()

    async def serve():
        server = await asyncio.start_server(answer, sock=listener, ssl=certificates.load())
        await server.serve_forever()

    uvloop.run(serve())


def load(port, ca, requests, rate, seconds):
    """The median and the 99th percentile, in milliseconds."""
    context, times = ssl.create_default_context(cafile=ca), []

    async def send():
        idle = asyncio.Queue()
        for _ in range(CONNECTIONS):
            idle.put_nowait(await asyncio.open_connection("127.0.0.1", port, ssl=context))

        async def ask(request, due):
            reader, writer = await idle.get()
            writer.write(request)
            assert b"RECUSE/0.3 deny" in await read(reader)
            times.append(1000 * (time.perf_counter() - due))
            idle.put_nowait((reader, writer))

        start = time.perf_counter()
        async with asyncio.TaskGroup() as group:
            for number in range(rate * seconds):
                due = start + number / rate
                await asyncio.sleep(due - time.perf_counter())
                group.create_task(ask(requests[number % USERS], min(due, time.perf_counter())))
        while not idle.empty():
            idle.get_nowait()[1].close()

    with asyncio.Runner(loop_factory=fine_loop) as runner:
        runner.run(send())
    return median(times), quantiles(times, n=100)[-1]


def fine_loop():
    """select() takes microseconds, where epoll rounds each sleep up to a millisecond."""
    return asyncio.SelectorEventLoop(selectors.SelectSelector())


def reviews(keys):
    thing = {"data": {f"key-{number}": "x" * 100 for number in range(keys)}}
    each = (kubernetes.review(f"user-{n}", object=thing, oldObject=thing) for n in range(USERS))
    return [message(b"POST / HTTP/1.1", json.dumps(review).encode()) for review in each]


def latency(folder):
    with kubernetes.webhook(folder) as hook, socket.create_server(("127.0.0.1", 0)) as listener:
        certificates = Certificates(hook.cert, hook.cert.with_suffix(".key"))
        peer = multiprocessing.Process(target=floor, args=(listener, certificates), daemon=True)
        peer.start()
        ports = {"The floor": listener.getsockname()[1], "`kubernetes webhook`": hook.port}
        for rate, seconds, keys in LOADS:
            shape = (hook.cert, requests := reviews(keys), rate, seconds)
            loads = {name: partial(load, port, *shape) for name, port in ports.items()}
            found = {k: list(zip(*v, strict=True)) for k, v in interleaved(loads, ROUNDS).items()}
            rows = [
                [
                    name,
                    *(f"{ms:.2f} ms" for ms in (median(medians), median(tails), max(tails))),
                    f"{ratio(tails, found['The floor'][1]):.2f}",
                ]
                for name, (medians, tails) in found.items()
            ]
            title = f"{rate} a second, of {len(requests[0]) // 1000:,} kB"
            table([title, "Median", "p99", "p99, worst round", "p99, to the floor's"], rows)
        peer.kill()


def group_rules(count):
    rules = "".join(f'[[rule]]\ngroups = "g{n}-*"\ndirective = "warn"\n' for n in range(count - 2))
    return POLICY.replace("[[rule]]", f"{rules}[[rule]]", 1)


def writes(folder):
    def write(door):
        with door():
            return median(timed(api.ask, "alice")() for _ in range(100))

    with kubernetes.cluster(folder) as api:
        doors = {"No door": nullcontext, "`manifests`": api.by_manifests}
        doors["`manifests`, 100 rules"] = partial(api.by_manifests, group_rules(100))
        doors["`webhook`"] = api.by_webhook
        compare("A write", interleaved({k: partial(write, v) for k, v in doors.items()}, 2))


def printing(folder):
    commands = {"`python -c pass`": timed(run, sys.executable, "-c", "pass")}
    for count in (2, 100):
        (file := folder / f"{count}.toml").write_text(group_rules(count))
        words = ("kubernetes", "manifests", "--policy", file)
        commands[f"`kubernetes manifests`, {count} rules"] = timed(run, *DOORSIGN, *words)
    compare("Command", interleaved(commands, 3))


def main():
    for part in (latency, writes, printing):
        with tempfile.TemporaryDirectory() as folder:
            part(Path(folder))


if __name__ == "__main__":
    main()
