"""`/metrics` for Prometheus, and `/healthz`. They name no user and no client."""

import asyncio
import os
import socket
from collections.abc import Callable, Iterator
from contextlib import suppress

from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from doorsign.doors import daemon, roster
from doorsign.doors.door import Door

MAX_CLIENTS = 8
TIMEOUT = 5


class Metrics(Collector):
    """Any worker answers for all. The others' figures are those that they last published."""

    def __init__(
        self,
        door: Door,
        listener: socket.socket,
        presence: Callable[[], roster.Presence] | None = None,
    ) -> None:
        """`presence` stands in for the door's own, where another thread is changing that."""
        self.door, self._presence = door, presence
        self._registry = CollectorRegistry()
        self._registry.register(self)
        self._answering = daemon.Tasks()
        self.acceptor = daemon.Acceptor(listener, self._accept)

    def collect(self) -> Iterator[Metric]:
        door = self.door
        records = CounterMetricFamily(
            "doorsign_records", "Audit events", labels=["worker", "protocol", "event", "directive"]
        )
        lost = CounterMetricFamily("doorsign_records_lost", "Not written", labels=["worker"])
        workers = {p.pid: p for p in roster.presences(door.state_dir) if p.door == door.roster.door}
        workers[os.getpid()] = (self._presence or door.presence)()
        for pid, worker in workers.items():
            for *labels, count in worker.records:
                records.add_metric([str(pid), *map(str, labels)], count)
            lost.add_metric([str(pid)], worker.lost)
        yield from (records, lost)
        for name, meaning, value in (
            ("sessions", "Open sessions", sum(each.count for each in workers.values())),
            ("halts", "Halts in force", len(door.halts.items)),
            (
                "bad_controls",
                "Unreadable halts and grants",
                len(door.halts.faults) + len(door.grants.faults),
            ),
            ("policy_ok", "0 while an edit of the policy is being ignored", door.policy.is_current),
        ):
            yield GaugeMetricFamily(f"doorsign_{name}", meaning, value)

    def _accept(self, client: socket.socket) -> None:
        if len(self._answering) >= MAX_CLIENTS:  # the sessions need the descriptors more
            client.close()
        else:
            self._answering.start(self._answer(client))

    async def _answer(self, client: socket.socket) -> None:
        reader, writer = await asyncio.open_connection(sock=client)
        with suppress(OSError, EOFError, asyncio.LimitOverrunError, ValueError):
            async with asyncio.timeout(TIMEOUT):
                method, path, _ = (await reader.readuntil(b"\r\n\r\n")).split(b" ", 2)
                status, kind, body = self._page(path.partition(b"?")[0])
                head = f"HTTP/1.1 {status}\r\nContent-Type: {kind}\r\nContent-Length: {len(body)}"
                writer.write(f"{head}\r\nConnection: close\r\n\r\n".encode())
                writer.write(b"" if method == b"HEAD" else body)
        writer.close()

    def _page(self, path: bytes) -> tuple[str, str, bytes]:
        if path == b"/metrics":
            return "200 OK", CONTENT_TYPE_LATEST, generate_latest(self._registry)
        if path == b"/healthz":
            return "200 OK", "text/plain", b"ok\n"
        return "404 Not Found", "text/plain", b"Try /metrics or /healthz.\n"
