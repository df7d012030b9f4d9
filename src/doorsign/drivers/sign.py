"""What one server has said, and handing that to the guard."""

import asyncio
import time
from collections.abc import Callable
from typing import Self

from doorsign.errors import DoorsignError
from doorsign.guard import Guard, Verdict
from doorsign.signal import Signal, render, scan, strictest
from doorsign.target import Target

_TOOL = "connect"  # the call that the guard is shown


class SignalError(DoorsignError):
    """The server at `url` asks agents to stay away, or to stop.

    The text opens with the sentinel, so a guard that gets only the text still learns of it.
    """

    def __init__(self, url: str, signal: Signal, explanation: str) -> None:
        super().__init__(url, signal._replace(params=dict(signal.params)), explanation)
        self.url, self.signal = url, signal

    def __str__(self) -> str:
        return f"{_line(self.signal)}\n{self.args[2]}"


class Sign:
    """The signals from the server at `url`. Leaving a `with` block ends the listening."""

    def __init__(self, url: str, said: object = None) -> None:
        target = Target.parse(url)
        self.url = f"{target}{target.path}"  # without a password or a query
        self._call = {"url": target.with_user + target.path}  # a grant is for one user
        self.stop_listening: Callable[[], object] = lambda: None
        self._signals: dict[str, Signal] = {}
        self._guard: Guard | None = None
        self._taught: object = None
        self.hear(said)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop_listening()

    @property
    def signals(self) -> list[Signal]:
        """The latest of each directive, while it is in force."""
        return [signal for signal in [*self._signals.values()] if signal.in_force()]

    def hear(self, said: object) -> None:
        """Take in more of the server's words, such as a command's stderr."""
        self._signals |= {signal.directive: signal for signal in scan(said) if signal.in_force()}

    def heed(self, guard: Guard | None = None) -> None:
        """Call before each command or query. It waits under a throttle, or raises SignalError."""
        self._obey(self.teach(guard).before(_TOOL, self._call))

    async def aheed(self, guard: Guard | None = None) -> None:
        guard = await asyncio.to_thread(self.teach, guard)
        self._obey(await guard.abefore(_TOOL, self._call))

    def teach(self, guard: Guard | None = None) -> Guard:
        """Bind the signals to this server in a guard's memory. By default, the sign's own guard."""
        if not guard:
            guard = self._guard = self._guard or Guard()
        # Teaching writes to disk, which a warning isn't worth before every query.
        lesson = guard, (signals := self.signals), time.monotonic() // 60
        if lesson != self._taught or any(signal.directive != "warn" for signal in signals):
            self._taught = lesson
            self._tell(guard)
        return guard

    def _tell(self, guard: Guard) -> Verdict:
        return guard.after(_TOOL, self._call, "\n".join(map(_line, self.signals)))

    def _obey(self, verdict: Verdict) -> None:
        if verdict.blocked or verdict.stops:
            remembered = Signal("halt" if verdict.ends_run else "deny")
            signal = strictest([*self.signals, remembered]) or remembered
            raise SignalError(self.url, signal, verdict.for_model)


def heed_reply(sign: Sign, guard: Guard) -> None:
    """For a request that has run, so a stop doesn't say otherwise. A throttle is for the next."""
    sign._obey(sign._tell(guard))


def url_of(scheme: str, host: str, port: int, user: str | None) -> str:
    """A Unix socket counts as this machine."""
    return Target(
        scheme, "localhost" if host.startswith(("/", "@")) else host, port, user
    ).with_user


def _line(signal: Signal) -> str:
    try:
        return render(signal._replace(version=None))
    except DoorsignError:  # it was broken, or is too long once encoded
        return render(Signal(signal.directive))
