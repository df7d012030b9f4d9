"""The full look at one call: gather the facts, and hand them to the decision."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache, cached_property
from typing import TYPE_CHECKING

from doorsign.commands.reach import Aim, Contact, Reach
from doorsign.errors import DoorsignError
from doorsign.guard import Guard, calls, settings, subjects, tamper, wording
from doorsign.guard.decision import STOPS, Decision
from doorsign.guard.knock import Knocker
from doorsign.guard.notes import DAMAGE_TOLD, Note
from doorsign.guard.verdict import Verdict
from doorsign.quoting import printable
from doorsign.target import Target

if TYPE_CHECKING:
    from doorsign.guard.listening import Heard
    from doorsign.guard.testing import Finding

_LOGINS = ("ssh", "postgres")
_DOUBT_SECONDS = 30  # how fresh a probe's answer must be, to overrule what a call printed


class Check:
    def __init__(self, guard: Guard, tool: str, arguments: Mapping[str, object]) -> None:
        self._guard, self._tool, self._arguments = guard, tool, arguments
        self._troubles: dict[str, str] = {}
        self._heard: list[Heard] = []
        try:
            self._settings = settings.load(guard.memory.home)
        except DoorsignError as error:
            self._settings = settings.Settings(knock=False, security_test=guard.may_be_a_test())
            self._troubles["settings"] = f"{error}. Until that is mended, the guard doesn't knock."
        self._knocker = Knocker(guard, self._settings)

    @cached_property
    def reach(self) -> Reach:
        guard = self._guard
        reach = calls.reach_of(self._tool, self._arguments, guard.env, guard.cwd, guard.started)
        if declared := calls.declared(self._tool, guard.targets):
            reach.contacts += declared
            reach.programs = []
        return reach

    @cached_property
    def _targets(self) -> list[Target]:
        tested = (aim.site for aim in self.reach.aims if aim.site)
        return [*(contact.target for contact in self.reach.contacts), *tested]

    def _decision(self, notes: list[Note]) -> Decision:
        """It reads the call only where a grant makes the user's name matter."""
        guard, granted = self._guard, any(note.kind == "grant" for note in notes)
        users = (
            (subjects.of(target), target.login * (target.scheme in _LOGINS))
            for target in (self._targets if granted else ())
        )
        return Decision(notes, guard.run, time.time(), users)

    def before(self, dry: bool = False) -> Verdict:
        """With `dry`, nothing is asked of any server, and nothing is remembered."""
        guard, reach, tampers = self._guard, self.reach, False
        called = [*map(subjects.of, self._targets), *reach.programs]
        unclear = "\n".join(reach.unclear)
        with self._trying("check the call's paths"):
            tampers = tamper.tampers(reach, self._arguments, guard.protected, guard.env)
        if not dry:
            self._hear_background()
        if reach.contacts and not (dry or tampers):
            known = self._decision(guard.memory.read()).binding(called, unclear)
            if all(note.probe for note in known if note.directive in STOPS):
                with self._trying("knock"):
                    self._knocker.ask(reach.contacts)
        found = [] if tampers else self._findings(called, unclear, dry)

        def decide(decision: Decision) -> None:
            self._learn(decision)
            if tampers:
                decision.refuse_tampering()
            else:
                pace, cap = self._settings.pace_seconds, self._settings.max_delay_seconds
                decision.before(called, unclear, pace, cap)
            if found and not decision.verdict.blocked:
                from doorsign.guard import testing

                testing.rule(decision, found, self._settings.owners)

        return self._decide(decide, dry)

    @cached_property
    def aims(self) -> list[Aim]:
        """What the call points a security test at."""
        found = list(self.reach.aims)
        if self._guard.security_test or self._settings.security_test:
            from doorsign.guard import aims

            found += aims.of_declared_test(self._tool, self._arguments, self.reach, self._is_direct)
        return list(dict.fromkeys(found))

    def _is_direct(self, contact: Contact) -> bool:
        return contact.direct or bool(self._knocker.mapped(contact.target))

    def _findings(self, called: Sequence[str], unclear: str, dry: bool) -> list["Finding"]:
        if not self.aims:
            return []
        from doorsign.guard import looking, testing

        looker = looking.Looker(self._guard, self._settings, self._knocker)
        with self._trying("read your sectors, so no target is Green"):
            looker.add_sectors()
        known = self._decision(self._guard.memory.read()).binding(called, unclear)
        is_stopped = any(note.directive in STOPS and not note.probe for note in known)
        with self._trying("classify a target"):
            return testing.findings(self.aims, self._guard, looker, dry or is_stopped)
        return [testing.Finding(aim, looking.Sight("yellow")) for aim in self.aims]

    def after(self, result: object, saved: Sequence[str], growing: Sequence[str]) -> Verdict:
        from doorsign.guard import background, listening, output

        for path in growing:
            background.watch(self._guard.memory, self._guard.run, path, self.reach)
        rest = [text for path in saved for text in output.excerpts(path)]
        if result is not None or rest:
            self._heard += listening.attribute(self.reach, [result, rest])
        self._hear_background()
        with self._trying("knock"):
            self._knocker.ask([c for h in self._heard for c in h.doubtful], _DOUBT_SECONDS)
            self._knocker.ask([c for h in self._heard for c in h.in_question])
        return self._decide(self._learn)

    def _hear_background(self) -> None:
        memory, run = self._guard.memory, self._guard.run
        if watches := self._guard.glance().grown():
            from doorsign.guard import background

            with self._trying("read a background command's output"):
                self._heard += background.news(memory, run, watches)

    def _learn(self, decision: Decision) -> None:
        sources: set[str] = set()
        subject_of, answer = cache(subjects.of), self._knocker.answers()
        for heard in self._heard:
            contacts, programs = heard.sources(answer)
            if not (heard.sure or heard.doubtful or programs):
                decision.tell_once("unbound", wording.NOT_BOUND)
            for program in programs:
                decision.learn(program, heard.signal, run_only=True)
            sure = set(heard.sure)
            for contact in contacts:
                if contact in sure or answer(contact) is None:
                    subject = subject_of(contact.target)
                    decision.learn(subject, heard.signal, contact not in sure, alias=contact.alias)
            sources.update(programs, (subject_of(c.target) for c in (*contacts, *heard.doubtful)))
        decision.after([*sources])

    def _decide(self, decide: Callable[[Decision], None], dry: bool = False) -> Verdict:
        memory = self._guard.memory

        def edit(notes: list[Note]) -> Decision:
            decide(decision := self._decision(notes))
            if memory.damaged:
                self._troubles[DAMAGE_TOLD[1]] = wording.damage(memory)
            for about, trouble in self._troubles.items():
                decision.tell_once(about, f"doorsign: {printable(trouble, limit=1000)}")
            return decision

        if dry:
            return edit(memory.read()).verdict
        decision = memory.change(edit)
        with suppress(OSError):
            memory.log(*decision.events)
        if memory.failure:
            decision.verdict.tell(f"doorsign: the guard can't remember this: {memory.failure}")
        return decision.verdict

    @contextmanager
    def _trying(self, step: str) -> Iterator[None]:
        """A step that fails is reported, and what is remembered still holds."""
        try:
            yield
        except Exception as error:
            self._troubles[step] = f"the guard couldn't {step}: {error!r}"
