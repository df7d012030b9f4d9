"""The full look at one call: gather the facts, and hand them to the decision."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from doorsign.commands.context import Context
from doorsign.commands.reach import Contact, Reach
from doorsign.errors import DoorsignError
from doorsign.guard import Guard, calls, settings, size_of, subjects, tamper, wording
from doorsign.guard.decision import STOPS, Decision
from doorsign.guard.knock import Knocker
from doorsign.guard.memory import LONGEST_RUN, Note
from doorsign.guard.verdict import Verdict
from doorsign.quoting import printable
from doorsign.target import Target

if TYPE_CHECKING:
    from doorsign.guard.listening import Heard

_DOUBT_SECONDS = 30  # how fresh a probe's answer must be, to overrule what a call printed


class Check:
    def __init__(self, guard: Guard, tool: str, arguments: Mapping[str, object]) -> None:
        self._guard, self._tool, self._arguments = guard, tool, arguments
        self._troubles: dict[str, str] = {}
        try:
            self._settings = settings.load(guard.memory.home)
        except DoorsignError as error:
            self._settings = settings.Settings(knock=False)
            self._troubles["settings"] = f"{error}. Until that is mended, the guard doesn't knock."
        self._knocker = Knocker(guard, self._settings)

    @cached_property
    def reach(self) -> Reach:
        guard = self._guard
        reach = calls.reach_of(self._tool, self._arguments, guard.env, guard.cwd)
        if declared := calls.declared(self._tool, guard.targets):
            reach.contacts += declared
            reach.programs = []
        return reach

    def before(self, dry: bool = False) -> Verdict:
        """With `dry`, nothing is asked of any server, and nothing is remembered."""
        guard, reach = self._guard, self.reach
        called = [*(subjects.of(c.target) for c in reach.contacts), *reach.programs]
        unclear = "\n".join([*reach.unclear, *self._new_scripts()])
        tampers = tamper.tampers(
            reach, self._arguments, guard.protected, guard.env.get("HOME", "~")
        )
        heard = [] if dry else self._background()
        if reach.contacts and not (dry or tampers):
            stops = Decision(guard.memory.read(), guard.run, time.time()).binding(called, unclear)
            if all(note.probe for note in stops if note.directive in STOPS):
                self._knock(reach.contacts)

        def decide(decision: Decision) -> None:
            self._learn(decision, heard)
            if tampers:
                decision.refuse_tampering()
            else:
                pace, cap = self._settings.pace_seconds, self._settings.max_delay_seconds
                decision.before(called, unclear, pace, cap)

        return self._decide(decide, dry)

    def after(self, result: object, saved: Sequence[str], growing: Sequence[str]) -> Verdict:
        from doorsign.guard import listening

        for path in growing:
            self._watch(path)
        rest = [text for path in saved for text in listening.excerpts(path)]
        heard = [*listening.attribute(self.reach, [result, rest])] if result or rest else []
        heard += self._background()
        doubted = [h.source for h in heard if h.doubtful and isinstance(h.source, Contact)]
        self._knock(doubted, _DOUBT_SECONDS)
        return self._decide(lambda decision: self._learn(decision, heard))

    def _learn(self, decision: Decision, heard: Sequence["Heard"]) -> None:
        sources = []
        for signal, source, doubtful in heard:
            if source is None:
                decision.tell_once("unbound", wording.NOT_BOUND)
            elif isinstance(source, str):
                sources.append(source)
                decision.learn(source, signal, run_only=True)
            else:
                sources.append(subject := subjects.of(source.target))
                if not (doubtful and self._knocker.has_answer(source)):
                    decision.learn(subject, signal, run_only=doubtful, alias=source.alias)
        decision.after(sources)

    def _decide(self, decide: Callable[[Decision], None], dry: bool = False) -> Verdict:
        memory = self._guard.memory

        def edit(notes: list[Note]) -> Decision:
            decide(decision := Decision(notes, self._guard.run, time.time()))
            if memory.damaged:
                self._troubles["damage"] = wording.damage(memory)
            for about, trouble in self._troubles.items():
                decision.tell_once(about, f"doorsign: {printable(trouble, limit=1000)}")
            return decision

        decision = edit(memory.read()) if dry else memory.change(edit)
        with suppress(OSError):
            for event in () if dry else decision.events:
                memory.log(**event)
        if memory.failure and (decision.events or decision.verdict.for_person):
            decision.verdict.for_person += (
                f"\ndoorsign: the guard can't remember this: {memory.failure}"
            )
        return decision.verdict

    def _knock(self, contacts: Sequence[Contact], *max_age: float) -> None:
        try:
            self._knocker.ask(contacts, *max_age)
        except Exception as error:  # what is remembered still holds
            self._troubles["knock"] = f"the guard couldn't knock: {error!r}"

    def _new_scripts(self) -> list[str]:
        """A script written during the run is part of the call's text."""
        reader, started = Context({}, "/"), self._guard.started
        scripts = filter(os.path.isfile, self.reach.scripts)
        return [reader.read(path) or "" for path in scripts if os.path.getctime(path) > started]

    def _watch(self, path: str) -> None:
        """Keep what is needed to attribute a background command's output, and not the command."""
        reach, now = self.reach, time.time()
        if reach.contacts or (reach.programs and not reach.quotes):
            contacts = [[subjects.of(c.target), c.prints] for c in reach.contacts]
            note = Note("watch", path, self._guard.run, now, now + LONGEST_RUN)
            note.detail = {"path": path, "size": 0, "contacts": contacts}
            note.detail |= {"programs": reach.programs, "quotes": reach.quotes}
            self._guard.memory.change(lambda notes: Decision(notes, note.run, now).put(note))

    def _background(self) -> list["Heard"]:
        """What background commands have printed since the last look."""
        guard = self._guard
        heard: list[Heard] = []
        for note in Decision(guard.memory.read(), guard.run, time.time()).holding("watch"):
            watch = note.detail
            if (size := size_of(watch["path"])) == watch["size"]:
                continue
            from doorsign.guard import listening

            reach = Reach()
            reach.programs, reach.quotes = watch["programs"], watch["quotes"]
            reach.contacts = [Contact(Target.parse(u), p, False) for u, p in watch["contacts"]]
            news = listening.excerpts(watch["path"], start=min(watch["size"], size))
            heard += listening.attribute(reach, [*news])
            watch["size"] = size
            guard.memory.change(lambda notes, note=note: Decision(notes, guard.run, 0).put(note))  # type: ignore[misc]
        return heard
