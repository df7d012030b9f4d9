"""The files that make up the SSH door, and the same server without them."""

import os
import shlex
from pathlib import Path

from doorsign.doors.ssh import block, hook
from doorsign.doors.ssh.installation import Installation
from doorsign.doors.ssh.paths import (
    DROP_IN,
    HOME,
    HOOK,
    INCLUDED,
    MANIFEST,
    PAM_DIR,
    PAM_HOOK,
    SOCKET,
    SSHRC,
)
from doorsign.files import File, Plan

_GENERATED = "# Written by `doorsign ssh install`, which overwrites any edit.\n"

_PAM = f"session optional pam_exec.so quiet type=open_session /bin/sh {PAM_HOOK}\n"

_NO_SSHRC_BEFORE = "# There was no sshrc before."
_XAUTH = (
    _NO_SSHRC_BEFORE
    + """ With one, sshd leaves X11's cookie to it.
if read -r proto cookie && [ -n "$DISPLAY" ]; then
    case $DISPLAY in
        localhost:*) display=unix:${DISPLAY#localhost:} ;;
        *) display=$DISPLAY ;;
    esac
    printf 'remove %s\\nadd %s %s %s\\n' "$display" "$display" "$proto" "$cookie" | XAUTH -q -
fi
"""
)


def with_door(
    installation: Installation, blocks: str, *, drop_in: bool, python: str, xauth: str
) -> Plan:
    """Each file comes before those that name it, so logins work wherever an install stops."""
    run_hook = [python, "-I", "-S", str(HOOK), str(SOCKET)]
    login = shlex.join([*run_hook, "login", *installation.start_recorder])
    # Anything on stdout would end up in the session's data, and stdin holds X11's cookie.
    sshrc = f"{shlex.join([*run_hook, 'session'])} >&2 2>/dev/null </dev/null || :\n"
    if not SSHRC.exists() or _sshrc_is_ours():
        sshrc += _XAUTH.replace("XAUTH", shlex.quote(xauth))

    plan: dict[Path, File | None] = {
        MANIFEST: File(installation.encode(), 0o600),
        HOOK: File(Path(hook.__file__).read_bytes()),
        PAM_HOOK: File(os.fsencode(f"{_GENERATED}{login} >/dev/null 2>&1\nexit 0\n")),
        **{Path(banner.file): File(banner.content(), 0o600) for banner in installation.banners},
        DROP_IN if drop_in else INCLUDED: File(os.fsencode(_GENERATED + blocks)),
        SSHRC: block.with_block(SSHRC, sshrc),
    }
    if not drop_in:
        config = Path(installation.sshd_config)
        plan[config] = block.with_block(config, f"Include {INCLUDED}\n")
    if installation.pam_file:
        # First in the stack, the recorder inherits none of the user's limits, cgroup or variables.
        pam_file = Path(installation.pam_file)
        plan[pam_file] = block.with_block(pam_file, _PAM)
    leftovers = without_door(Path(installation.sshd_config))
    return plan | {path: file for path, file in leftovers.items() if path not in plan}


def without_door(sshd_config: Path) -> Plan:
    """Needs no manifest, so it also clears up after an install that was cut short."""
    edited = [sshd_config, SSHRC, PAM_DIR / "sshd"]
    if before := Installation.find():
        edited += map(Path, filter(None, (before.sshd_config, before.pam_file)))
    plan = {path: block.without_block(path) for path in edited if path.exists()}
    if _sshrc_is_ours() and (rest := plan[SSHRC]) and not rest.content:
        plan[SSHRC] = None
    folders = {path.resolve().parent for path in (*edited, DROP_IN)}
    drafts = sorted(draft for folder in folders for draft in folder.glob(".*.doorsign"))
    ours = sorted(HOME.glob("*"), key=lambda path: (path == MANIFEST, path))
    return plan | dict.fromkeys([DROP_IN, *drafts, *ours])


def _sshrc_is_ours() -> bool:
    return SSHRC.exists() and _NO_SSHRC_BEFORE.encode() in SSHRC.read_bytes()
