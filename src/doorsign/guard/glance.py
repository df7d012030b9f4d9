"""Whether a call can be passed unread, as most can. This is the hook's quick path."""

from __future__ import annotations

import os
import time

from doorsign.commands import names
from doorsign.guard import tools
from doorsign.guard.notes import DAMAGE_TOLD, Note

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

_OWN = {"doorsign", "memory", "settings"}
_REMOVERS = ("rm", "rmdir", "mv")  # which may take a folder that holds the guard's


class Glance:
    """What the notes mean for one run. It is kept until they change, or one of them runs out."""

    def __init__(self, notes: list[Note], run: str, protected: Sequence[str]) -> None:
        now = time.time()
        held = [note for note in notes if note.holds(run, now)]
        ends = (note.until if note.run == run else note.others for note in held)
        self._notes, self._run, self._until = notes, run, min(ends, default=float("inf"))
        self._watches = [note for note in held if note.kind == "watch"]
        self.damage_told = any((note.kind, note.subject) == DAMAGE_TOLD for note in held)
        # Without one of these words, a call can't name the guard's files.
        parts = (part for path in protected for part in path.split("/")[-2:])
        self._own = _OWN | {word for part in parts for word in names.words(part)[:1]}
        # Without one of these, it can't name a server or a program whose signal is in force.
        self._heard = {word for note in held if note.kind == "signal" for word in _words_of(note)}
        # Nor can a cluster's client, unless that source is a cluster or a site.
        on_the_web = any(note.subject.startswith(("kubernetes:", "http")) for note in held)
        self._plain = names.PLAIN if on_the_web else names.PLAIN | names.CLIENTS["kubernetes"]
        self._was_tested = any(note.subject.startswith("class ") for note in held)

    def is_current(self, notes: list[Note], run: str) -> bool:
        return (notes, run) == (self._notes, self._run) and time.time() < self._until

    def grown(self) -> list[Note]:
        """The watched files that have changed since they were last read."""
        return [note for note in self._watches if size_of(note.subject) != note.detail["size"]]

    def harmless(self, tool: str, arguments: Mapping[str, object], is_test: bool) -> bool:
        """True only if reading the call could change nothing."""
        kind = tools.kind_of(tool, arguments)
        if kind == "reads":
            return True
        if kind == "writes":
            return self._own.isdisjoint(names.words(" ".join(tools.written_paths(arguments))))
        if kind == "shell":
            text = names.without_documents(tools.command_of(arguments))[: names.MAX_SCRIPT + 1]
            is_wary = self._heard or is_test or self._was_tested  # so scripts must be read
            plain = not is_wary or names.is_plain(text, self._plain)
            plain &= self._own.isdisjoint(names.words(tools.folder_of(arguments)))
        else:
            text = f"{' '.join(tools.name_words(tool))} {tool} {tools.text_of(arguments)}"
            plain = not any(key in arguments for key in (*tools.HOST_KEYS, "command", "cmd"))
        if not plain or len(text) > names.MAX_SCRIPT:
            return False
        # A quote or an escape may join words, as a shell has it, or part them, as in f"db.example".
        parted = text.replace("\\n", " ").replace('"', " ").replace("'", " ")
        words = {word for each in {text, parted} for word in names.words(each)}
        return all(map(words.isdisjoint, (self._own, self._heard, names.HINTS, _REMOVERS)))


def size_of(path: str) -> int:
    return os.path.getsize(path) if os.path.isfile(path) else 0


def _words_of(signal: Note) -> list[str]:
    """Words of which any text that names the signal's source has one."""
    kind, _, name = signal.subject.partition(":")
    if kind in ("command", "tool"):
        return [kind, *names.words(os.path.basename(name))]
    # On this machine, the port names it.
    authority = names.words(name.lstrip("/").partition("/")[0])
    return [*authority[:1], *authority[-1:], *names.words(signal.detail["alias"])[:1]]
