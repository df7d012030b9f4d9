"""What a person does with the guard's memory: look at it, lift a stop, classify a target."""

import os
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from doorsign.errors import DoorsignError
from doorsign.guard import subjects
from doorsign.guard.decision import STOPS
from doorsign.guard.memory import Memory
from doorsign.guard.notes import Note
from doorsign.quoting import printable
from doorsign.target import Target

if TYPE_CHECKING:
    from doorsign.grants import Grant

# Hosts set these in the shells that they give to an agent.
AGENT_MARKS = (
    *("AI_AGENT", "LC_AI_AGENT", "CLAUDECODE", "CODEX_THREAD_ID", "CODEX_SANDBOX", "GEMINI_CLI"),
    *("CURSOR_AGENT", "COPILOT_CLI", "OPENCODE"),
)


def remembered(memory: Memory, kind: str) -> list[Note]:
    """The notes that hold for any run."""
    return [note for note in memory.read() if note.kind == kind and note.until > time.time()]


def subject_named(memory: Memory, name: str) -> str:
    """From a URL, a name that `guard status` shows, or a host or alias with one signal."""
    if "://" in name:
        return subjects.of(Target.parse(name))
    found = set()
    for note in remembered(memory, "signal"):
        server = subjects.target(note.subject)
        if name in (note.subject, note.detail.get("alias"), server and server.host):
            found.add(note.subject)
    if len(found) > 1:
        raise DoorsignError(f"name one of these: {', '.join(sorted(found))}")
    if not found:
        raise DoorsignError(f"no signal from {name!r} is remembered: give a URL, as ssh://HOST")
    return found.pop()


def stops_on(memory: Memory, subject: str) -> list[Note]:
    return [
        note
        for note in remembered(memory, "signal")
        if note.directive in STOPS
        and (subjects.covers(note.subject, subject) or subjects.covers(subject, note.subject))
    ]


def allow(memory: Memory, subject: str, directive: str, seconds: float) -> None:
    """Lift stops as strict as `directive`, in place of any earlier allowance or grant."""
    now = _logged(memory, event="allowed", subject=subject, directive=directive, seconds=seconds)
    note = Note("allow", subject, "", now, now + seconds, now + seconds, directive)
    _replace(memory, [note], lambda old: old.subject == subject)


def rule(memory: Memory, subject: str, colour: str, tunnel: str, seconds: float) -> None:
    """Keep a person's class for a site, a host or a network, in place of an earlier one."""
    now = _logged(memory, event="classified", subject=subject, colour=colour, seconds=seconds)
    detail = {"colour": colour, "sector": "", "why": "a person said so", "tunnel": tunnel}
    note = Note("ruling", subject, "", now, now + seconds, now + seconds, detail=detail)
    _replace(memory, [note], lambda old: old.subject == subject, kinds=("ruling",))


def accept(memory: Memory, grant: "Grant") -> list[str]:
    """Keep a grant, unless it could lift none of its targets' denials. Returns what to add."""
    grant.check_time(datetime.now(UTC))
    places, until = list(map(subjects.of, grant.targets)), grant.until.timestamp()
    stops = [note for place in places for note in stops_on(memory, place)]
    denials = [note for note in stops if note.directive == "deny"]
    foreign = [note for note in denials if grant.owner not in note.detail["owners"].split(",")]
    if denials and foreign == denials:
        source = printable(foreign[0].subject)
        raise DoorsignError(f"the signal from {source} doesn't name {grant.owner} as an owner")
    memory.log({"event": "granted", **grant.terms})
    detail = {"owner": grant.owner, "user": grant.user}
    notes = [Note("grant", p, "", time.time(), until, until, "deny", detail=detail) for p in places]
    _replace(memory, notes, lambda old: old.subject in places and old.detail == detail)
    stay = (note for note in stops if note.directive == "halt" or note in foreign)
    said = [
        f"It doesn't lift the {note.directive} from {printable(note.subject)}." for note in stay
    ]
    return said + ["It will count if the target's signal names that key."] * (not denials)


def not_a_person() -> str:
    """Why the caller can't be taken for one, or nothing."""
    if mark := next((name for name in AGENT_MARKS if os.environ.get(name)), None):
        return f"this is an agent's shell ({mark} is set)"
    return "" if os.isatty(0) and os.isatty(1) else "this is not a terminal"


def _logged(memory: Memory, **record: object) -> float:
    """Log what the person is about to do, and give the time."""
    import getpass

    memory.log(record | {"by": getpass.getuser()})
    return time.time()


def _replace(
    memory: Memory,
    new: list[Note],
    is_old: Callable[[Note], bool],
    kinds: tuple[str, ...] = ("allow", "grant"),
) -> None:
    def edit(notes: list[Note]) -> None:
        notes[:] = [n for n in notes if not (n.kind in kinds and is_old(n))] + new

    memory.save(edit)
