"""Who got the signal and what they did next, counted in sessions. report.sql does the counting.

Invariants:
- Records that are read twice count once, in whatever order they come.
- What can't be read is in the report too.
- Only a private scratch folder is written to, and it is removed. Nothing is downloaded.
"""

import os
import re
import tempfile
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime
from importlib import resources
from pathlib import Path
from typing import Any

import duckdb
import msgspec
from isal import igzip, isal_zlib

from doorsign.audit import saved, serverlog
from doorsign.audit.record import Record
from doorsign.audit.sources import identity
from doorsign.errors import DoorsignError

GROUPS = ("user", "client", "application", "host", "day")

_THREADS = min(os.cpu_count() or 1, 4)  # each takes buffers out of the memory limit


class Tally(msgspec.Struct, gc=False):
    name: str | None
    sessions: int
    signalled: int
    withdrew: int
    went_on: int
    ignored: int
    refused: int
    granted: int
    open: int

    @classmethod
    def of(cls, name: str | None, tallies: Sequence["Tally"]) -> "Tally":
        return cls(name, *(sum(getattr(tally, count) for tally in tallies) for count in COUNTS))


COUNTS = Tally.__struct_fields__[1:]


class Halt(msgspec.Struct):
    halt: str
    time: str
    by: str | None
    reached: int
    went_on: int
    stopped: int
    terminated: int
    refused: int
    open: int
    median_seconds: float | None
    worst_seconds: float | None


class Report(msgspec.Struct):
    total: Tally
    by: dict[str, list[Tally]]  # days in order; otherwise whoever ignored it most comes first
    halts: list[Halt]  # the newest first
    since: datetime | None
    until: datetime | None
    files: int
    lost: int
    skipped: dict[str, int]  # for each file that has any, its lines that aren't records
    damaged: list[str]  # gzip files that could be read only in part
    unwatched: int = 0  # sessions of which only the login is known


def summarize(
    logs: Sequence[Path], since: datetime | None = None, until: datetime | None = None
) -> Report:
    """Of the sessions that have a record from `since` to just before `until`, each taken whole."""
    before = _identities(logs)
    with tempfile.TemporaryDirectory(prefix="doorsign-") as scratch:
        # DuckDB reads patterns and URLs in a file's name, so it gets links with plain names.
        links = [Path(scratch, f"log{number}") for number in range(len(logs))]
        with ThreadPoolExecutor(_THREADS) as pool:
            staged = list(pool.map(_stage, logs, links))
        damaged = [str(log) for log, (_, whole) in zip(logs, staged, strict=True) if not whole]
        settings: dict[str, str | bool | int | float | list[str]] = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "temp_directory": f"{scratch}/spill",
            "memory_limit": "800MB",
            "threads": _THREADS,
            "preserve_insertion_order": False,
        }
        with duckdb.connect(config=settings) as database, ThreadPoolExecutor(1) as pool:
            try:  # in a thread, because DuckDB is slow to notice Ctrl-C by itself
                pool.submit(_count, database, [file for file, _ in staged], since, until).result()
            except duckdb.Error as error:
                cause = re.sub(
                    rf"{re.escape(scratch)}/log(\d+)(\.gz)?",
                    lambda link: str(logs[int(link[1])]),
                    str(error).splitlines()[0],
                )
                if long := re.search(r'"maximum_object_size".* file "(.*)"', cause):
                    cause = f"{long[1]} has a line that is over the limit of 16 MB"
                raise DoorsignError(f"can't make the report: {cause}") from None
            except KeyboardInterrupt:
                database.interrupt()
                raise

            def rows(query: str) -> list[tuple[Any, ...]]:
                return database.execute(query).fetchall()

            skipped = {str(logs[file]): lines for file, lines in rows("FROM skipped ORDER BY file")}
            [(has_records, lost, unwatched)] = rows("FROM overall")
            halts = [Halt(*row) for row in rows("FROM halts ORDER BY time DESC, halt")]
            by = {group: [Tally(*row) for row in rows(_tallies(group))] for group in GROUPS}
    if _identities(logs) != before:  # DuckDB opens each by its name, in its own time
        raise DoorsignError("the logs were rotated while they were being read: try again")
    if not has_records and (unread := [*damaged, *skipped]):
        raise DoorsignError(
            f"{unread[0]} holds no audit records: a log has one JSON record to a line. "
            "Give a gzipped log or a PostgreSQL server's as a file, and not through a pipe"
        )
    total = Tally.of(None, by["day"])
    return Report(total, by, halts, since, until, len(logs), lost, skipped, damaged, unwatched)


def _identities(logs: Iterable[Path]) -> list[tuple[int, int]]:
    return [identity(log.stat()) for log in logs]


def _count(
    database: duckdb.DuckDBPyConnection,
    files: list[Path],
    since: datetime | None,
    until: datetime | None,
) -> None:
    database.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
    database.execute("SET VARIABLE logs = ?", [list(map(str, files))])
    for name, time, otherwise in ("since", since, 0), ("until", until, 2**62):
        micros = round(time.timestamp() * 1e6) if time else otherwise
        database.execute(f"SET VARIABLE {name} = {micros}")
    database.execute(resources.files(__package__).joinpath("report.sql").read_text("utf-8"))


def _tallies(group: str) -> str:
    order = "name" if group == "day" else "ignored DESC, sessions DESC, name"
    columns = ", ".join(Tally.__struct_fields__)
    return f"SELECT {columns} FROM tallies WHERE grouped_by = '{group}' ORDER BY {order}"


def _stage(log: Path, link: Path) -> tuple[Path, bool]:
    """What DuckDB is to read, and whether that is all of the log.

    It is a link, or else a plain copy: of a server's records, or of what precedes a gzip's damage.
    DuckDB gives up on a torn gzip and doesn't verify checksums, so each is read through here first.
    """
    if server_format := serverlog.format_of(log):
        return link, _copy(map(Record.line, serverlog.read(log, server_format)), link)
    if saved.is_gzip(log):
        if not _is_whole(log):
            return link, _copy(saved.chunks(log), link)
        link = link.with_suffix(".gz")
    link.symlink_to(log.absolute())
    return link, log.suffix != ".gz" or log.stat().st_size > 0  # gzip never writes an empty file


def _is_whole(log: Path) -> bool:
    """ISA-L is five times as quick as zlib, but it drops what it has buffered at any damage."""
    with suppress(*saved.DAMAGE, isal_zlib.error), igzip.open(log) as file:  # type: ignore
        while file.read1(1 << 20):
            pass
        return True
    return False


def _copy(chunks: Iterable[bytes], to: Path) -> bool:
    """Whether it got to the end."""
    with to.open("wb") as copy, suppress(*saved.DAMAGE):
        copy.writelines(chunks)
        return True
    return False
