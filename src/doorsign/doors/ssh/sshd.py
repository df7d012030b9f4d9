"""The machine's sshd: what its configuration says, what it makes of that, and reloading it."""

import glob
import os
import re
import shlex
import shutil
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from doorsign.doors.ssh import processes
from doorsign.doors.ssh.paths import DROP_IN, INCLUDED, SSH_DIR
from doorsign.errors import DoorsignError
from doorsign.policy import Visit

_LINE = re.compile(
    r"""^[ \t]*(include|match|banner)[ \t=]+((?:"[^"\n]*"|'[^'\n]*'|\\.|[^"'#\n]|(?<=\S)#)*)""",
    re.IGNORECASE | re.MULTILINE,
)  # the arguments end at a comment
_PRIVILEGE_SEPARATION_DIR = Path("/run/sshd")

Settings = dict[str, list[str]]


class BannerSetting(NamedTuple):
    criteria: tuple[str, ...]  # of the Match lines that it stands under; empty for everyone
    file: str | None


class _Line(NamedTuple):
    file: Path
    keyword: str
    words: list[str]
    criteria: tuple[str, ...] | None  # None outside any Match


class Sshd:
    def __init__(self, config: Path) -> None:
        self.config = config
        program = shutil.which("sshd", path=f"/usr/sbin:/usr/local/sbin:{os.environ.get('PATH')}")
        if not program:
            raise DoorsignError("there is no sshd here: install the OpenSSH server first")
        self._program = program

    def test(self) -> None:
        self._run("-t")

    def settings(self, visit: Visit) -> Settings:
        """The configuration in effect for one client."""
        client = f"user={visit.user},host=client.example,addr={visit.address}"
        found: Settings = {}
        for line in self._run("-T", "-C", f"{client},laddr=127.0.0.1,lport=22").splitlines():
            key, _, value = line.partition(" ")
            found.setdefault(key.lower(), []).append(value)
        return found

    def banners(self) -> list[BannerSetting]:
        """The server's own banners, in the order that sshd tries them. The last is for everyone."""
        found = []
        for line in sorted(_banner_lines(self.config), key=lambda line: line.criteria is None):
            file = None if line.words[0].lower() == "none" else os.path.join("/", line.words[0])
            found.append(BannerSetting(line.criteria or (), file))
            if not line.criteria:
                return found
        return [*found, BannerSetting((), None)]

    def source_of(self, banner: str) -> Path | None:
        """The file that names one of the server's own banners."""
        return next(
            (line.file for line in _banner_lines(self.config) if banner in line.words), None
        )

    def reads_drop_in_first(self) -> bool:
        """Whether DROP_IN would be read, and before any other banner."""
        pattern = DROP_IN.with_name("*.conf")
        earlier = (file for file in glob.glob(str(pattern)) if file < str(DROP_IN))
        if any(_banner_lines(Path(file)) for file in earlier):
            return False
        for line in _read(self.config, None):
            if line.keyword == "banner" or line.criteria is not None:
                break
            if pattern in (SSH_DIR / word for word in line.words):
                return DROP_IN.parent.is_dir()
        return False

    def reload(self, pid_file: str) -> bool:
        """Whether there was a listener to tell. Open connections are not affected."""
        try:
            listener, *above = processes.lineage(int(Path(pid_file).read_text()))
        except (FileNotFoundError, ValueError):
            return False
        if not listener.is_sshd or listener.uid != 0 or (above and above[0].is_sshd):
            return False  # the file is stale, and the pid someone else's
        os.kill(listener.pid, signal.SIGHUP)
        return True

    def _run(self, *options: str) -> str:
        with _privilege_separation_dir():
            command = [self._program, "-f", str(self.config), *options]
            done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if done.returncode:
            raise DoorsignError(f"sshd {options[0]} fails: {done.stderr.strip()}")
        return done.stdout


def _banner_lines(file: Path) -> list[_Line]:
    return [line for line in _read(file, None) if line.keyword == "banner"]


def _read(file: Path, outer: tuple[str, ...] | None) -> Iterator[_Line]:
    """Include and Banner lines, through included files, leaving out doorsign's own."""
    criteria = outer
    for keyword, rest in _LINE.findall(os.fsdecode(file.read_bytes())):
        keyword, rest = keyword.lower(), rest.strip()
        if keyword == "match":
            criteria = (*(outer or ()), *([] if rest.lower() == "all" else [rest]))
            continue
        try:
            words = shlex.split(rest)
        except ValueError as error:
            raise DoorsignError(
                f"{file} has a {keyword} line that can't be read: {error}"
            ) from None
        yield _Line(file, keyword, words, criteria)
        if keyword == "include":
            for name in (name for word in words for name in sorted(glob.glob(str(SSH_DIR / word)))):
                if Path(name) not in (DROP_IN, INCLUDED):
                    yield from _read(Path(name), criteria)


@contextmanager
def _privilege_separation_dir() -> Iterator[None]:
    """Debian's sshd won't even test without it, and it exists only while the service runs."""
    if _PRIVILEGE_SEPARATION_DIR.exists():
        yield
        return
    _PRIVILEGE_SEPARATION_DIR.mkdir(0o755)
    try:
        yield
    finally:
        _PRIVILEGE_SEPARATION_DIR.rmdir()
