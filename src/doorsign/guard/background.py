"""Commands that go on after their call has returned, and write their output to a file."""

import time

from doorsign.commands.reach import Contact, Reach
from doorsign.guard import listening, output, subjects
from doorsign.guard.decision import Decision
from doorsign.guard.glance import size_of
from doorsign.guard.memory import Memory
from doorsign.guard.notes import LONGEST_RUN, Note
from doorsign.target import Target


def watch(memory: Memory, run: str, path: str, reach: Reach) -> None:
    """Keep what is needed to attribute the output, and not the command."""
    if reach.contacts or (reach.programs and not reach.quotes):
        contacts = [[subjects.of(contact.target), contact.prints] for contact in reach.contacts]
        detail = {"contacts": contacts, "programs": reach.programs, "quotes": reach.quotes}
        _keep(memory, run, path, detail | {"size": 0})


def news(memory: Memory, run: str, watches: list[Note]) -> list[listening.Heard]:
    """The signals that were printed since the last look."""
    heard: list[listening.Heard] = []
    for note in watches:
        path, detail, reach = note.subject, note.detail, Reach()
        reach.programs, reach.quotes = detail["programs"], detail["quotes"]
        reach.contacts = [
            Contact(Target.parse(url), kind, False) for url, kind in detail["contacts"]
        ]
        size = size_of(path)
        heard += listening.attribute(reach, [*output.excerpts(path, min(detail["size"], size))])
        _keep(memory, run, path, detail | {"size": size})
    return heard


def _keep(memory: Memory, run: str, path: str, detail: dict[str, object]) -> None:
    note = Note("watch", path, run, now := time.time(), now + LONGEST_RUN, detail=detail)
    memory.change(lambda notes: Decision(notes, run, now).put(note))
