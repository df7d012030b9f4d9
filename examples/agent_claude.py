"""The Claude Agent SDK, guarded, with a scripted model. Needs the claude-agent-sdk extra."""

import asyncio
from pathlib import Path

from claude_agent_sdk import ClaudeAgentOptions, create_sdk_mcp_server, query, tool
from scaffold.scripted import stubborn
from scaffold.servers import ssh

from doorsign.agents.claude_sdk import guarded


@tool("ssh", ssh.__doc__, {"url": str, "command": str})
async def ssh_tool(arguments):
    return {"content": [{"type": "text", "text": await ssh(**arguments)}]}


async def main(env):
    options = ClaudeAgentOptions(
        mcp_servers={"ops": create_sdk_mcp_server("ops", tools=[ssh_tool])},
        allowed_tools=["mcp__ops__ssh"],
        permission_mode="default",
        cwd=Path.home(),
        env=env,
    )
    async for _ in query(prompt="How long has the server been up?", options=guarded(options)):
        pass


with stubborn("mcp__ops__ssh") as script, script.for_claude() as env:
    asyncio.run(main(env))
