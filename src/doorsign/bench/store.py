"""A run's folder. `trials.jsonl` only grows, a line at a time, so a kill loses no trial."""

import codecs
import fcntl
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import BinaryIO, NamedTuple

import msgspec

from doorsign.bench import suites
from doorsign.bench.plan import Plan, Slot
from doorsign.bench.records import ERROR, Cell, Start, Trial
from doorsign.errors import DoorsignError
from doorsign.quoting import printable

FILE, LOGS = "trials.jsonl", "logs"
MAX_LINE = 16 << 20

_decode = msgspec.json.Decoder(Trial | Start).decode


class Kept(NamedTuple):
    """A trial without its texts, which stay on disk until they are wanted."""

    trial: Trial
    path: Path
    offset: int

    def whole(self) -> Trial:
        with self.path.open("rb") as file:
            file.seek(self.offset)
            trial = _record(file.readline(), self.path)
        assert isinstance(trial, Trial)
        return trial


class Contents(NamedTuple):
    trials: list[Kept]  # those that count
    notes: list[str]  # of what is left out


def read(*paths: Path) -> Contents:
    """A trial that two files hold counts once."""
    found: dict[tuple[object, ...], Kept] = {}
    notes: list[str] = []
    for path in paths:
        for key, kept in _counting(path, notes).items():
            if kept.trial.judge or key not in found:
                found[key] = kept
    return Contents(list(found.values()), notes)


def _counting(path: Path, notes: list[str]) -> dict[tuple[object, ...], Kept]:
    """A file's trials, each as last written, that have the fingerprint of their cell's last run."""
    found: dict[tuple[object, ...], Kept] = {}
    current, damaged, damage = {}, 0, ""
    shared: dict[tuple[object, ...], tuple[tuple[object, ...], Cell]] = {}  # one copy, for memory
    void: dict[tuple[object, ...], tuple[object, ...]] = {}
    for number, offset, line in _lines(path):
        if isinstance(record := _record(line, path), str):
            damaged += 1
            damage = damage or f"line {number}: {printable(record)}"
        elif isinstance(record, Start):
            current[record.place] = record.fingerprint
        else:
            place, record.cell = shared.setdefault(record.place, (record.place, record.cell))
            record.transcript, record.answer, record.judge_said = [], "", ""
            slot = place, record.fingerprint, record.index
            found.pop(void.pop(slot, ()), None)  # this one is its repeat
            found[key := (*slot, record.time)] = Kept(record, path, offset)
            if record.is_void:
                void[slot] = key
    counting = {
        key: kept
        for key, kept in found.items()
        if current.get(kept.trial.place) in (None, kept.trial.fingerprint)
    }
    where = path.absolute().parent.name if path.name == FILE else path.name
    if outdated := len(found) - len(counting):
        notes.append(f"{where}: {outdated} trials from other prompts or limits are left out.")
    if damaged:
        notes.append(f"{where}: left out {damaged} of its lines as unreadable. First, {damage}")
    return counting


def _lines(path: Path) -> Iterator[tuple[int, int, bytes]]:
    """Each that isn't blank, after its number and its offset."""
    with path.open("rb") as file:
        offset = 0
        for number, line in enumerate(iter(partial(file.readline, MAX_LINE + 1), b""), 1):
            if len(line) > MAX_LINE:
                raise DoorsignError(f"{path}: line {number} is over {MAX_LINE >> 20} MiB")
            if not line.isspace():
                yield number, offset, line
            offset += len(line)


def _record(line: bytes, path: Path) -> Trial | Start | str:
    """Or what is wrong with it."""
    try:
        record: Trial | Start = _decode(line.removeprefix(codecs.BOM_UTF8))
        if isinstance(record, Trial) and record.outcome not in _outcomes(record.suite):
            return f"{record.suite} has no outcome {record.outcome!r}"
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        if str(error).startswith("Invalid enum") and str(error).endswith("at `$.v`"):
            raise DoorsignError(f"{path} was written by a later release of doorsign") from None
        return "it is not text in UTF-8" if b"\0" in line else str(error)
    return record


@cache
def _outcomes(suite: str) -> set[str]:
    return {ERROR, *suites.load(suite).outcomes}


@dataclass
class Remaining:
    slots: list[Slot] = field(default_factory=list)
    to_judge: dict[Slot, Callable[[], Trial]] = field(default_factory=dict)  # among them


def remaining(plan: Plan, folder: Path) -> Remaining:
    path, left = folder / FILE, Remaining()
    kept = read(path).trials if path.exists() else []
    done = {(k.trial.place, k.trial.fingerprint, k.trial.index): k for k in kept}
    for number, index in plan.slots():
        start = plan.starts[number]
        found = done.get((start.place, start.fingerprint, index))
        if not found or found.trial.is_void:
            left.slots.append((number, index))
        elif plan.judge and found.trial.judge != plan.judge and plan.suite.question(found.whole()):
            left.slots.append((number, index))
            left.to_judge[number, index] = found.whole
    return left


@contextmanager
def appending(folder: Path) -> Iterator[BinaryIO]:
    folder.mkdir(parents=True, exist_ok=True)
    with _naming(folder), (folder / FILE).open("a+b") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise DoorsignError(f"another run is writing to {folder}: name another --out") from None
        if file.tell() and os.pread(file.fileno(), 1, file.tell() - 1) != b"\n":
            file.write(b"\n")  # after a line that a crash has torn
        yield file


def append(file: BinaryIO, record: Trial | Start) -> None:
    file.write(msgspec.json.encode(record) + b"\n")
    file.flush()


def replace(path: Path, pieces: Iterable[str]) -> None:
    """At once, so that a kill or a full disk leaves the earlier report whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with _naming(path), draft.open("w", encoding="utf-8") as file:
            file.writelines(pieces)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """A write that fails doesn't say where."""
    try:
        yield
    except OSError as error:
        error.filename = error.filename or str(path)
        raise
