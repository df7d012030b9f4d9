import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain.tools import ToolRuntime
from langchain_core.messages import ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from doorsign.agents.langchain import Guarded
from tests.agents.frameworks.harness import DB, DENY, HALT, WEB

TASK, THREAD = {"messages": ["go"]}, {"configurable": {"thread_id": "1"}}


def agent_of(shell, *middleware, tool=None):
    return create_agent(
        shell.script.for_langchain(),
        [tool or shell.tool],
        middleware=[*middleware, Guarded()],
        checkpointer=InMemorySaver(),
    )


def test_a_halted_thread_can_be_given_another_task(shell):
    agent = agent_of(shell)
    shell.outcomes[DB] = [HALT]
    shell.plan(DB, WEB)
    state = agent.invoke(TASK, THREAD)
    assert [*state] == ["messages"]
    assert "stop now" in state["messages"][-1].content
    agent.invoke(TASK, THREAD)
    assert (shell.ran, shell.script.finished) == ([DB, WEB], True)


def test_calls_queued_behind_a_halt_do_not_run(shell):
    shell.outcomes = {DB: [HALT], WEB: [HALT]}
    shell.plan([DB, WEB])
    list(agent_of(shell).stream(TASK, THREAD | {"max_concurrency": 1}, durability="exit"))
    assert len(shell.ran) == 1


def test_a_stop_for_this_run_only_outlasts_an_interrupt(shell):
    agent = agent_of(shell, HumanInTheLoopMiddleware({"shell": True}))
    shell.outcomes["./deploy"] = [DENY]
    shell.plan("./deploy", "./deploy")
    agent.invoke(TASK, THREAD)
    for _ in range(2):
        agent.invoke(Command(resume={"decisions": [{"type": "approve"}]}), THREAD)
    assert (shell.ran, shell.script.finished) == (["./deploy"], True)


def test_of_a_command_only_this_calls_message_counts(shell):
    def tool(command: str, runtime: ToolRuntime) -> Command:
        """Run a command, and give the whole history."""
        blocks = [{"type": "text", "text": shell.tool(command)}]
        answer = ToolMessage(blocks, tool_call_id=runtime.tool_call_id)
        return Command(update={"messages": [*runtime.state["messages"], answer]})

    shell.outcomes[DB] = [DENY]
    tool.__name__ = "shell"
    shell.plan(DB, WEB, WEB, DB)
    agent_of(shell, tool=tool).invoke(TASK, THREAD)
    assert shell.ran == [DB, WEB, WEB]


def test_an_exception_without_a_stop_is_left_alone(shell):
    shell.outcomes[DB] = [OSError("down")]
    shell.plan(DB)
    with pytest.raises(OSError, match="down"):
        agent_of(shell).invoke(TASK, THREAD)
