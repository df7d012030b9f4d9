"""The proxy's processes: starting them, replacing them, and draining them.

The first SIGTERM or SIGINT stops new connections and waits for the open ones. A second, or
SIGQUIT, ends them.
"""

import asyncio
import logging
import os
import signal
import socket
import time
from functools import partial

import uvloop

from doorsign.doors import daemon
from doorsign.doors.door import TICK
from doorsign.doors.postgres.listeners import Listener, listening
from doorsign.doors.postgres.proxy import Proxy
from doorsign.doors.postgres.sides import is_news

STOP = (signal.SIGTERM, signal.SIGINT, signal.SIGQUIT)

logger = logging.getLogger(__name__)


def run(proxy: Proxy, metrics: socket.socket | None) -> None:
    daemon.raise_descriptor_limit()
    logging.getLogger("asyncio").addFilter(is_news)
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # files are reread unasked; a habit mustn't kill
    with listening(proxy.settings.listen) as listeners:
        uvloop.run(proxy.check_upstream())
        signal.pthread_sigmask(signal.SIG_BLOCK, {*STOP, signal.SIGCHLD})
        proxy.door.listens = [str(listener.endpoint) for listener in listeners]
        proxy.door.upstream = str(proxy.settings.upstream)
        places = ", ".join(proxy.door.listens)
        logger.info("listening on %s, for the server at %s", places, proxy.settings.upstream)
        if proxy.settings.workers == 1:
            uvloop.run(_work(proxy, listeners, metrics, supervisor=None))
        else:
            _supervise(proxy, listeners, metrics)


async def _work(
    proxy: Proxy, listeners: list[Listener], metrics: socket.socket | None, supervisor: int | None
) -> None:
    """Under a supervisor, SIGTERM only ever drains: systemd sends it to every process at once."""
    loop = asyncio.get_running_loop()
    acceptors = [
        daemon.Acceptor(
            listener.socket, partial(proxy.accept, public=listener.public), proxy.is_full
        )
        for listener in listeners
    ]
    if metrics:
        from doorsign.doors.metrics import Metrics

        acceptors.append(Metrics(proxy.door, metrics).acceptor)
    deadline: float | None = None

    def stop(now: bool) -> None:
        nonlocal deadline
        if deadline is None:
            for acceptor in acceptors:
                acceptor.close()
            deadline = loop.time() + proxy.settings.drain_timeout
            logger.info("draining %d connections", proxy.connections)
        elif not supervisor:
            now = True
        if now:
            deadline = loop.time()

    for number in STOP:
        loop.add_signal_handler(number, stop, number == signal.SIGQUIT)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    while deadline is None or (proxy.connections and loop.time() < deadline):
        proxy.tick()
        if supervisor and os.getppid() != supervisor:
            stop(now=False)
        # All workers wake together, so that a halt's cancels start together.
        await asyncio.sleep(TICK - time.time() % TICK + 0.002 if deadline is None else TICK / 5)
    proxy.close()


def _supervise(proxy: Proxy, listeners: list[Listener], metrics: socket.socket | None) -> None:
    workers = {_fork(proxy, listeners, metrics) for _ in range(proxy.settings.workers)}
    stopping = False
    while workers:
        received = signal.sigtimedwait({*STOP, signal.SIGCHLD}, TICK)
        if received and received.si_signo in STOP:
            for sock in filter(None, (metrics, *(listener.socket for listener in listeners))):
                sock.close()
            for pid in workers:
                os.kill(pid, signal.SIGQUIT if stopping else received.si_signo)
            stopping = True
        proxy.refresh()  # so that a new worker starts from the last good policy
        for pid in list(workers):
            ended, status = os.waitpid(pid, os.WNOHANG)
            if ended:
                workers.remove(pid)
            if ended and not stopping:
                logger.error("replacing a worker (exit %d)", os.waitstatus_to_exitcode(status))
                time.sleep(TICK)
                workers.add(_fork(proxy, listeners, metrics))


def _fork(proxy: Proxy, listeners: list[Listener], metrics: socket.socket | None) -> int:
    supervisor = os.getpid()
    if pid := os.fork():
        return pid
    try:
        uvloop.run(_work(proxy, listeners, metrics, supervisor))
    except BaseException:
        logger.exception("a worker failed")
        os._exit(1)
    os._exit(0)
