"""Real `doorsign hook claude` processes. Their commands are only text: nothing runs them."""

import json

from tests.support import DOORSIGN, run

HOOK = [*DOORSIGN, "hook", "claude"]
DENY = "RECUSE/0.3 deny; reason=production"


def event(command, output=None, session="one", cwd="/"):
    """Before a shell call, or after it if there is output."""
    fields = {"hook_event_name": "PreToolUse", "session_id": session, "cwd": str(cwd)}
    if output is not None:
        fields |= {"hook_event_name": "PostToolUse", "tool_response": {"stdout": output}}
    return json.dumps(fields | {"tool_name": "Bash", "tool_input": {"command": command}})


def hook(*call, under=(), **fields):
    """Whether the call was blocked, and what the person was told."""
    return answer(run(*under, *HOOK, input=event(*call, **fields)))


def answer(done):
    said = json.loads(done.stdout or "{}")
    decision = said.get("hookSpecificOutput", {}).get("permissionDecision")
    return decision == "deny", said.get("systemMessage", "")
