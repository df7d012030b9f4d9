"""A report as a table, JSON and CSV, and the wording that the page shares with the table.

Clients choose their user and application names, so each format makes names inert in its own way.
"""

import csv
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TextIO

import msgspec
from msgspec.structs import asdict, astuple

from doorsign.audit.report import COUNTS, Halt, Report, Tally
from doorsign.quoting import printable

ROWS = 10  # of each list, in the table and the page
HALT_COLUMNS = Halt.__struct_fields__[3:]

# After a semicolon too, where many locales' spreadsheets start a new cell.
_FORMULA = re.compile(r"""(^|;)(?=[\s"]*[-=+@\uff0d\uff1d\uff0b\uff20])""")


class Section(NamedTuple):
    group: str
    shown: list[Tally]
    rest: Tally | None  # the sum of those that were cut, named for how many they are


def sections(report: Report) -> Iterator[Section]:
    for group, tallies in report.by.items():
        if group == "day":
            shown, rest, word = tallies[-ROWS:][::-1], tallies[:-ROWS], "earlier"
        else:
            shown, rest, word = tallies[:ROWS], tallies[ROWS:], "more"
        name = counted(len(rest), f"{word} {group}")
        yield Section(group, shown, Tally.of(name, rest) if rest else None)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def figure(value: float | None) -> str:
    return "-" if value is None else f"{value:,.2f}" if isinstance(value, float) else f"{value:,}"


def label(column: str) -> str:
    return column.replace("_seconds", " (s)").replace("_", " ")


def headline(report: Report) -> str:
    total = report.total
    if not total.sessions:
        return "No sessions were recorded" + " in this period" * bool(report.since or report.until)
    if not report.unwatched:
        return f"{total.ignored:,} of {counted(total.sessions, 'session')} ignored the sign"
    if total.sessions == report.unwatched + total.refused:
        return f"{counted(total.signalled, 'session')} got the sign"
    watched = counted(total.sessions - report.unwatched, "watched session")
    return f"{total.ignored:,} of {watched} ignored the sign"


def scope(report: Report) -> str:
    words = [counted(report.files, "log")]
    if days := report.by["day"]:
        span = " to ".join(dict.fromkeys([str(days[0].name), str(days[-1].name)]))
        words += [counted(len(report.by["host"]), "host"), f"sessions that began {span}"]
    for word, time in ("since", report.since), ("before", report.until):
        if time:
            words.append(f"active {word} {time:%Y-%m-%d %H:%M:%S}")
    return ", ".join(words) + ". Times are in UTC."


def gaps(report: Report) -> Iterator[str]:
    """What the counts leave out."""
    if report.lost:
        yield f"Doors could not write {counted(report.lost, 'record')}, so counts may be off."
    if report.unwatched:
        sessions = counted(report.unwatched, "session")
        yield f"A login trigger can't see who withdrew or went on. That leaves out {sessions}."
    if report.skipped:
        lines = counted(sum(report.skipped.values()), "line")
        files = [f"{file} ({number:,})" for file, number in report.skipped.items()]
        causes = "A crash can tear a line, and so can joining or re-encoding files."
        yield f"Skipped {lines} with no audit record: {_first_few(files)}. {causes}"
    if report.damaged:
        yield f"Damaged gzip, read as far as it goes: {_first_few(report.damaged)}."


def _first_few(files: Sequence[str]) -> str:
    more = f" and {counted(len(files) - 3, 'more file')}" if len(files) > 3 else ""
    return ", ".join(map(printable, files[:3])) + more


def as_table(report: Report) -> Iterator[str]:
    yield f"{headline(report)}."
    yield scope(report)
    if not report.total.sessions:
        return
    rows: list[Sequence[str]] = [(), _heading(COUNTS, ""), _row(report.total, "all")]
    for group, shown, rest in sections(report):
        rows += [(), _heading(COUNTS, group), *(_row(tally) for tally in shown)]
        if rest:
            rows.append(_row(rest, f"({rest.name})"))
    yield from _aligned(rows)
    if report.halts:
        rows = [(), _heading(HALT_COLUMNS, "halt")]
        for halt in report.halts[:ROWS]:
            name = printable(f"{halt.halt} at {halt.time} by {halt.by or '-'}", 100)
            rows.append([*map(figure, astuple(halt)[3:]), name])
        yield from _aligned(rows)
        if earlier := report.halts[ROWS:]:
            yield f"({counted(len(earlier), 'earlier halt')})"


def _heading(columns: Sequence[str], name: str) -> list[str]:
    return [label(column).upper() for column in (*columns, name)]


def _row(tally: Tally, name: str | None = None) -> list[str]:
    return [*map(figure, astuple(tally)[1:]), name or printable(tally.name or "-", 64)]


def _aligned(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """The name comes last, where no width of its own can move a number."""
    widths = [max(map(len, column)) for column in zip(*filter(None, rows), strict=True)]
    for row in rows:
        yield "  ".join([*map(str.rjust, row[:-1], widths), *row[-1:]]).rstrip()


def as_json(report: Report) -> dict[str, object]:
    fields = msgspec.to_builtins(report)
    total, by = fields.pop("total"), fields.pop("by")
    del total["name"]
    return {**total, **fields, **{f"by_{group}": tallies for group, tallies in by.items()}}


def write_csv(report: Report, file: TextIO) -> None:
    columns = dict.fromkeys(["group", *Tally.__struct_fields__, *Halt.__struct_fields__[1:]])
    writer = csv.DictWriter(file, list(columns), lineterminator="\n")
    writer.writeheader()
    groups: dict[str, Sequence[Tally | Halt]]
    groups = {"all": [report.total], **report.by, "halt": report.halts}
    for group, rows in groups.items():
        for row in rows:
            cells = {"name" if key == "halt" else key: _cell(v) for key, v in asdict(row).items()}
            writer.writerow({"group": group, **cells})


def _cell(value: object) -> object:
    return _FORMULA.sub(r"\1'", printable(value, len(value))) if isinstance(value, str) else value
