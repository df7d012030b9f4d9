"""The holder's settings file. It is refused if the agent could read a secret, or change a rule."""

import os
import pwd
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, NamedTuple

import msgspec

from doorsign.attest import defaults, holder, verifier, wire
from doorsign.attest.collateral import Collateral
from doorsign.attest.exchange import check_name
from doorsign.attest.expectations import Expectations
from doorsign.attest.reading import files_in, read, table
from doorsign.errors import DoorsignError

_SOME = msgspec.Meta(min_length=1)
_Path = Annotated[str, msgspec.Meta(pattern=r"\A[^\x00]+\Z")]


class _Secret(msgspec.Struct, forbid_unknown_fields=True):
    file: _Path
    expect: _Path
    recipients: Annotated[dict[str, str], _SOME]
    collateral: list[_Path] = []


class _File(msgspec.Struct, forbid_unknown_fields=True):
    users: Annotated[list[str | int], _SOME]
    secrets: Annotated[dict[str, _Secret], _SOME]
    socket: _Path = defaults.SOCKET
    log: _Path = "disclosures.jsonl"
    per_minute: Annotated[int, msgspec.Meta(ge=1, le=1_000_000)] = holder.PER_MINUTE
    unsafe_same_user: bool = False


class Settings(NamedTuple):
    secrets: dict[str, holder.Secret]
    uids: frozenset[int]
    socket: Path
    log: Path
    per_minute: int


def load(path: str | Path) -> Settings:
    """Paths in the file start from its folder."""
    folder = Path(path).absolute().parent
    try:
        given = msgspec.convert(table(read(_guarded(Path(path), private=True)), str(path)), _File)
    except msgspec.ValidationError as error:
        raise DoorsignError(f"{path}: {error}") from None
    uids = frozenset(map(_uid, given.users))
    if uids & {0, os.geteuid()} and not given.unsafe_same_user:
        raise DoorsignError(
            f"{path}: users lists root or the holder's own user, who can read the secrets' files:"
            " run the agent and the holder as two other users"
        )
    secrets = {check_name(name): _secret(each, folder) for name, each in given.secrets.items()}
    socket, log = folder / given.socket, folder / given.log
    _guarded(socket.parent)
    _guarded(log.parent)
    log.touch(0o600)
    return Settings(secrets, uids, socket, _guarded(log), given.per_minute)


def _secret(given: _Secret, folder: Path) -> holder.Secret:
    expect = Expectations.load(_guarded(folder / given.expect))
    if not expect.measurements:
        raise DoorsignError(f"{folder / given.expect} lists no measurements, so nothing can pass")
    verifier.reader(expect.platform)
    for name, address in given.recipients.items():
        check_name(name)
        wire.Address.parse(address)
    collateral = tuple(_guarded(folder / each) for each in given.collateral)
    for each in collateral:
        if each.stat().st_mode & 0o022:  # though the folder be sticky
            raise DoorsignError(f"others can add to {each}: keep collateral in a folder of its own")
    Collateral.load(*map(_guarded, files_in(collateral)))
    if not (content := read(_guarded(folder / given.file, private=True))):
        raise DoorsignError(f"{folder / given.file} is empty")
    return holder.Secret(content, expect, given.recipients, collateral)


def _uid(user: str | int) -> int:
    try:
        return user if isinstance(user, int) else pwd.getpwnam(user).pw_uid
    except (KeyError, ValueError):
        raise DoorsignError(f"there is no user {user!r}") from None


def _guarded(path: Path, private: bool = False) -> Path:
    """The path, if only root and we can change what it leads to, or if `private`, read it."""
    path = path.absolute()
    real = Path(os.path.realpath(path, strict=True))
    for part in dict.fromkeys((real, *_route(path))):
        status = part.lstat()
        if status.st_uid not in (0, os.geteuid()):
            raise DoorsignError(f"{part} belongs to another user (uid {status.st_uid})")
        if private and part == real and status.st_mode & 0o077:
            raise DoorsignError(f"others can read or write {part}: run chmod 600 on it")
        is_sticky = stat.S_ISDIR(status.st_mode) and status.st_mode & stat.S_ISVTX
        if status.st_mode & 0o022 and not stat.S_ISLNK(status.st_mode) and not is_sticky:
            raise DoorsignError(f"others can write to {part}: run chmod go-w on it")
    return path


def _route(path: Path) -> Iterator[Path]:
    """Every folder and link that the kernel passes through."""
    for part in path, *path.parents:
        yield part
        if part.is_symlink():
            yield from _route(part.parent / part.readlink())
