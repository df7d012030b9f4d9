"""Ask a server for its signal before the agent's call gets there.

A hook runs before the person's permission prompt and outside the agent's sandbox. So the guard
knocks only where the user has said that a server is, and sends no path of the agent's choosing
unless the settings list that server.
"""

import re
import time
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from typing import TYPE_CHECKING

from doorsign.commands.context import Context
from doorsign.commands.reach import Contact
from doorsign.guard import subjects
from doorsign.guard.decision import Decision
from doorsign.guard.notes import Note
from doorsign.guard.settings import Settings
from doorsign.target import Target

if TYPE_CHECKING:
    from doorsign.guard import Guard
    from doorsign.probe import Answer

SECONDS = 2
KEPT = 600  # seconds for which an answer is used
AT_ONCE = 16
# How many knocks one server gets in that time. fail2ban's default bans at five.
_LIMITS = {"ssh": 3, "postgres": 3, "http": 20, "https": 20}
_NAME = re.compile(r"[\w.@-]{1,63}")


class Knocker:
    def __init__(self, guard: "Guard", settings: Settings) -> None:
        self._guard, self._settings = guard, settings

    def ask(self, contacts: Sequence[Contact], max_age: float = KEPT) -> None:
        """Knock where it may and has no fresh answer. What it learns goes into memory."""
        memory = self._guard.memory
        doors = {
            door: contact for contact in dict.fromkeys(contacts) for door in self._doors(contact)
        }
        due = [door for door in self._due([*doors], max_age) if self._may_knock(doors[door])]
        if not due:
            return
        with memory.lock("knock"):  # parallel calls wait for one answer, and don't each ask
            if not (due := self._due(due, max_age)[:AT_ONCE]):
                return
            memory.save(lambda _: None)  # or a knock, never remembered, would have no limit
            answers = _probe_all({door: self.mapped(door) for door in due})

            def remember(notes: list[Note]) -> Decision:
                decision = Decision(notes, self._guard.run, now := time.time())
                for door, answer in answers.items():
                    subject, address = subjects.of(door), _address(door)
                    note = Note("knock", str(door), "", now, now + KEPT, now + KEPT, probe=address)
                    said = " ".join(signal.directive for signal in answer.signals)
                    note.detail["answer"] = said or answer.kind
                    notes.append(note)
                    if answer.kind != "unknown":
                        decision.probed(subject, address, answer.signals, doors[door].alias)
                return decision

            memory.log(*memory.change(remember).events)

    def answers(self) -> Callable[[Contact], list[str] | None]:
        """The directives that the last knock there was told of. None if it had no clear answer."""
        said = {note.probe: note.detail["answer"] for note in self._knocks()}

        @cache
        def answer(contact: Contact) -> list[str] | None:
            doors = [d for d in self._doors(contact) if d.section == contact.target.section]
            words: str = said.get(_address(doors[0]), "unknown") if doors else "unknown"
            return None if words == "unknown" else words.split()

        return answer

    def mapped(self, target: Target) -> str:
        """The address that the guard's `resolve` gives, if any."""
        return "".join(self._guard.resolve.of(target)[:1]) if self._guard.resolve else ""

    def may_look(self, contact: Contact) -> bool:
        """Whether it could knock on this site, which it doesn't behind a proxy."""
        from doorsign.commands.http import is_proxied

        return not is_proxied(contact.target, self._guard.env) and self._may_knock(contact)

    def _knocks(self) -> list[Note]:
        return Decision(self._guard.memory.read(), "", time.time()).holding("knock")

    def _due(self, doors: list[Target], max_age: float) -> list[Target]:
        knocks, due = self._knocks(), []
        fresh = {note.probe for note in knocks if note.at > time.time() - max_age}
        servers = Counter(note.subject for note in knocks)
        for door in doors:
            if _address(door) not in fresh and servers[str(door)] < _LIMITS[door.scheme]:
                due.append(door)
                servers[str(door)] += 1
        return due

    def _doors(self, contact: Contact) -> list[Target]:
        target = contact.target
        if not (self._settings.knock and contact.direct and target.scheme in _LIMITS):
            return []
        if target.scheme.startswith("http"):
            root = target._replace(user=None, path="/")
            inner = self._listed(target) and _NAME.fullmatch(target.section)
            return [root, root._replace(path=f"/{target.section}")] if inner else [root]
        user = target.user if _NAME.fullmatch(target.user or "") else None
        return [
            target._replace(user=user, path=target.path * bool(_NAME.fullmatch(target.path[1:])))
        ]

    def _listed(self, target: Target) -> bool:
        return any(
            (listed[:3] == target[:3]) if (listed := subjects.target(each)) else each == target.host
            for each in self._settings.knock_on
        )

    def _may_knock(self, contact: Contact) -> bool:
        guard, key = self._guard, (str(contact.target), contact.alias)
        if self._listed(contact.target):
            return True
        if key not in guard.named:
            from doorsign.guard.named import is_named

            guard.named[key] = is_named(contact, self._older_files)
        return guard.named[key]

    @cached_property
    def _older_files(self) -> Context:
        context = Context(self._guard.env, self._guard.started_in)
        context.files_before = self._guard.started
        return context


def _address(door: Target) -> str:
    return door.with_user + door.path


def _probe_all(doors: dict[Target, str]) -> dict[Target, "Answer"]:
    """Each in a thread, which also keeps a probe's event loop apart from the caller's."""
    from doorsign.net.dial import in_threads
    from doorsign.probe import Answer, probe

    seconds = SECONDS + 3  # the rest is for importing the clients
    answers = in_threads(lambda door: probe(door, SECONDS, True, doors[door]), doors, seconds)
    return dict.fromkeys(doors, Answer.unknown("no answer")) | answers
