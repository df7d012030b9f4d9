"""The audit log: one record for all doors, in JSON Lines."""

from doorsign.audit.log import AuditLog, default_state_dir, files, read
from doorsign.audit.record import Event, Record

__all__ = ["AuditLog", "Event", "Record", "default_state_dir", "files", "read"]
