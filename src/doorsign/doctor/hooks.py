"""The guard's hooks in this user's agent hosts. The guard's own folder is only ever read."""

import json
import os
import re
import shlex
import shutil
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from doorsign.agents import setups
from doorsign.agents.dialects import DIALECTS
from doorsign.agents.documents import Document
from doorsign.doctor.finding import Check, Finding, listed
from doorsign.doctor.rehearsal import HOSTS, rehearse
from doorsign.errors import DoorsignError
from doorsign.guard import settings, wording
from doorsign.guard.memory import Memory, default_home

_PIN = re.compile(r"""\s*DOORSIGN_HOME=((?:'[^']*'|"(?:\\.|[^"\\])*"|\\.|[^\s'"\\])*)\s+""")
_PLUGIN_SETTINGS = re.compile(r"^const \{ command, variables \} = (\{.*\})$", re.M)
_CLAUDE_ALSO_READS = (
    *(".claude/settings.json", ".claude/settings.local.json"),
    "/etc/claude-code/managed-settings.json",
    "/Library/Application Support/ClaudeCode/managed-settings.json",
)


def examine() -> Iterator[Finding]:
    homes: set[str] = set()
    for agent in DIALECTS:
        check = Check(f"{agent} hooks", "settings")
        yield from check.attempt(_host(check, agent, homes))
    for home in sorted(homes):
        yield from _folder(home)
    if os.geteuid() == 0 and (user := os.environ.get("SUDO_USER", "root")) != "root":
        cause = f"under sudo, {user}'s own hooks are left alone"
        yield Check("guard", "hooks").skipped(cause, "run doctor without sudo as well")


def _host(check: Check, agent: str, homes: set[str]) -> Iterator[Finding]:
    """Adds the folder that its hooks use to `homes`."""
    path, again = Path(DIALECTS[agent].hooks_path()), f"doorsign guard install {agent}"
    if not setups.is_installed(agent):
        text = path.read_bytes() if os.access(path, os.R_OK) and path.is_file() else b""
        receipt = os.path.exists(os.path.join(default_home(), f"installed-{agent}.json"))
        if receipt or re.search(rb"doorsign'? hook %b" % agent.encode(), text):
            cause = f"{path} can't be parsed, or no longer has the hooks as they were installed"
            yield check.failed(cause, f"mend it, and: {again}")
        return
    if path.stat().st_uid not in (0, os.geteuid()):
        yield check.skipped(f"{path} is another user's", "run doctor as that user")
        return

    host, commands = HOSTS[agent], _commands(agent, path)
    events = (host.before, host.after, *setups.SETUPS[agent].events)
    if missing := [event for event in events if event not in commands]:
        yield check.failed(f"{path} has no hook on every {listed(missing)}", again)
    elif disabling := list(_disabling(agent, path)):
        yield check.failed(f"disableAllHooks is set in {listed(disabling)}", "take it out")
    else:
        yield check.ok(f"{path} has a hook for each event")
    if host.before in missing or host.after in missing:
        return

    (home, before), (after_home, after) = (_unpinned(commands[event]) for event in events[:2])
    homes.add(home)
    check = Check(check.subject, "deny")
    programs = [_expanded(_unpinned(command)[1]) for command in commands.values()]
    if gone := [program for program in programs if not shutil.which(program)]:
        yield check.failed(f"{gone[0]} no longer exists or can't be run: calls go unchecked", again)
    elif home != after_home:
        yield check.failed(f"one hook remembers in {after_home}, and another in {home}", again)
    elif "DOORSIGN_HOME=" in before + after:
        yield check.skipped("its command can't be kept from the guard's real memory", again)
    elif fault := rehearse(agent, before, after):
        yield check.failed(fault, again)
    else:
        yield check.ok("its command let a call run, and denied it after a signal")
    yield _fired(Check(check.subject, "fired"), agent, home)


def _commands(agent: str, path: Path) -> dict[str, str]:
    """Our command for each event at which it runs whatever the tool."""
    if agent == "opencode":
        found = _PLUGIN_SETTINGS.search(path.read_text())
        command = found and json.loads(found[1]).get("command")
        return dict.fromkeys((HOSTS[agent].before, HOSTS[agent].after), command) if command else {}
    return {
        event: handler[setups.SETUPS[agent].command_key]
        for event, entries in Document(path).data["hooks"].items()
        if isinstance(entries, list)
        for entry in entries
        if isinstance(entry, dict) and entry.get("matcher") in (None, "", "*", ".*")
        for handler in (entry["hooks"] if isinstance(entry.get("hooks"), list) else [entry])
        if setups.is_ours(handler, agent)
    }


def _disabling(agent: str, path: Path) -> Iterator[Path]:
    others = _CLAUDE_ALSO_READS if agent == "claude" else ()
    for file in (path, *map(Path, others)) if agent != "opencode" else ():
        with suppress(DoorsignError, OSError):
            if file.is_file() and Document(file).data.get("disableAllHooks"):
                yield file.absolute()


def _unpinned(command: str) -> tuple[str, str]:
    """The guard's folder for a command, and the command without the words that choose it."""
    if pin := _PIN.match(command):
        return _expanded(pin[1] or "''") or default_home({}), command[pin.end() :]
    return default_home(), command


def _expanded(words: str) -> str:
    """The first of them, as a shell would read it."""
    word = shlex.split(words)[0]
    return word if words.startswith("'") else os.path.expanduser(os.path.expandvars(word))


def _fired(check: Check, agent: str, home: str) -> Finding:
    times = setups.last_fired(agent, home)
    if never := [phase for phase, time in times.items() if not time]:
        fix = "restart the agent" + ", trust the hooks with /hooks" * (agent == "codex")
        cause = f"since the install, the host has never run it {' or '.join(never)} a call"
        return check.warning(cause, f"{fix}, and have it run a command")
    last = datetime.fromtimestamp(times["before"] or 0, UTC)
    return check.ok(f"the host last ran it at {last:%Y-%m-%d %H:%M %Z}")


def _folder(home: str) -> Iterator[Finding]:
    check, memory = Check(f"guard folder {home}", "memory"), Memory(home)
    memory.read()
    if memory.damaged:
        yield check.failed(wording.damage(memory), "see what is left with `doorsign guard status`")
    elif os.path.exists(home) and not (os.path.isdir(home) and os.access(home, os.W_OK | os.X_OK)):
        yield check.failed("it can't be written, so no stop is kept", "make it your own folder")
    else:
        yield check.ok("it is whole")
    check = Check(check.subject, "settings")
    try:
        settings.load(home)
    except DoorsignError as error:
        yield check.failed(str(error), "mend the file: until then the guard doesn't knock")
    else:
        yield check.ok("they have no fault")
