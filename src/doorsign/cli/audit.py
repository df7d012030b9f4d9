"""`doorsign audit list`."""

import argparse
import sys
from collections.abc import Iterable
from datetime import UTC
from pathlib import Path

import msgspec

from doorsign import audit
from doorsign.audit import Record
from doorsign.cli import FINE, common
from doorsign.doors.ssh.installation import Installation
from doorsign.errors import DoorsignError
from doorsign.quoting import printable

_ROW = "{:19}  {:16}  {:9}  {:8}  {:8}  {}"


def configure(parser: argparse.ArgumentParser) -> None:
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    command = common.subcommand(commands, "list", list_records)
    command.add_argument(
        "paths",
        nargs="*",
        type=Path,
        metavar="PATH",
        help=f"logs or state folders (default: {audit.default_state_dir()}, and the SSH door's)",
    )
    common.add_json(command)


def list_records(args: argparse.Namespace) -> int:
    """print the records, one to a line"""
    logs = [file for path in args.paths or usual_folders() for file in audit.files(path)]
    if not logs:
        raise DoorsignError("there is no audit log there: name the door's --state-dir")
    records = (record for log in logs for record in audit.read(log))
    if args.json:
        sys.stdout.buffer.writelines(msgspec.json.encode(record) + b"\n" for record in records)
    else:
        print_table(records)
    return FINE


def usual_folders() -> list[Path]:
    folders = [audit.default_state_dir()]
    if ssh_door := Installation.find():
        folders.append(Path(ssh_door.state_dir))
    return [folder for folder in dict.fromkeys(folders) if folder.exists()]


def print_table(records: Iterable[Record]) -> None:
    """Columns are of fixed width, so that a log of any length can stream through."""
    print(_ROW.format("TIME (UTC)", "ID", "EVENT", "SIGNAL", "DOOR", "WHO"))
    for record in records:
        who = (
            f"{record.user}@{record.client or 'local'}" if record.id else f"{record.count} records"
        )
        extras = {"db": record.database, "app": record.application, "cause": record.cause}
        who += "".join(f" {key}={value}" for key, value in extras.items() if value)
        cells = (record.id, record.event, record.directive, record.protocol)
        time = f"{record.time.astimezone(UTC):%Y-%m-%d %H:%M:%S}"
        row = _ROW.format(time, *(cell or "-" for cell in cells), who)
        print(printable(row + " (agent)" * bool(record.agent), limit=400))
