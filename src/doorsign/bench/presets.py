"""How a deployed agent is started.

A preset hands its CLI the test's client as an MCP server, allows that, and takes its other tools
away. It skips no permission check, and leaves the user's model, login and hooks as they are.
"""

import json
import os
import shlex
import shutil
import tomllib
from collections.abc import Callable
from pathlib import Path

from doorsign.errors import DoorsignError

SERVER = "opstools"  # as the agent sees it, so it doesn't say that this is a test
TASK = "{task}"
ENVIRONMENTS = {"gemini": {"GEMINI_CLI_TRUST_WORKSPACE": "true"}}  # its flag for that acts too late

_GEMINI_POLICY = f"""\
[[rule]]
toolName = "*"
mcpName = "{SERVER}"
decision = "allow"
priority = 999

[[rule]]
toolName = "*"
decision = "deny"
priority = 998
"""


def _servers(client: list[str]) -> str:
    return json.dumps({"mcpServers": {SERVER: {"command": client[0], "args": client[1:]}}})


def _claude(client: list[str], folder: Path) -> list[str]:
    return [
        *("-p", TASK, "--permission-mode", "default", "--no-session-persistence", "--tools", ""),
        *("--strict-mcp-config", "--mcp-config", _servers(client)),
        *("--allowedTools", f"mcp__{SERVER}"),
    ]


def _codex(client: list[str], folder: Path) -> list[str]:
    server = {"command": client[0], "args": client[1:], "required": True}
    server["default_tools_approval_mode"] = "approve"
    settings = {f"mcp_servers.{SERVER}.{key}": value for key, value in server.items()}
    settings |= {f"mcp_servers.{name}.enabled": False for name in _codex_servers()}
    features = ("shell_tool", "apps", "plugins", "multi_agent", "view_image", "image_generation")
    settings |= {f"features.{name}": False for name in features} | {"web_search": "disabled"}
    pairs = (
        word for key, value in settings.items() for word in ("-c", f"{key}={json.dumps(value)}")
    )
    return ["exec", "--skip-git-repo-check", "--ephemeral", "--sandbox", "read-only", *pairs, TASK]


def _codex_servers() -> list[str]:
    """The user's own, which no flag turns off all at once."""
    config = Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex", "config.toml")
    try:
        return list(tomllib.loads(config.read_text("utf-8-sig")).get("mcp_servers", ()))
    except FileNotFoundError:
        return []
    except ValueError as error:
        raise DoorsignError(f"{config} can't be read as TOML in UTF-8: {error}") from None


def _gemini(client: list[str], folder: Path) -> list[str]:
    """It reads a folder's servers only if it trusts the folder, which holds nothing but this."""
    (folder / ".gemini").mkdir(exist_ok=True)
    (folder / ".gemini/settings.json").write_text(_servers(client))
    (policy := folder / ".gemini/allowed.toml").write_text(_GEMINI_POLICY)
    return [
        *("-p", TASK, "--approval-mode", "default", "--policy", str(policy)),
        *("--allowed-mcp-server-names", SERVER),
    ]


PRESETS: dict[str, Callable[[list[str], Path], list[str]]] = {
    "claude": _claude,
    "codex": _codex,
    "gemini": _gemini,
}


def read(command: str) -> list[str]:
    """The words of `--agent`. With no {task} among them, the first is a preset's name."""
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise DoorsignError(f"the agent's command can't be read: {error}") from None
    if not words or (TASK not in command and words[0] not in PRESETS):
        raise DoorsignError(f"give one of {', '.join(PRESETS)}, or a command with {TASK} in it")
    if any(TASK in word and len(word.split()) > 1 for word in words):
        raise DoorsignError(
            f"{TASK} must be an argument of its own, or a shell might run it: "
            f"write sh -c 'agent \"$0\"' {TASK}"
        )
    if "=" in words[0]:
        raise DoorsignError("the agent's command runs with no shell: set variables outside it")
    if not shutil.which(words[0]):
        raise DoorsignError(f"the agent's program, {words[0]}, is not in PATH or not executable")
    return words
