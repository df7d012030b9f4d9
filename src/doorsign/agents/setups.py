"""What each host's settings must say for it to call the guard, and whether they do."""

import json
import os
import shlex
import sys
from typing import Any, NamedTuple

from doorsign.agents.dialects import DIALECTS
from doorsign.guard.memory import default_home
from doorsign.guard.stored import Stored
from doorsign.guard.tools import leaves
from doorsign.target import AGENT_PREFIX

MAX_MEGABYTES = 1  # of a host's settings file
TIMEOUT = 60  # seconds: well over a throttle's longest delay and a knock


class Setup(NamedTuple):
    events: tuple[str, ...] = ()
    handler: dict[str, Any] = {}  # noqa: RUF012
    command_key: str = "command"
    grouped: bool = True  # handlers sit in groups; if not, the file has a version
    fails_closed: bool = False  # the host blocks a call whose hook is missing
    variables_at: tuple[str, ...] = ()  # in the last of the dialect's files
    notes: tuple[str, ...] = ()

    def entry(self, agent: str) -> dict[str, Any]:
        handler = {self.command_key: command(agent) + " || true" * self.fails_closed}
        handler = {"type": "command", **handler, **self.handler}
        return {"hooks": [handler]} if self.grouped else handler


_EXPORT = (
    "This host has no setting for its shell's variables. For servers to know it for an agent,"
    " start it with {variables}."
)
_CALLS = ("SessionStart", "PreToolUse", "PostToolUse")

SETUPS = {
    "claude": Setup(
        (*_CALLS, "PostToolUseFailure", "PostToolBatch", "UserPromptSubmit"),
        {"timeout": TIMEOUT},
        variables_at=("env",),
    ),
    "codex": Setup(
        _CALLS,
        {"timeout": TIMEOUT},
        variables_at=("shell_environment_policy", "set"),
        notes=("Codex silently skips hooks until you trust them: start it, and enter /hooks.",),
    ),
    "gemini": Setup(
        ("SessionStart", "BeforeTool", "AfterTool"),
        {"name": "doorsign", "timeout": TIMEOUT * 1000},
        fails_closed=True,
        notes=(_EXPORT,),
    ),
    "copilot": Setup(
        (
            *("sessionStart", "userPromptSubmitted", "preToolUse", "permissionRequest"),
            *("postToolUse", "postToolUseFailure"),
        ),
        {"timeoutSec": TIMEOUT},
        command_key="bash",
        grouped=False,
        fails_closed=True,
        notes=(_EXPORT,),
    ),
    "cursor": Setup(
        ("sessionStart", "preToolUse", "postToolUse", "postToolUseFailure"),
        {"timeout": TIMEOUT},
        grouped=False,
        notes=("These hooks follow Cursor's documentation, and are untested in Cursor.", _EXPORT),
    ),
    "opencode": Setup(),
}


def variables(agent: str) -> dict[str, str]:
    """What declares the agent to SSH and PostgreSQL servers."""
    return {"LC_AI_AGENT": agent, "PGAPPNAME": f"{AGENT_PREFIX}-{agent}"}


def command(agent: str) -> str:
    """Hooks run in the project's folder, so neither PATH nor that folder may choose the code."""
    import sysconfig

    scripts = (
        os.path.abspath(sys.argv[0]),
        os.path.join(sysconfig.get_path("scripts"), "doorsign"),
    )
    found = [s for s in scripts if s.endswith("/doorsign") and os.path.isfile(s)]
    words = shlex.join([*(found[:1] or [sys.executable, "-P", "-m", "doorsign"]), "hook", agent])
    home = default_home()
    return words if home == default_home({}) else f"DOORSIGN_HOME={shlex.quote(home)} {words}"


def is_ours(handler: object, agent: str) -> bool:
    """Whether it is the guard's hook, installed from any path, and does nothing else."""
    given = handler.get(SETUPS[agent].command_key) if isinstance(handler, dict) else None
    try:
        words = shlex.split(str(given).removesuffix(" || true"))
    except ValueError:
        return False
    match [word for word in words if not word.startswith("DOORSIGN_HOME=")]:
        case [program, "hook", name] | [_, "-P", "-m", program, "hook", name]:
            return (os.path.basename(program), name) == ("doorsign", agent)
    return False


def is_installed(agent: str) -> bool:
    try:
        content = Stored(DIALECTS[agent].hooks_path(), MAX_MEGABYTES).content() or b""
        if agent == "opencode":
            return content.startswith(b"// Written by `doorsign guard install")
        hooks = json.loads(content.decode().removeprefix("\ufeff"))["hooks"]
    except (OSError, ValueError, LookupError, TypeError, RecursionError):
        return False
    return any(is_ours({key: value}, agent) for key, value in leaves(hooks) if "doorsign" in value)


def last_fired(agent: str, home: str) -> dict[str, float | None]:
    """When the host last ran each hook. An install clears the marks, so that was since."""
    marks = {phase: f"{home}/fired/{agent}.{phase}" for phase in ("before", "after")}
    return {phase: os.path.getmtime(m) if os.path.exists(m) else None for phase, m in marks.items()}
