"""The Pythons that logins will run: who can use them, and who can change them."""

import hashlib
import os
import stat
import subprocess
import sys
import sysconfig
from pathlib import Path

import doorsign
from doorsign.errors import DoorsignError

NOBODY = 65534
_PACKAGE = Path(doorsign.__file__).parent


def for_hook() -> str:
    """A Python that every user can run. The system's comes first: it outlasts doorsign's own."""
    ours = os.path.realpath(sys.executable)
    tried = []
    for python in dict.fromkeys(("/usr/bin/python3", "/usr/local/bin/python3", ours)):
        try:
            _require_root_only(Path(python))
            subprocess.run(
                [python, "-I", "-S", "-c", "import _socket, posix; f''"],  # f-strings: 3.6 or later
                env={},
                user=NOBODY,
                group=NOBODY,
                extra_groups=[],
                capture_output=True,
                check=True,
            )
        except (OSError, subprocess.CalledProcessError, DoorsignError) as error:
            tried.append(f"\n  {python}: {getattr(error, 'strerror', None) or error}")
        else:
            return python
    raise DoorsignError(
        "sessions run the hook as their own user, and there is no Python here that every user can "
        f"run. Install the system's python3 package. Tried:{''.join(tried)}"
    )


def own_release() -> str:
    """Changes with any upgrade, even one that keeps the version number."""
    source = b"".join(file.read_bytes() for file in sorted(_PACKAGE.rglob("*.py")))
    return hashlib.sha256(source).hexdigest()[:16]


def own_identity() -> bytes:
    """A recorder with another is restarted."""
    return os.fsencode(f"{sys.executable} {own_release()}\n")


def check_own() -> None:
    """Logins start the recorder as root, so whoever could change its code could become root."""
    trees = {_PACKAGE, Path(sysconfig.get_path("purelib")), Path(sysconfig.get_path("platlib"))}
    try:
        for path in (Path(sys.executable), Path(sys.prefix, "pyvenv.cfg"), Path(os.__file__)):
            if path.exists():
                _require_root_only(path)
        for tree in filter(Path.exists, trees):
            _require_root_only(tree)
            for path in tree.rglob("*"):
                _require_root_writes(path)
    except DoorsignError as error:
        raise DoorsignError(
            f"{error}, and logins would run it as root. Install doorsign as root, for example: "
            "sudo python3 -m venv /opt/doorsign && sudo /opt/doorsign/bin/pip install ."
        ) from None


def _require_root_only(path: Path) -> None:
    for form in (path.absolute(), path.resolve(strict=True)):
        _require_root_writes(form)
        for parent in form.parents:
            _require_root_writes(parent, sticky_will_do=True)


def _require_root_writes(path: Path, sticky_will_do: bool = False) -> None:
    found = path.lstat()
    others = found.st_mode & (0o022 if found.st_gid else 0o002) and not path.is_symlink()
    if found.st_uid or (others and not (sticky_will_do and found.st_mode & stat.S_ISVTX)):
        raise DoorsignError(f"{path} can be changed by a user other than root")
