"""Prove with real clients that the installed doors and hooks work, and name what weakens them.

Invariants:
- Nothing is changed, and nothing prompts. A login leaves the records that any login does.
- Only this machine's own doors, and the URLs that were given, are contacted.
- What couldn't be tried is "not checked", and never "ok".
"""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from doorsign.audit import default_state_dir
from doorsign.doctor import hooks, postgres, ssh, ssh_setup, state
from doorsign.doctor.finding import Check, Finding
from doorsign.doors.console import Console
from doorsign.doors.roster import Presence
from doorsign.doors.ssh.installation import Installation
from doorsign.errors import DoorsignError
from doorsign.target import Target

__all__ = ["Finding", "examine"]

_ROOTS_FOLDER = Path("/var/lib/doorsign")


def examine(state_dirs: Sequence[Path], urls: Sequence[str]) -> Iterator[Finding]:
    """Bad arguments raise DoorsignError, before anything is tried."""
    by_scheme: dict[str, list[str]] = {"ssh": [], "postgres": []}
    for url in map(str.strip, urls):
        if (scheme := Target.parse(url).scheme) not in by_scheme:
            raise DoorsignError("doctor takes ssh:// and postgres:// URLs")
        if url.count("@") > urlsplit(url).netloc.count("@"):  # part of a password would be shown
            raise DoorsignError("percent-encode the / ? # and @ in a URL's user and password")
        by_scheme[scheme].append(url)
    for folder in state_dirs:
        with suppress(PermissionError):  # which is a finding
            Console(folder)

    yield from Check(ssh_setup.SUBJECT, "set-up").attempt(ssh.examine(by_scheme["ssh"]))
    recorders = [Path(door.state_dir).resolve()] if (door := Installation.find()) else []
    usual = filter(os.path.exists, (default_state_dir(), _ROOTS_FOLDER))
    proxies: list[tuple[Path, Presence]] = []
    for folder in dict.fromkeys(f.resolve() for f in (*recorders, *(state_dirs or usual))):
        check = Check(f"state folder {folder}", "doors")
        no_door = None if folder in recorders else check.failed if state_dirs else check.warning
        yield from check.attempt(_folder(folder, proxies, no_door))
    check = Check("PostgreSQL proxy", "probe")
    yield from check.attempt(postgres.examine(proxies, by_scheme["postgres"]))
    yield from hooks.examine()


def _folder(
    folder: Path,
    proxies: list[tuple[Path, Presence]],
    no_door: Callable[[str, str], Finding] | None,
) -> Iterator[Finding]:
    """Adds its running proxies to `proxies`. `no_door` says how bad it is to find none running."""
    console = Console(folder)
    running = {presence.door: presence for presence in console.presences()}.values()
    proxies += [(folder, presence) for presence in running if presence.listens]
    if no_door and not running:
        yield no_door("no door is running on it", "start the door that keeps its state there")
    yield from state.examine(console)
