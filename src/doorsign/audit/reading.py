"""From a log's lines to its records."""

import logging
from collections.abc import Iterator
from datetime import UTC
from pathlib import Path

import msgspec
from msgspec.structs import replace

from doorsign.audit import saved, serverlog
from doorsign.audit.record import Record
from doorsign.quoting import printable

_decode = msgspec.json.Decoder(Record).decode

logger = logging.getLogger(__name__)


def read(path: Path) -> Iterator[Record]:
    """The records in a door's log or a PostgreSQL server's."""
    try:
        if server_format := serverlog.format_of(path):
            yield from serverlog.read(path, server_format)
            return
        for number, line in enumerate(saved.lines(path), 1):
            if record := record_in(line, path, number):
                yield record
    except saved.DAMAGE as error:
        logger.warning("doorsign: %s is damaged, and was read as far as it goes: %s", path, error)


def record_in(line: bytes, path: Path, number: int | None = None) -> Record | None:
    """Its time is in UTC. Any other line but a blank one gets a warning."""
    try:
        record = _decode(line if line.isascii() else line.decode("utf-8-sig", "replace"))
        if (time := record.time).tzinfo is UTC:
            return record
        return replace(record, time=time.replace(tzinfo=time.tzinfo or UTC).astimezone(UTC))
    except (msgspec.DecodeError, RecursionError, OverflowError) as error:
        if line.strip():
            place = f"{path}:{number}" if number else f"a line of {path}"
            logger.warning("doorsign: %s is not an audit record: %s", place, printable(str(error)))
        return None
