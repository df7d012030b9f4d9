"""Put one server's calls and output to the guard, so that each signal binds to the right thing.

- What a call produced binds as any tool's output does: to its targets, or else to the tool.
- What no one call produced binds to the declared targets, or else to this server, for this run.
- What an HTTP server says in its own name binds to its URL.
"""

import os
from collections.abc import Callable, Sequence
from typing import NamedTuple

from doorsign.guard import Guard, Verdict
from doorsign.guard.checks import Check


class Call(NamedTuple):
    tool: str
    arguments: object = None


WHOLE_SERVER = Call("MCP server")


class Binding:
    def __init__(self, targets: Sequence[str], url: str, tell: Callable[[str], object]) -> None:
        self.tell = tell
        run = os.urandom(8).hex()
        self._guard = Guard(run, targets={"*": targets} if targets else None, tell=tell)
        # The URL is no target of the tools' own, or a page that one quoted would stop them all.
        self._site = Guard(run, targets={"*": url}, tell=tell) if url else None
        self._overheard = False  # a signal may be bound to WHOLE_SERVER
        self._halted_by: Call | None = None

    def before(self, call: Call) -> Verdict:
        # A relay can't end a run. So a halt answers every call, until it expires or is lifted.
        if halted_by := self._halted_by:
            if (verdict := self._guard.before(*halted_by, wait=False)).ends_run:
                return verdict
            self._halted_by = None
        delay = 0.0
        for guard, asked in self._questions(call):
            verdict = guard.before(*asked, wait=False)
            if verdict.blocked:
                return self._heeded(verdict, asked) if guard is self._guard else verdict
            delay = max(delay, verdict.delay)
        verdict.delay = delay
        return verdict

    def again(self, call: Call) -> Verdict:
        """For a call that has waited its turn, and must not take another. A stop may have come."""
        stopped = self._halted_by or any(
            Check(guard, tool, arguments if isinstance(arguments, dict) else {})
            .before(dry=True)
            .blocked
            for guard, (tool, arguments) in self._questions(call)
        )
        return self.before(call) if stopped else Verdict()

    def after(self, call: Call, output: object) -> Verdict:
        self._overheard |= call is WHOLE_SERVER and not self._guard.targets
        return self._heeded(self._guard.after(*call, output), call)

    def site_said(self, lines: Sequence[str]) -> Verdict:
        return self._site.after(*WHOLE_SERVER, lines) if self._site else Verdict()

    def _questions(self, call: Call) -> list[tuple[Guard, Call]]:
        site = [(self._site, WHOLE_SERVER)] if self._site else []
        return [*site, *[(self._guard, WHOLE_SERVER)] * self._overheard, (self._guard, call)]

    def _heeded(self, verdict: Verdict, call: Call) -> Verdict:
        if verdict.ends_run:
            self._halted_by = call
        return verdict
