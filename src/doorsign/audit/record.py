"""One line of the audit log.

Logs outlive releases. A field may be added, with a default; any other change needs a new VERSION
and a reader for the old one. No field may hold SQL, command text or a secret.
"""

import os
from datetime import UTC, datetime
from typing import Any, Literal

import msgspec

VERSION: Literal[1] = 1
UNWATCHED = "unwatched"  # the cause on a signal from a door that won't see what follows it

Event = Literal["signalled", "went_on", "refused", "granted", "closed", "lost"]


class Record(msgspec.Struct, frozen=True, omit_defaults=True):
    v: Literal[1]
    time: datetime
    event: Event
    host: str
    id: str | None = None  # the signal's, which joins a session's records
    protocol: str | None = None
    directive: str | None = None
    reason: str | None = None
    rule: int | None = None
    user: str | None = None
    client: str | None = None
    database: str | None = None
    application: str | None = None
    agent: bool | None = None
    connection: str | None = None  # shared by the sessions of one SSH connection
    via: str | None = None  # signalled: the channel that carried it
    cause: str | None = None  # why it was refused, or how the door ended it or lost sight of it
    seconds: float | None = None  # closed: how long the session lasted
    halt: str | None = None  # the operator's halt that the signal comes from
    grant: str | None = None  # the grant that made it a warn
    by: str | None = None  # who gave the halt, or the fingerprint of the key that signed the grant
    why: str | None = None  # granted: the owner's words
    count: int | None = None  # lost: how many records could not be written

    @classmethod
    def now(cls, event: Event, **fields: Any) -> "Record":
        return cls(VERSION, datetime.now(UTC), event, os.uname().nodename, **fields)

    def line(self) -> bytes:
        return msgspec.json.encode(self) + b"\n"
