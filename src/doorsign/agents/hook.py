"""One hook event in, one answer out. It runs on every tool call, so it imports little."""

from __future__ import annotations

import os
import sys
import time

from doorsign.agents.dialects import DIALECTS
from doorsign.agents.event import Event
from doorsign.guard import Guard, Verdict
from doorsign.guard.notes import Note
from doorsign.quickjson import loads

TYPE_CHECKING = False
if TYPE_CHECKING:
    from doorsign.agents.event import Json

MAX_EVENT = 32 << 20
_SAMPLE = 1 << 20  # of an event that can't be read, this much is searched for a stopped target
_END_WAITS = 3600  # seconds, for an event at which the host can end a run


def respond(agent: str, text: str) -> Json | None:
    """The answer to an event, in the host's dialect."""
    try:
        if len(text) > MAX_EVENT:
            raise ValueError(f"the limit is {MAX_EVENT >> 20} MB")
        return answer(agent, DIALECTS[agent].read(loads(text)), text)
    except Exception as error:  # what it names may still be stopped
        print(
            f"doorsign: this can't be read as {agent}'s hook event: {error!r:.200}", file=sys.stderr
        )
    event = Event("PreToolUse", "before", None, None)
    event.calls.append(("unreadable", {"event": text[:_SAMPLE]}, None))
    return answer(agent, event, "")


def answer(agent: str, event: Event, text: str) -> Json | None:
    dialect, targets = DIALECTS[agent], None
    if any("://" in word for word in event.server):
        from doorsign.guard.calls import servers_among

        targets = {"*": servers_among(event.server)}
    protect = dialect.settings_paths()
    guard = Guard(event.run, cwd=event.cwd, tell=None, targets=targets, protect=protect)
    if event.run != "-":
        guard.memory.mark(f"fired/{agent}.{event.phase}")

    # A colour code may split the word. Without either, there is no need to load the scanner.
    hinted = event.phase == "after" and any(h in text for h in ("ECUSE", "ecuse", "\\u001b"))
    if event.job:
        _spool(guard, event, hinted)
    verdict = decide(guard, event, hinted)
    if preface := dialect.preface(verdict):
        import json

        print(json.dumps(preface), flush=True)
    return dialect.answer(event, verdict)


def decide(guard: Guard, event: Event, hinted: bool = True) -> Verdict:
    """The guard's verdict on an event's calls. Unless `hinted`, their results hold no signal."""
    verdict = Verdict()
    for call in event.earlier:
        verdict.tell(guard.after(*call).for_person)
    for name, arguments, result in event.calls:
        tool = str(name)
        if event.phase == "before":
            verdict.add(guard.before(tool, arguments))
        else:
            result = result if hinted else None
            verdict.add(
                guard.after(tool, arguments, result, saved=event.saved, growing=event.growing)
            )
    if event.takes_end:
        verdict.for_model = ""  # it has had it, with each call
    _carry_end(guard, event, verdict)
    return verdict


def _spool(guard: Guard, event: Event, hinted: bool) -> None:
    """Give a background command a file, so that the guard knows whose output a later call reads."""
    name = "runs/" + ascii((event.job, event.run)).encode().hex()[:200]
    if event.job_output is None:
        event.growing.append(os.path.join(guard.memory.home, name))
    elif hinted:
        with guard.memory.open(name, "ab") as file:
            file.write(event.job_output.encode(errors="replace") + b"\n")


def _carry_end(guard: Guard, event: Event, verdict: Verdict) -> None:
    """Take a halt from an event that can't end the run to the next one that can."""

    def waiting(note: Note) -> bool:
        return note.kind == "end" and note.holds(guard.run, time.time())

    def take(notes: list[Note]) -> None:
        notes[:] = [note for note in notes if not waiting(note)]

    if verdict.ends_run and not event.can_end:
        note = Note("end", "run", guard.run, now := time.time(), now + _END_WAITS)
        guard.memory.change(lambda notes: notes.append(note))
    elif (event.takes_end or event.new_turn) and any(map(waiting, guard.memory.read())):
        guard.memory.change(take)
        verdict.ends_run |= event.takes_end
