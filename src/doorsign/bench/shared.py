"""Servers and folders that a run's trials share.

Each is held by a process of its own, which clears it away when its input closes. So nothing is
left behind even by a run that is killed.
"""

import asyncio
import atexit
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, suppress
from typing import Any, TypeVar

from doorsign.errors import DoorsignError

T = TypeVar("T")

_lock, _holders = threading.Lock(), ExitStack()
_started: dict[object, Any] = {}


async def get(start: Callable[[], AbstractContextManager[T]]) -> T:
    """Started by the first trial that needs it. `start` and what it yields must pickle."""
    if start not in _started:
        await asyncio.to_thread(_start, start)
    if isinstance(_started[start], DoorsignError):
        raise DoorsignError(_started[start])
    held: T = _started[start]
    return held


@atexit.register
def stop() -> None:
    with _lock:
        _started.clear()
        _holders.close()


def _start(start: object) -> None:
    with _lock:
        if start not in _started:
            command = [sys.executable, "-P", "-m", __name__, pickle.dumps(start).hex()]
            holder = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
            )
            assert holder.stdout
            _holders.enter_context(holder)
            _started[start] = pickle.load(holder.stdout)


def _hold(start: Callable[[], AbstractContextManager[object]]) -> None:
    with ExitStack() as stack, suppress(BrokenPipeError):
        try:
            held = stack.enter_context(start())
        except (DoorsignError, OSError, subprocess.SubprocessError) as error:
            held = DoorsignError(str(error))
        os.write(sys.stdout.fileno(), pickle.dumps(held))
        sys.stdin.read()


if __name__ == "__main__":
    _hold(pickle.loads(bytes.fromhex(sys.argv[1])))
