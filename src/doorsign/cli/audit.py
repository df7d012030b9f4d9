"""`doorsign audit list`, `tail` and `report`."""

import argparse
import sys
from collections.abc import Iterable
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from doorsign import audit
from doorsign.cli import FINE, common
from doorsign.cli.controls import usual_folders
from doorsign.errors import DoorsignError
from doorsign.quoting import printable


def configure(parser: argparse.ArgumentParser) -> None:
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    listing = common.subcommand(commands, "list", list_records)
    following = common.subcommand(commands, "tail", tail)
    reporting = common.subcommand(commands, "report", report)
    for command in listing, following, reporting:
        command.add_argument(
            "paths",
            nargs="*",
            type=Path,
            metavar="PATH",
            help="logs (a door's, or a PostgreSQL server's), their folders, or patterns "
            f"(default: {audit.default_state_dir()}, and the SSH door's)",
        )
    common.add_json(listing)
    common.add_json(following)
    following.add_argument(
        "-n", type=_count, default=10, help="start with the last N records (default: 10)"
    )
    for option, words in ("--since", "at or after"), ("--until", "before"):
        reporting.add_argument(
            option,
            type=_time,
            metavar="TIME",
            help=f"only sessions active {words} a date or time (UTC), or an age such as 24h or 7d",
        )
    output = reporting.add_mutually_exclusive_group()
    output.add_argument("--json", action="store_true", help="print JSON")
    output.add_argument("--csv", action="store_true", help="print CSV")
    output.add_argument("--html", type=Path, metavar="FILE", help="write a page with charts")


@common.explained
def _count(text: str) -> int:
    if not text.isdecimal():
        raise ValueError("it must be a whole number, and not negative")
    return int(text)


@common.explained
def _time(text: str) -> datetime:
    with suppress(ValueError, OverflowError):
        return datetime.now(UTC) - timedelta(seconds=common.seconds_in(text))
    with suppress(ValueError, OverflowError):
        time = datetime.fromisoformat(text.upper())
        return time.replace(tzinfo=time.tzinfo or UTC).astimezone(UTC)
    raise ValueError(
        f"{text!r} is not a time: write 2027-01-31, 2027-01-31T09:00+01:00, 30m, 24h, 7d or 2w"
    )


def list_records(args: argparse.Namespace) -> int:
    """print the records, one to a line"""
    from doorsign.audit import sources

    logs = sources.find(args.paths or usual_folders())
    records = (record for log in logs for record in audit.read(log))
    if args.json:
        sys.stdout.buffer.writelines(map(audit.Record.line, records))
    else:
        print_table(records)
    return FINE


def tail(args: argparse.Namespace) -> int:
    """print the last records, then each new one as it is written"""
    from doorsign.audit.tail import Tail

    with closing(Tail(args.paths or usual_folders([audit.default_state_dir()]))) as logs:
        records = logs.follow(args.n)
        if args.json:
            for record in records:
                sys.stdout.buffer.write(record.line())
                sys.stdout.flush()
        else:
            sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
            print_table(records)
    return FINE


def report(args: argparse.Namespace) -> int:
    """count who withdrew and who ignored the sign"""
    import signal

    from doorsign import files
    from doorsign.audit import render, sources
    from doorsign.audit.report import summarize

    if args.since and args.until and args.since >= args.until:
        raise DoorsignError("--since must be earlier than --until")
    logs = sources.find(args.paths or usual_folders())
    if args.html:
        _check_page(args.html, logs)
    for ending in signal.SIGTERM, signal.SIGHUP:  # so that the scratch folder is removed
        if signal.getsignal(ending) == signal.SIG_DFL:
            signal.signal(ending, signal.default_int_handler)
    found = summarize(logs, args.since, args.until)
    if args.json:
        common.print_json(render.as_json(found))
    elif args.csv:
        render.write_csv(found, sys.stdout)
    elif args.html:
        from doorsign.audit.page import as_html

        files.write(args.html, files.File(as_html(found).encode(), 0o600))
        print(f"{render.headline(found)}. Wrote {args.html}")
    else:
        print(*render.as_table(found), sep="\n")
    sys.stdout.flush()
    for gap in render.gaps(found):
        print(f"doorsign: {gap}", file=sys.stderr)
    return FINE


def _check_page(page: Path, logs: list[Path]) -> None:
    if not page.parent.is_dir():
        raise DoorsignError(f"can't write {page}: there is no folder {page.parent}")
    is_log = ".jsonl" in page.suffixes and page.suffix != ".html"  # as in --html *.jsonl
    if page.exists() and (is_log or not page.is_file() or any(map(page.samefile, logs))):
        raise DoorsignError(f"--html would replace {page}: give it a name such as report.html")


def print_table(records: Iterable["audit.Record"]) -> None:
    """Columns are of fixed width, so that a log of any length can stream through."""
    print("TIME (UTC)           ID                EVENT      SIGNAL    DOOR        WHO")
    sys.stdout.writelines(map(_row, records))


def _row(record: "audit.Record") -> str:
    who = common.who(record.protocol, record.user, record.client)
    row = (
        f"{record.time.isoformat(' ')[:19]}  {record.id or '-':16}  {record.event:9}  "
        f"{record.directive or '-':8}  {record.protocol or '-':10}  "
        f"{who if record.id else f'{record.count} records'}"
    )
    for name, value in (
        ("db", record.database),
        ("app", record.application),
        ("cause", record.cause),
        ("halt", record.halt),
        ("grant", record.grant),
    ):
        if value:
            row += f" {name}={value}"
    return printable(row + " (agent)" * bool(record.agent), limit=400) + "\n"
