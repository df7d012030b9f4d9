"""The record that an install leaves for the recorder."""

from pathlib import Path
from typing import Literal

import msgspec

from doorsign.doors.ssh.paths import MANIFEST
from doorsign.errors import DoorsignError


class Banner(msgspec.Struct, frozen=True):
    file: str
    rule: int
    text: str
    original: str | None  # the server's own banner, which follows the text

    def content(self) -> bytes:
        try:
            original = Path(self.original).read_bytes() if self.original else b""
        except (FileNotFoundError, IsADirectoryError):  # sshd shows nothing for it either
            original = b""
        return self.text.encode() + (b"\n" + original if original else b"")


class Installation(msgspec.Struct, frozen=True):
    """Outlives releases: a later one must be able to uninstall this one."""

    v: Literal[1]
    python: str  # in which doorsign is installed
    release: str
    policy_file: str
    policy_source: str  # as it was at install, which is what the banner follows
    state_dir: str
    sshd_config: str
    pam_file: str | None
    banners: tuple[Banner, ...]
    syslog: bool = False  # records are copied there
    metrics: str | None = None  # the address at which the recorder serves them

    @property
    def start_recorder(self) -> list[str]:
        return [self.python, "-I", "-m", "doorsign", "ssh", "recorder", "--detach"]

    def encode(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self)) + b"\n"

    @classmethod
    def read(cls) -> "Installation":
        try:
            return msgspec.json.decode(MANIFEST.read_bytes(), type=cls)
        except FileNotFoundError:
            raise DoorsignError("the SSH door is not installed: run doorsign ssh install") from None
        except (msgspec.DecodeError, RecursionError) as error:
            raise DoorsignError(f"{MANIFEST} is damaged ({error}): install again") from None

    @classmethod
    def find(cls) -> "Installation | None":
        try:
            return cls.read()
        except (DoorsignError, PermissionError):
            return None
