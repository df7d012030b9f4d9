"""Check an agent's tool calls against what their targets have asked.

Most calls need no look at all. This module settles those, and imports the rest only when needed.
"""

from __future__ import annotations

import os
import sys
import time

from doorsign.guard import tools
from doorsign.guard.glance import Glance
from doorsign.guard.memory import Memory, absolute, default_home
from doorsign.guard.stored import Stored
from doorsign.guard.verdict import Verdict

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence

    from doorsign.classify.place import Resolve
    from doorsign.guard.checks import Check

__all__ = ["Guard", "Verdict"]


def settings_file(home: str) -> Stored:
    return Stored(os.path.join(home, "settings.toml"), megabytes=1)


def _to_stderr(message: str) -> None:
    print(message, file=sys.stderr)


class Guard:
    """One agent's run. Call `before` and `after` around each of its tool calls.

    `run` names the run, if it spans processes. `targets` gives the URLs that tools reach without
    naming them, by tool name or pattern. `tell` gets each message that is meant for the person.

    With `security_test`, every HTTP contact is gated by its target's class. `ask` puts a question
    about a Yellow one to a person. `resolve` has entries as curl's `HOST:PORT:ADDRESS`.
    """

    def __init__(
        self,
        run: str | None = None,
        *,
        targets: Mapping[str, str | Sequence[str]] | None = None,
        tell: Callable[[str], object] | None = _to_stderr,
        home: str | os.PathLike[str] | None = None,
        cwd: str | os.PathLike[str] | None = None,
        protect: Sequence[str | os.PathLike[str]] = (),
        security_test: bool = False,
        ask: Callable[[str], bool] | None = None,
        resolve: Sequence[str] = (),
    ) -> None:
        self.run = run or os.urandom(8).hex()
        self.halted = False  # a verdict has asked to end the run
        self.env = dict(os.environ)
        self.cwd = absolute(cwd or ".")
        self.memory = Memory(absolute(home) if home else default_home())
        paths = [protect] if isinstance(protect, str | os.PathLike) else protect
        self.protected = (self.memory.home, *map(absolute, paths))
        start = self.memory.begin(run, self.cwd) if run else (time.time(), self.cwd)
        self.started, self.started_in = start
        self.targets = targets or {}
        if self.targets:
            from doorsign.guard.calls import declared

            declared("*", self.targets)  # a bad URL is an error now, not a silence later
        self.resolve: Resolve | None = None
        if resolve:
            from doorsign.classify import place

            self.resolve = place.Resolve(resolve)
        self.named: dict[object, bool] = {}  # whether the user's own files name a server
        self._is_test, self._ask, self._tell = security_test, ask, tell
        self._settings = settings_file(self.memory.home)
        self._glance: Glance | None = None
        self._cleared: object = None  # the facts under which a call last passed in silence

    @property
    def security_test(self) -> bool:
        """Whether the program or the environment declares this run one. So can the settings."""
        declared = self.env.get("DOORSIGN_SECURITY_TEST", "").strip().lower()
        return self._is_test or declared not in ("", "0", "false", "no", "off")

    def may_be_a_test(self) -> bool:
        """Also whether the settings have that key, since parsing them would take too long."""
        try:
            content = self._settings.content() or b""
        except OSError:
            content = b""
        lines = content.splitlines() if b"security_test" in content else ()
        keys = (line.partition(b"#")[0] for line in lines)
        return self.security_test or any(b"security_test" in k and b"false" not in k for k in keys)

    def glance(self) -> Glance:
        notes, glance = self.memory.read(), self._glance
        if not (glance and glance.is_current(notes, self.run)):
            self._glance = glance = Glance(notes, self.run, self.protected)
        return glance

    def before(self, tool: str, arguments: object = None, *, wait: bool = True) -> Verdict:
        """May this call run? Under a throttle it sleeps, unless `wait` is false."""
        named, glance = _named(arguments), self.glance()
        inside = self.cwd.startswith(self.protected)
        harmless = not inside and glance.harmless(tool, named, self.may_be_a_test())
        # What is left to check is the declared targets, and their verdict rests on the notes alone.
        facts = (tool, glance, int(time.monotonic())) if self.targets else None
        if harmless and facts == self._cleared and not self._has_news(glance):
            return Verdict()
        verdict = self._check(tool, named, lambda check: check.before())
        if verdict.question and self._ask and self._ask(verdict.question) is True:
            verdict.blocked, verdict.for_model, verdict.question = False, "", ""
        if harmless and not any(vars(verdict).values()):
            self._cleared = facts
        if wait and verdict.delay:
            time.sleep(verdict.delay)
        return verdict

    def after(
        self,
        tool: str,
        arguments: object,
        result: object,
        *,
        saved: Sequence[str] = (),
        growing: Sequence[str] = (),
    ) -> Verdict:
        """Learn from a call's result, or from the exception that it raised.

        `saved` names files with the rest of its output, and `growing` files that it still writes.
        """
        if result is not None:
            from doorsign.signal import Signal

            if isinstance(getattr(result, "signal", None), Signal) and hasattr(result, "url"):
                tool, arguments = "connect", {"url": result.url}  # a driver's error names it
            result = result if _may_hold_a_signal(result, arguments) else None
        if result is None and not (saved or growing or self._has_news(self.glance())):
            return Verdict()
        return self._check(tool, arguments, lambda check: check.after(result, saved, growing))

    async def abefore(self, tool: str, arguments: object = None) -> Verdict:
        import asyncio

        verdict = await asyncio.to_thread(self.before, tool, arguments, wait=False)
        await asyncio.sleep(verdict.delay)
        return verdict

    async def aafter(self, tool: str, arguments: object, result: object) -> Verdict:
        import asyncio

        return await asyncio.to_thread(self.after, tool, arguments, result)

    def _has_news(self, glance: Glance) -> bool:
        """Whether there is damage to report, or a background command has printed more."""
        return (not glance.damage_told and self.memory.damaged) or bool(glance.grown())

    def _check(self, tool: str, arguments: object, step: Callable[[Check], Verdict]) -> Verdict:
        try:
            from doorsign.guard.checks import Check

            verdict = step(Check(self, tool, _named(arguments)))
        except Exception as error:  # a fault of ours must not end the agent's program
            verdict = Verdict()
            verdict.tell(f"doorsign: the guard failed, and didn't check a call: {error!r:.300}")
        self.halted |= verdict.ends_run
        if self._tell and verdict.for_person:
            self._tell(verdict.for_person)
        return verdict


def _may_hold_a_signal(result: object, arguments: object) -> bool:
    """In a list, a stream is left unread. A command may put `[host] ` before each line."""
    from doorsign.signal.nested import scan, strings

    is_command = bool(tools.command_of(_named(arguments)))
    return bool(scan([result])) or (is_command and any("] RECUSE/" in s for s in strings(result)))


def _named(arguments: object) -> Mapping[str, object]:
    """Arguments as a mapping. Some hosts give them as JSON text, or as one string."""
    if isinstance(arguments, bytes):
        arguments = arguments.decode(errors="replace")
    if isinstance(arguments, str) and arguments.lstrip().startswith("{"):
        from doorsign.quickjson import loads

        try:
            arguments = loads(arguments)
        except (ValueError, RecursionError):
            return {"input": arguments}
    if hasattr(arguments, "items"):
        return {str(key): value for key, value in arguments.items()}
    return {"input": arguments}
