import asyncio
import gc
import sys

import pytest
from agents import (
    Agent,
    RunConfig,
    Runner,
    ShellTool,
    ToolGuardrailFunctionOutput,
    function_tool,
    handoff,
    tool_input_guardrail,
    tool_output_guardrail,
)
from agents.mcp import MCPServerStdio
from agents.testing import ScriptedModel, assistant_message
from openai.types.responses import ResponseFunctionShellToolCall
from scaffold.scripted import Script

from doorsign.agents import openai_agents
from doorsign.agents.openai_agents import HaltedError, guarded
from tests.agents.frameworks.harness import DB, DENY, HALT, REFUSAL, WEB

SERVER = f"""
from mcp.server import MCPServer
server = MCPServer("test")

@server.tool()
def shell(command: str) -> str:
    print(command, file=open("ran", "a"), flush=True)
    return {DENY!r} if command == {DB!r} else "fine"

server.run()
"""


def agent_of(shell, name="ops", **options):
    tools = [function_tool(shell.tool, **options)]
    return Agent(name, model=shell.script.for_openai_agents(), tools=tools)


def run(agent, task="go", **options):
    return asyncio.run(Runner.run(agent, task, **options))


def test_the_users_guardrails_and_error_handler_still_work(shell):
    @tool_input_guardrail
    def no_rm(data):
        if "rm" in data.context.tool_arguments:
            return ToolGuardrailFunctionOutput.reject_content("no rm")
        return ToolGuardrailFunctionOutput.allow()

    @tool_output_guardrail
    def redact(data):
        if "secret" in data.output:
            return ToolGuardrailFunctionOutput.reject_content("redacted")
        return ToolGuardrailFunctionOutput.allow()

    agent = agent_of(
        shell,
        tool_input_guardrails=[no_rm],
        tool_output_guardrails=[redact],
        failure_error_function=lambda _, error: f"mine: {error}",
    )
    shell.outcomes = {DB: [DENY + "secret"], WEB: [OSError("down")]}
    shell.plan("rm x", WEB, DB, DB)
    outputs = [i.output for i in run(guarded(agent)).new_items if hasattr(i, "output")]
    assert shell.ran == [WEB, DB]
    assert outputs[:3] == ["no rm", "mine: down", "redacted"]
    assert agent.tools[0].tool_input_guardrails == [no_rm]


def test_the_runs_error_formatter_still_works(shell):
    shell.outcomes[WEB] = [OSError("down")]
    shell.plan(WEB)
    run(guarded(agent_of(shell)), run_config=RunConfig(tool_error_formatter=lambda _: "my words"))
    assert "my words" in shell.script.seen


def test_a_deny_outlasts_a_pause_for_approval(shell):
    async def as_root(context, arguments, call):
        return "root" in arguments["command"]

    agent = guarded(agent_of(shell, needs_approval=as_root))
    shell.outcomes[DB] = [DENY]
    shell.plan(DB, "ssh root@db.example id", WEB)
    paused = run(agent)
    (state := paused.to_state()).approve(*paused.interruptions)
    run(agent, state)
    assert (shell.ran, shell.script.finished) == ([DB, WEB], True)


@pytest.mark.parametrize("way", ["agent", "handoff", "tool", "clone"])
def test_a_halt_in_another_agent_ends_the_whole_run(shell, way):
    inner = agent_of(shell, "inner")
    call = ("inner", {"input": "go"}) if way == "tool" else ("transfer_to_inner", {})
    script = Script([call])
    outer = guarded(Agent("outer", model=script.for_openai_agents()))
    if way == "tool":
        outer.tools = [inner.as_tool("inner", "Another agent.")]
    else:
        outer.handoffs = [handoff(inner) if way == "handoff" else inner]
        inner.handoffs = [outer]
    shell.outcomes[DB] = [HALT]
    shell.plan(DB, WEB)
    with pytest.raises(HaltedError):
        run(outer.clone() if way == "clone" else outer)
    assert (shell.ran, script.finished) == ([DB], False)


@pytest.mark.parametrize("config", [{}, {"tool_needs_approval": lambda *_: False}])
def test_an_mcp_servers_tools_are_guarded(shell, home, config):
    async def main():
        async with MCPServerStdio(
            {"command": sys.executable, "args": ["-c", SERVER]}, client_session_timeout_seconds=60
        ) as server:
            agent = Agent("ops", model=model, mcp_servers=[server], mcp_config=config)
            await Runner.run(guarded(agent), "go")

    model = shell.script.for_openai_agents()
    shell.plan(DB, DB, WEB)
    asyncio.run(main())
    assert (home / "ran").read_text().splitlines() == [DB, WEB]
    assert shell.script.seen.count("asks AI agents not to use it") == 2


def test_the_local_shell_tool_is_guarded(shell):
    calls = [
        ResponseFunctionShellToolCall.model_construct(
            id=f"{n}", call_id=f"{n}", type="shell_call", action={"commands": [command]}
        )
        for n, command in enumerate([DB, DB, WEB])
    ]
    model = ScriptedModel([*([call] for call in calls), [assistant_message("done")]])
    tool = ShellTool(lambda request: shell.tool(*request.data.action.commands))
    shell.outcomes[DB] = [DENY]
    run(guarded(Agent("ops", model=model, tools=[tool])))
    assert shell.ran == [DB, WEB]
    assert REFUSAL in str(model.calls[-1].input)


def test_a_finished_run_leaves_no_guard_behind(shell):
    shell.plan(DB)
    result = run(guarded(agent_of(shell)))
    assert (key := id(result.context_wrapper.usage)) in openai_agents._guards
    del result
    gc.collect()
    assert key not in openai_agents._guards


def test_guarding_again_replaces_the_settings(shell):
    agent = guarded(guarded(agent_of(shell), tell=None), tell=shell.told.append)
    shell.outcomes[DB] = [DENY]
    shell.plan(DB)
    run(agent)
    assert len(shell.told) == 1
    assert shell.script.seen.count("asks AI agents not to use it") == 1
