"""The login trigger's records, in a PostgreSQL server's log: stderr, csvlog or jsonlog.

Clients put text of their own in that log, and any of them can RAISE LOG. So a record counts only if
it is a whole message, and the context that the server gave it names the trigger's function.
"""

import csv
import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from ipaddress import ip_address
from pathlib import Path
from typing import Literal

import msgspec
from msgspec.structs import replace

from doorsign.audit import FILE_NAME, saved
from doorsign.audit.record import UNWATCHED, VERSION, Record
from doorsign.errors import DoorsignError
from doorsign.signal import parse

MARKER = "doorsign-audit"
SETTING = "doorsign.signal"  # where the trigger leaves the sentinel, for the session to read

Messages = Iterator[tuple[str, str]]  # each LOG that may be a record: its text, and its context
Format = Callable[[Iterable[str]], Messages]

_HEAD = 1 << 16  # the bytes that tell a file's format
_LONGEST_LINE = 1 << 30  # the server's own limit: a line may hold a client's whole statement
_LONGEST_ROW = 1 << 14  # no record's csvlog row is longer
# Its fixed opening is longer than a name can be, so no name in a log_line_prefix can begin one.
_OPENING = r'\{"v" : \d+, "time" : "[-\d:T.]{19,26}", "signal" : "RECUSE/'
_RECORD = re.compile(f"(?:00000: )?{MARKER} ({_OPENING}.*)")
_CONTEXT = re.compile(r'PL/pgSQL function "?doorsign"?\."?login"?\(\) line \d+ at RAISE')
# What ends a prefix: LOG, DETAIL and the rest, in any language, but not a time zone such as UTC.
_LABEL = re.compile(r"(?:LOGG?|INFO|HINT|[A-Z]{5}|[^\0-\x7f]) ?:  ")
_CONTINUED = re.compile(r"(?:^| )(?:\t|#011)")  # the second is how syslog writes a tab
_CSV_ROW = re.compile(
    r'[-\d]{10} [\d:.]{12} [^,]+,(?:(?:"[^"]*")*,){2}\d+,(?:"[^"]*")?,\w+\.\w+,\d'
)


class _Login(msgspec.Struct):
    v: Literal[1]
    time: datetime
    host: str | None
    user: str
    client: str | None
    database: str
    application: str
    agent: bool
    refused: bool | None
    rule: str
    signal: str


class _JsonLine(msgspec.Struct):
    error_severity: str
    message: str = ""
    context: str = ""


def format_of(path: Path) -> Format | None:
    """None unless it is a server's log."""
    if path.name.startswith(FILE_NAME) or not path.is_file():
        return None
    head = b""
    with suppress(*saved.DAMAGE), saved.opened(path) as file:
        while len(head) < _HEAD and (more := file.read1(_HEAD)):
            head += more
    text = head.decode("utf-8-sig", "replace")
    if re.match(r'\{"timestamp":"[^"]*","(?:user|dbname|pid)":', text):
        return _jsonlog
    if _CSV_ROW.match(text):
        return _csvlog
    if ".csv" in path.suffixes and _CSV_ROW.search(text):  # clients' text would pass for rows
        raise DoorsignError(f"{path} starts in the middle of a row: give the whole csvlog")
    lines = (line for line in text.split("\n") if not line.startswith('{"'))
    return _stderr if any(map(_LABEL.search, lines)) else None


def read(path: Path, messages: Format) -> Iterator[Record]:
    decoder = msgspec.json.Decoder(_Login)
    lines = (line.removeprefix(BOM_UTF8) for line in saved.lines(path, _LONGEST_LINE))
    for text, context in messages(line.decode(errors="replace") for line in lines):
        if (found := _RECORD.fullmatch(text)) and _CONTEXT.fullmatch(context):
            with suppress(ValueError, msgspec.DecodeError, RecursionError):
                yield from _records(decoder.decode(found[1]))


def _records(login: _Login) -> Iterator[Record]:
    if not (signal := parse(login.signal)):
        return
    record = Record(
        VERSION,
        login.time.replace(tzinfo=UTC),
        "signalled",
        _address(login.host) or "localhost",
        id=signal.params.get("id"),
        protocol="postgres",
        directive=signal.directive,
        reason=signal.params.get("reason"),
        rule=int(login.rule),
        user=login.user,
        client=_address(login.client),
        database=login.database,
        application=login.application or None,
        agent=login.agent,
    )
    if login.refused:
        yield replace(record, via="error")
        yield replace(record, event="refused", cause="agent")
    else:
        yield replace(record, via="notice", cause=UNWATCHED)


def _address(text: str | None) -> str | None:
    if text and text.startswith("::ffff:"):
        return str(getattr(ip_address(text), "ipv4_mapped", None) or text)
    return text


def _stderr(lines: Iterable[str]) -> Messages:
    """The server puts a tab before a message's further lines, and its prefix before a label."""
    before = None
    for line in lines:
        if before:
            prefix, text = before
            own, context = _labelled(line, "CONTEXT:  ") or ("", "")
            if re.sub(r"[\d ]", "", own) == re.sub(r"[\d ]", "", prefix):  # but for %l and the time
                yield text, context
        before = _labelled(line, "LOG:  ") if MARKER in line else None


def _labelled(line: str, label: str) -> tuple[str, str] | None:
    """A line's prefix and text, if its first label is this one."""
    prefix, found, text = line.partition(label)
    if not found or _CONTINUED.search(prefix) or _LABEL.search(prefix):
        return None
    return prefix, text.rstrip("\r\n")


def _csvlog(lines: Iterable[str]) -> Messages:
    """A record is one line. A line that starts inside quotes is part of some other row."""
    quoted = False
    for line in lines:
        if not quoted and MARKER in line and len(line) < _LONGEST_ROW:
            with suppress(csv.Error):
                row = next(csv.reader([line], strict=True))
                if len(row) > 18 and row[11] == "LOG":
                    yield row[13], row[18]
        quoted ^= line.count('"') % 2 == 1


def _jsonlog(lines: Iterable[str]) -> Messages:
    for line in lines:
        if MARKER in line:
            with suppress(msgspec.DecodeError, RecursionError):
                entry = msgspec.json.decode(line, type=_JsonLine)
                if entry.error_severity == "LOG":
                    yield entry.message, entry.context
