"""Relay a server that is a child process. Each direction has a thread, so neither blocks the other.

The child stays in this process group, where a client that signals the group expects it.
"""

import ctypes
import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from typing import IO

from doorsign.agents.mcp.client import (
    CHUNK,
    STDERR,
    STDOUT,
    Client,
    in_background,
    on_ending,
    write,
)
from doorsign.agents.mcp.messages import Lines, Message
from doorsign.agents.mcp.relay import Relay
from doorsign.errors import DoorsignError

GRACE = 2  # seconds
_LOG_TAIL = 1 << 13  # how much of an unfinished line of stderr is kept, to be scanned
_LAST_READS = 16  # enough to empty a pipe, and no more: a grandchild may go on filling it
_PR_SET_PDEATHSIG = 1


def serve(command: Sequence[str], relay: Relay) -> int:
    """Returns the server's exit status, as a shell would give it."""
    server = _Server(command, relay)
    signalled: list[int] = []

    def pass_on(number: int, _: object) -> None:
        signalled.append(number)
        server.child.send_signal(number)

    on_ending(pass_on)
    exited, announce = os.pipe()
    in_background(server.feed)
    listener = in_background(lambda: server.listen(exited))
    status = server.child.wait()
    on_ending(signal.SIG_DFL)
    os.close(announce)
    listener.join(GRACE if signalled else None)  # whoever signalled may have stopped reading
    return status if status >= 0 else 128 - status


class _Server:
    def __init__(self, command: Sequence[str], relay: Relay) -> None:
        pipe = subprocess.PIPE
        try:
            self.child = subprocess.Popen(
                command, 0, stdin=pipe, stdout=pipe, stderr=pipe, preexec_fn=_die_with_parent
            )
        except OSError as error:
            raise DoorsignError(f"can't start {command[0]!r}: {error.strerror}") from None
        self._relay, self._client = relay, Client(relay)
        self._lines, self._log_tail = Lines(), b""

    def feed(self) -> None:
        with _piped(self.child.stdin) as stdin:
            self._client.forward(lambda message: write(stdin.fileno(), message.line))

    def listen(self, exited: int) -> None:
        output, log = _piped(self.child.stdout).fileno(), _piped(self.child.stderr).fileno()
        # The log comes first, so that a signal in it is known before the result that follows it.
        readers = {log: self._log, output: self._output}
        events = select.poll()
        for descriptor in (*readers, exited):
            events.register(descriptor, select.POLLIN)
        events.register(STDOUT, 0)  # reported only when the client has gone
        reads_left = _LAST_READS
        while readers and reads_left:
            ready = dict(events.poll())
            reads_left -= exited in ready
            if STDOUT in ready:
                events.unregister(STDOUT)
                in_background(self._stop)
            for descriptor in [each for each in readers if each in ready]:
                readers[descriptor](chunk := os.read(descriptor, CHUNK))
                if not chunk:
                    events.unregister(descriptor)
                    del readers[descriptor]
        for reader in readers.values():
            reader(b"")

    def _output(self, chunk: bytes) -> None:
        for line in self._lines.feed(chunk):
            self._client.send(self._relay.from_server(Message.read(line)))
        if not chunk:
            self._client.close()

    def _log(self, chunk: bytes) -> None:
        write(STDERR, chunk)
        text, _, tail = (self._log_tail + (chunk or b"\n")).rpartition(b"\n")
        self._log_tail = tail[-_LOG_TAIL:]
        self._relay.from_stderr(text)

    def _stop(self) -> None:
        """No one is left to stop a server that ignores the end of its input."""
        for stop in (self.child.terminate, self.child.kill):
            time.sleep(GRACE)
            stop()


def _piped(stream: IO[bytes] | None) -> IO[bytes]:
    assert stream
    return stream


def _die_with_parent() -> None:
    """SIGKILL can't be passed on, so the kernel is asked to."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
