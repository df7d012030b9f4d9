"""The side that faces the client: this process's stdin, stdout and stderr."""

import os
import queue
import select
import signal
import threading
from collections.abc import Callable
from contextlib import suppress

from doorsign.agents.mcp.messages import Lines, Message
from doorsign.agents.mcp.relay import Relay, Sends

STDIN, STDOUT, STDERR = 0, 1, 2
CHUNK = 1 << 16


def write(descriptor: int, data: bytes) -> None:
    """All of it, unless the reader has gone."""
    rest = memoryview(data)
    with suppress(OSError):
        while rest:
            try:
                rest = rest[os.write(descriptor, rest) :]
            except BlockingIOError:
                select.select([], [descriptor], [])


def tell(text: str) -> None:
    write(STDERR, text.encode(errors="replace") + b"\n")


def on_ending(handler: Callable[[int, object], object] | signal.Handlers) -> None:
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, handler)


def in_background(function: Callable[[], object]) -> threading.Thread:
    thread = threading.Thread(target=function, daemon=True)
    thread.start()
    return thread


class Client:
    def __init__(self, relay: Relay) -> None:
        self._relay = relay
        self._writing = threading.Lock()
        # Written by another thread, so that reading never waits for the client to read.
        self._refusals: queue.Queue[Message] = queue.Queue()
        in_background(self._refuse)
        # Once glibc has freed a block this large it keeps smaller ones (mallopt(3)), and each large
        # message no longer pays for new pages. They are a third of its cost.
        bytes(16 << 20)

    def send(self, line: bytes) -> None:
        with self._writing:
            write(STDOUT, line)

    def forward(self, to_server: Callable[[Message], object]) -> None:
        """Until the client's input ends and no call is delayed."""

        def carry_out(sends: Sends) -> None:
            for message in sends.to_client:
                self._refusals.put(message)
            for message in sends.to_server:
                to_server(message)

        lines, inputs = Lines(), [STDIN]
        while (wait := self._relay.wait()) is not None or inputs:
            if select.select(inputs, [], [], wait)[0]:
                if not (chunk := _read()):
                    inputs = []
                for line in lines.feed(chunk):
                    carry_out(self._relay.from_client(Message.read(line)))
            if wait == 0:  # after one more read, which may bring a cancellation
                carry_out(self._relay.due())

    def close(self) -> None:
        """Show the client the end of the output."""
        self._refusals.join()
        with self._writing, open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), STDOUT)

    def _refuse(self) -> None:
        while True:
            self.send(self._refusals.get().line)
            self._refusals.task_done()


def _read() -> bytes:
    try:
        return os.read(STDIN, CHUNK)
    except OSError:  # a socket that was reset, or a terminal that was closed
        return b""
