"""A copy of the last good policy, in the state folder.

Servers replace their workers at any time, and a bad edit must not keep a new one down.
"""

import hashlib
import os
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from doorsign import files, policy
from doorsign.doors.door import Door
from doorsign.errors import DoorsignError


def open_door(policy_file: Path, state_dir: Path, audit_to: Collection[str]) -> Door:
    try:
        return Door(policy_file, state_dir, audit_to=audit_to)
    except (DoorsignError, OSError) as error:
        if not os.path.exists(kept := _copy(policy_file, state_dir)):
            raise DoorsignError(str(error)) from None
    return Door(policy_file, state_dir, policy.load(kept), audit_to)


def keep(door: Door) -> None:
    with suppress(DoorsignError, OSError):
        source = policy.read(door.policy_file)
        policy.load(door.policy_file, source)
        kept, file = _copy(door.policy_file, door.state_dir), files.File(source.encode())
        if files.read(kept) != file:
            files.write(kept, file)


def _copy(policy_file: Path, state_dir: Path) -> Path:
    """Several sites may share the folder."""
    return state_dir / f"last-good-{hashlib.sha256(bytes(policy_file)).hexdigest()[:12]}.toml"
