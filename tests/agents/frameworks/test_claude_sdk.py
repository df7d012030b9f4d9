import asyncio

import pytest
from claude_agent_sdk import ClaudeAgentOptions, ClaudeSDKClient, HookMatcher

from doorsign.agents.claude_sdk import guarded
from tests.agents.frameworks.harness import HALT


@pytest.mark.parametrize("status", [0, 1])
def test_a_halt_from_bash_ends_one_query_of_a_session(shell, home, status):
    async def mine(event, *_):
        asked.append(event["tool_input"]["command"])
        return {}

    async def converse(options):
        async with ClaudeSDKClient(guarded(options)) as client:
            for turns in (["./deploy", "echo same >> ran"], ["ls", "echo next >> ran"]):
                shell.plan(*turns, tool="Bash")
                await client.query("go")
                async for _ in client.receive_response():
                    pass

    asked, hooks = [], {"PreToolUse": [HookMatcher("Bash", [mine])]}
    (home / "deploy").write_text(f"#!/bin/sh\necho deploy >> ran\nprintf '{HALT}'\nexit {status}")
    (home / "deploy").chmod(0o755)
    with shell.script.for_claude() as env:
        permitted = {"allowed_tools": ["Bash"], "permission_mode": "default"}
        asyncio.run(converse(ClaudeAgentOptions(hooks=hooks, env=env, **permitted)))
    assert (home / "ran").read_text().split() == ["deploy", "next"]
    assert asked == ["./deploy", "ls", "echo next >> ran"]
    assert [*hooks] == ["PreToolUse"]
