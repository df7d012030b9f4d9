"""The audit log: one record for all doors, in JSON Lines."""

import os
from pathlib import Path

from doorsign import lazy

# A command's help needs only the log's place, so the other names are loaded on first use.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from doorsign.audit.log import AuditLog
    from doorsign.audit.reading import read
    from doorsign.audit.record import Event, Record
else:
    __getattr__ = lazy.names(
        __name__, {"log": "AuditLog", "reading": "read", "record": "Event Record"}
    )

__all__ = ["FILE_NAME", "AuditLog", "Event", "Record", "default_state_dir", "read"]

FILE_NAME = "audit.jsonl"


def default_state_dir() -> Path:
    if os.geteuid() == 0:
        return Path("/var/lib/doorsign")
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "doorsign"
