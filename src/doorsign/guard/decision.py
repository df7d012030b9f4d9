"""The one decision. It is pure: notes, a run and a time go in, and a verdict and notes come out."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from doorsign.guard import subjects, wording
from doorsign.guard.notes import LONGEST_RUN, STRICTNESS, Note
from doorsign.guard.verdict import Verdict

if TYPE_CHECKING:
    from doorsign.guard.notes import Fact
    from doorsign.signal import Signal

OTHER_RUNS = 3600  # seconds for which a signal without `expires` binds them
DAY = 86400  # for which anything but a stop is kept, so that memory stays small
_REPEAT = 60  # in which the same signal again isn't worth a write to disk
STOPS = ("deny", "halt")


class Decision:
    def __init__(
        self, notes: list[Note], run: str, now: float, users: Iterable[tuple[str, str]] = ()
    ) -> None:
        """`users` has each subject of the call, with the name under which it logs in there."""
        self.notes, self.run, self.now, self._users = notes, run, now, list(users)
        self.verdict = Verdict()
        self.events: list[dict[str, str]] = []  # for the log

    def holding(self, kind: str) -> list[Note]:
        return [n for n in self.notes if n.kind == kind and n.holds(self.run, self.now)]

    @cached_property
    def _places(self) -> dict[Fact, int]:
        return {note.fact: at for at, note in enumerate(self.notes)}

    def put(self, note: Note) -> None:
        """Add a note, in place of an earlier one of the same fact."""
        at = self._places.setdefault(note.fact, len(self.notes))
        self.notes[at : at + 1] = [note]

    def drop(self, old: Collection[Note]) -> None:
        if old:
            self.notes[:] = [note for note in self.notes if note not in old]
            vars(self).pop("_places", None)

    def _earlier(self, note: Note) -> Note | None:
        at = self._places.get(note.fact)
        old = None if at is None else self.notes[at]
        return old if old and old.holds(self.run, self.now) else None

    def learn(
        self, subject: str, signal: Signal, run_only: bool = False, probe: str = "", alias: str = ""
    ) -> Note | None:
        ends = signal.expires.timestamp() if signal.expires else None
        if ends is not None and ends <= self.now:
            return None
        others = 0 if run_only else ends or self.now + OTHER_RUNS
        owners = signal.params.get("owners", "")
        detail = {"params": wording.params_of(signal), "alias": alias, "owners": owners}
        until = ends or self.now + (LONGEST_RUN if signal.stops else DAY)
        note = Note("signal", subject, self.run, self.now, until, others, signal.directive, probe)
        note.detail = detail
        if old := self._earlier(note):  # a later signal never shortens an earlier one
            gain = max(until - old.until, others - old.others)
            if ends is None and gain < _REPEAT and old.detail == detail:
                return old
            note.until, note.others = max(old.until, until), max(old.others, others)
        else:
            self._log("learned", note)
        self.put(note)
        return note

    def probed(self, subject: str, probe: str, signals: Iterable[Signal], alias: str = "") -> None:
        """A probe's clear answer replaces what the same probe taught, and nothing else."""
        learned = [self.learn(subject, signal, probe=probe, alias=alias) for signal in signals]
        directives = {note.directive for note in learned if note}
        taught = (note for note in self.notes if note.kind == "signal" and note.probe == probe)
        self.drop(lifted := [note for note in taught if note.directive not in directives])
        for note in lifted:
            self._log("lifted", note)

    def binding(self, called: Sequence[str], unclear: str = "") -> list[Note]:
        """The signals in force for a call, strictest first, but for stops that a person lifted."""
        on_host: dict[str, set[str]] = {}
        for subject in called:
            on_host.setdefault(subjects.host_of(subject), set()).add(subject)
        found, text = [], subjects.Text(unclear)
        lifts = self.holding("allow") + self.holding("grant")
        for note in self.holding("signal"):
            near = on_host.get(subjects.host_of(note.subject), ())
            hit = [subject for subject in near if subjects.covers(note.subject, subject)]
            if unclear and note.directive in STOPS:
                hit += [note.subject] * text.names(note.subject, note.detail["alias"].split())
            if hit and not all(any(self._lifts(by, note, each) for by in lifts) for each in hit):
                found.append(note)
        return sorted(found, key=lambda note: -_rank(note.directive))

    def before(self, called: Sequence[str], unclear: str, pace: float, max_delay: float) -> None:
        notes = self.binding(called, unclear)
        for note in notes:
            self._announce(note)
        if notes and notes[0].directive in STOPS:
            self._stop(notes[0], blocked=True)
            self._log("blocked", notes[0])
            return
        throttled = {note.subject: note.at for note in notes if note.directive == "throttle"}
        paced = {note.subject: note.at for note in self.holding("pace")} if throttled else {}
        for subject, learned in throttled.items():
            wait = paced.get(subject, learned) + pace - self.now
            self.verdict.delay = max(self.verdict.delay, min(wait, max_delay))
        turn = self.now + self.verdict.delay  # taken now, so that parallel calls queue up
        for subject in throttled:
            self.put(Note("pace", subject, "", turn, turn + OTHER_RUNS, turn + OTHER_RUNS))

    def after(self, called: Sequence[str]) -> None:
        """For subjects that a signal has just come from."""
        notes = self.binding(called)
        news = [note for note in notes if self._announce(note)]
        if notes and notes[0].directive in STOPS:
            self._stop(notes[0], blocked=False)
        elif throttle := next((note for note in news if note.directive == "throttle"), None):
            self.verdict.for_model = wording.for_model(throttle.subject, "throttle", blocked=False)

    def refuse_tampering(self) -> None:
        self.verdict.blocked, self.verdict.for_model = True, wording.TAMPERING
        self.tell_once(
            "tampering", "doorsign: the agent tried to change the guard, and was blocked."
        )
        self.events.append({"event": "tampering", "run": self.run})

    def tell_once(self, about: str, message: str) -> bool:
        if self._earlier(note := Note("told", about, self.run, self.now, self.now + DAY)):
            return False
        self.put(note)
        self.verdict.tell(message)
        return True

    def _announce(self, note: Note) -> bool:
        params = note.detail.get("params", {})
        message = wording.for_person(note.subject, note.directive, params, not note.others)
        return self.tell_once(
            f"{note.directive} {note.subject} {params.get('reason', '')}", message
        )

    def _stop(self, note: Note, blocked: bool) -> None:
        self.verdict.blocked, self.verdict.stops = blocked, True
        self.verdict.ends_run |= note.directive == "halt"
        self.verdict.for_model = wording.for_model(note.subject, note.directive, blocked)

    def _lifts(self, lift: Note, stop: Note, called: str) -> bool:
        return (
            _rank("deny") <= _rank(stop.directive) <= _rank(lift.directive)
            and subjects.covers(lift.subject, called)
            and (lift.kind == "allow" or self._is_granted(lift, stop, called))
        )

    def _is_granted(self, grant: Note, stop: Note, called: str) -> bool:
        """The stop itself names the keys that may lift it. A site has no login name."""
        users = {user for subject, user in self._users if subject == called}
        is_theirs = bool(users) and users <= {grant.detail["user"], ""}
        return is_theirs and grant.detail["owner"] in stop.detail["owners"].split(",")

    def _log(self, event: str, note: Note) -> None:
        fields = {"subject": note.subject, "directive": note.directive, "run": self.run}
        self.events.append({"event": event, **fields})


def _rank(directive: str) -> int:
    return STRICTNESS.index(directive)
