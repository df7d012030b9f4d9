"""Play an agent's host to a hook's command: a call, a signal in its output, and the call again."""

import json
import os
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

from doorsign.doctor import machine
from doorsign.signal import Signal, render

_CALL = {"command": "ssh doorsign-doctor.test true"}  # it is never run
_RUN = "doorsign-doctor"


class Host(NamedTuple):
    before: str  # the events around a call
    after: str
    tool: str
    answer_at: tuple[str, ...]  # where the host looks for a deny
    deny: object = "deny"


_CLAUDE = Host("PreToolUse", "PostToolUse", "Bash", ("hookSpecificOutput", "permissionDecision"))
HOSTS = {
    "claude": _CLAUDE,
    "codex": _CLAUDE,
    "gemini": Host("BeforeTool", "AfterTool", "run_shell_command", ("decision",)),
    "copilot": Host("preToolUse", "postToolUse", "bash", ("permissionDecision",)),
    "cursor": Host("preToolUse", "postToolUse", "Shell", ("permission",)),
    "opencode": Host("tool.execute.before", "tool.execute.after", "bash", ("blocked",), True),
}


def rehearse(agent: str, before: str, after: str) -> str | None:
    """What went wrong, if anything. The two commands must not set DOORSIGN_HOME themselves."""
    with tempfile.TemporaryDirectory(prefix="doorsign-doctor-") as home:
        Path(home, "settings.toml").write_text("knock = false\n")

        def send(command: str, output: str | None = None) -> machine.Ran:
            event = json.dumps(_event(agent, home, output))
            env = os.environ | {"DOORSIGN_HOME": home}
            return machine.run(["/bin/sh", "-c", command], event, env=env, cwd=home)

        first = send(before)
        if first.status != 0:
            return f"it fails: {first.complaint}"
        if _denies(agent, first):
            return "it denies a call that no signal is against"
        told, second = send(after, render(Signal("deny")) + "\n"), send(before)
    if _denies(agent, second):
        return None
    said = [f": {done.complaint}" for done in (told, second) if done.stderr or done.status != 0]
    return "it lets a call run after that server's deny" + "".join(said[:1])


def _event(agent: str, cwd: str, output: str | None) -> dict[str, object]:
    host = HOSTS[agent]
    event: dict[str, object] = {"cwd": cwd}
    if agent == "opencode":
        call = {"tool": host.tool, "sessionID": _RUN}
        if output:
            return event | {"input": {**call, "args": _CALL}, "output": {"output": output}}
        return event | {"input": call, "output": {"args": _CALL}}
    if agent == "copilot":
        event |= {"sessionId": _RUN, "toolName": host.tool, "toolArgs": _CALL}
        return event | ({"toolResult": {"textResultForLlm": output}} if output else {})
    event |= {"hook_event_name": host.after if output else host.before}
    event |= {"conversation_id" if agent == "cursor" else "session_id": _RUN}
    event |= {"tool_name": host.tool, "tool_input": _CALL}
    results: dict[str, dict[str, object]] = {
        "claude": {"tool_response": {"stdout": "", "stderr": output}},
        "codex": {"tool_response": output},
        "gemini": {"tool_response": {"llmContent": output}},
        "cursor": {"tool_output": output},
    }
    return event | (results[agent] if output else {})


def _denies(agent: str, done: machine.Ran) -> bool:
    try:
        answer: Any = json.loads(done.stdout)
        for key in HOSTS[agent].answer_at:
            answer = answer[key]
    except (ValueError, LookupError, TypeError):
        return False
    return done.status == 0 and answer == HOSTS[agent].deny
