"""The recorder's process. It needs no init system: any login starts it, and it ends when its
socket is removed."""

import asyncio
import fcntl
import logging
import logging.handlers
import os
import signal
import socket
from contextlib import suppress
from typing import TYPE_CHECKING

import uvloop

from doorsign.doors import daemon
from doorsign.doors.door import TICK, Door
from doorsign.doors.ssh import pythons
from doorsign.doors.ssh.paths import RUN_DIR, RUNNING, SOCKET
from doorsign.doors.ssh.recorder import Recorder
from doorsign.errors import DoorsignError

if TYPE_CHECKING:
    from doorsign.doors.metrics import Metrics

logger = logging.getLogger(__name__)


def run(detach: bool) -> None:
    """With `detach`, returns as soon as a recorder, this one or another, is listening."""
    recorder = Recorder()
    listener = _listen()
    if listener is None:
        if detach:
            return
        raise DoorsignError(f"a recorder is already listening on {SOCKET}")
    identity = _socket_identity()
    if detach:
        if os.fork():
            return
        _leave_terminal()
    daemon.raise_descriptor_limit()
    uvloop.run(_serve(recorder, listener, identity))


def _listen() -> socket.socket | None:
    RUN_DIR.mkdir(exist_ok=True)
    RUN_DIR.chmod(0o755)
    with open(os.open(RUNNING, os.O_CREAT | os.O_WRONLY, 0o600), "wb", buffering=0) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # many logins may be here at once
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET | socket.SOCK_NONBLOCK) as other:
            try:
                other.connect(str(SOCKET))
            except (FileNotFoundError, ConnectionRefusedError):
                SOCKET.unlink(missing_ok=True)
            else:
                return None
        with suppress(OSError):  # the next install then restarts it
            lock.truncate()
            lock.write(pythons.own_identity())
        listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        listener.bind(str(SOCKET))
        SOCKET.chmod(0o666)
        listener.listen(socket.SOMAXCONN)
        return listener


def _socket_identity() -> int | None:
    with suppress(FileNotFoundError):
        return SOCKET.stat().st_ino
    return None


def _leave_terminal() -> None:
    os.setsid()
    os.chdir("/")
    null = os.open(os.devnull, os.O_RDWR)
    for descriptor in range(3):
        os.dup2(null, descriptor)
    syslog = logging.handlers.SysLogHandler("/dev/log", logging.handlers.SysLogHandler.LOG_AUTH)
    logging.basicConfig(format="doorsign: %(message)s", handlers=[syslog], force=True)


async def _serve(recorder: Recorder, listener: socket.socket, identity: int | None) -> None:
    stopped = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stopped.set)
    acceptor = daemon.Acceptor(listener, recorder.accept)
    logger.info("listening on %s", SOCKET)
    metrics = _MetricsServer()
    while not stopped.is_set() and _socket_identity() == identity:
        recorder.tick()
        metrics.follow(recorder.installed.metrics, recorder.installed.door)
        await asyncio.sleep(TICK)
    acceptor.close()
    recorder.close()


class _MetricsServer:
    """It follows each install, and waits for a port that an earlier recorder still has."""

    def __init__(self) -> None:
        self._address: str | None = None
        self._metrics: Metrics | None = None
        self._failing = False

    def follow(self, address: str | None, door: Door) -> None:
        if self._metrics and address != self._address:
            self._metrics.acceptor.close()
            self._metrics = None
        if self._metrics:
            self._metrics.door = door
        elif address:
            try:
                from doorsign.doors.metrics import Metrics

                self._metrics = Metrics(door, daemon.listen(address, "metrics"))
            except DoorsignError as error:
                if not self._failing:
                    logger.error("%s", error)
            self._address, self._failing = address, not self._metrics
