"""What a person does with the guard's memory: look at it, and lift a stop."""

import getpass
import time

from doorsign.errors import DoorsignError
from doorsign.guard import subjects
from doorsign.guard.memory import Memory, Note
from doorsign.target import Target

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
        if note.directive in ("deny", "halt")
        and (subjects.covers(note.subject, subject) or subjects.covers(subject, note.subject))
    ]


def allow(memory: Memory, subject: str, directive: str, seconds: float) -> None:
    """Lift stops as strict as `directive`, in place of any earlier allowance. Logged first."""
    now = time.time()
    who = getpass.getuser()
    memory.log(event="allowed", subject=subject, directive=directive, seconds=seconds, by=who)

    def edit(notes: list[Note]) -> None:
        notes[:] = [note for note in notes if (note.kind, note.subject) != ("allow", subject)]
        notes.append(Note("allow", subject, "", now, now + seconds, now + seconds, directive))

    memory.change(edit)
    if memory.failure:
        raise memory.failure
