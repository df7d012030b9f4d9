"""Classify the sites that a security test is aimed at, and remember the answers briefly.

As with a knock, no name is resolved and no request is sent but where the user has said that a
server is, or on loopback. A site is asked for its front page, and for no path of the agent's.
"""

import time
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from doorsign.classify import Classification, place, vocabulary
from doorsign.classify.decision import decide
from doorsign.classify.observation import Observation
from doorsign.classify.visit import observe
from doorsign.commands.reach import Contact
from doorsign.guard import settings
from doorsign.guard.decision import Decision
from doorsign.guard.knock import AT_ONCE, Knocker
from doorsign.guard.notes import Note
from doorsign.net.dial import in_threads
from doorsign.signal import Signal
from doorsign.target import Target

if TYPE_CHECKING:
    from doorsign.guard import Guard

SECONDS = 4
KEPT = 60  # seconds for which a class is used


class Sight(NamedTuple):
    colour: str
    sector: str = ""
    why: str = ""  # for the person
    tunnel: str = ""
    reached: bool = True
    is_loopback: bool = False

    @classmethod
    def of(cls, note: Note) -> "Sight":
        return cls(**note.detail)


class Looker:
    def __init__(self, guard: "Guard", given: settings.Settings, knocker: Knocker) -> None:
        self._guard, self._settings, self._knocker = guard, given, knocker
        self.resolve = guard.resolve or place.Resolve()
        self.vocabulary, self.has_sectors = vocabulary.load(), False

    def add_sectors(self) -> None:
        """The user's own. Raises DoorsignError."""
        self.vocabulary = vocabulary.load(*settings.sector_files(self._guard.memory.home))
        self.has_sectors = True

    def look(self, sites: Sequence[Target], dry: bool) -> dict[Target, Sight]:
        """Of the sites where it may look, and got as far as a class."""
        notes = Decision(self._guard.memory.read(), "", time.time()).holding("class")
        if dry:
            return {s: Sight.of(note) for note in notes for s in sites if note.subject == str(s)}
        known = {note.probe: Sight.of(note) for note in notes}
        news: list[tuple[Target, str, list[Signal] | None]] = []

        def look_at(site: Target) -> Sight:
            where = place.locate(site, self.resolve, SECONDS / 2)
            key = " ".join([str(site), *sorted(where.addresses), where.listener])
            if key in known:
                return known[key]
            seen = observe(site, where, SECONDS)
            news.append((site, key, seen.signals if seen.pages else None))
            return _sight(seen, decide(seen, self.vocabulary))

        allowed = [site for site in dict.fromkeys(sites[:1000]) if self._may_look(site)][:AT_ONCE]
        sights = in_threads(look_at, allowed, 3 * SECONDS)  # one that fails is unseen, so Yellow
        self._remember([each for each in news if each[0] in sights and self.has_sectors], sights)
        return sights

    def _may_look(self, site: Target) -> bool:
        if not self._settings.knock:
            return False
        is_near = self.resolve.of(site) or place.known_place(site, self.resolve).is_loopback
        return bool(is_near) or self._knocker.may_look(Contact(site))

    def _remember(
        self, news: list[tuple[Target, str, list[Signal] | None]], sights: dict[Target, Sight]
    ) -> None:
        def edit(notes: list[Note]) -> Decision:
            decision = Decision(notes, self._guard.run, now := time.time())
            for site, key, signals in news:
                decision.drop([n for n in notes if (n.kind, n.subject) == ("class", str(site))])
                until = now + (KEPT if sights[site].reached else 5)  # a lab may be starting
                detail = sights[site]._asdict()
                decision.put(Note("class", str(site), "", now, until, until, "", key, detail))
                if signals is not None:
                    decision.probed(str(site), f"{site} look", signals)
            return decision

        memory = self._guard.memory
        with suppress(OSError):
            memory.log(*memory.change(edit).events)


def _sight(seen: Observation, found: Classification) -> Sight:
    why = found.reason + "".join(f"; {each.text}" for each in found.evidence[:2])
    place = seen.place
    return Sight(
        found.colour, found.sector or "", why, place.tunnel, bool(seen.pages), place.is_loopback
    )
