"""docs/frameworks.md, as it is printed."""

import asyncio
import importlib
import sys

import pytest

from tests.agents.frameworks.harness import DB, DENY, REFUSAL
from tests.support.manual import example


def printed(holding, **names):
    exec(example("docs/frameworks.md", holding), names)
    return names


@pytest.fixture
def insisting(shell):
    """The script tries a server twice, and only the first call may run."""
    shell.outcomes[DB] = [DENY]
    shell.plan(DB, DB)
    yield shell
    assert shell.ran == [DB]
    assert REFUSAL in shell.script.seen


def test_any_loop(insisting):
    call = printed("def call", tools={"shell": insisting.tool})["call"]
    results = []
    while turn := insisting.script.next(results):
        results += [call(name, arguments) for _, name, arguments in turn]


def test_openai_agents(insisting):
    from agents import Runner, function_tool

    model, tools = insisting.script.for_openai_agents(), [function_tool(insisting.tool)]
    asyncio.run(Runner.run(printed("openai_agents", model=model, tools=tools)["agent"], "go"))


def test_langchain(insisting):
    names = printed("langchain", model=insisting.script.for_langchain(), tools=[insisting.tool])
    names["agent"].invoke({"messages": ["go"]})


def test_pydantic_ai(insisting):
    names = printed("pydantic_ai", model=insisting.script.for_pydantic_ai(), tools=[insisting.tool])
    asyncio.run(names["agent"].run("go"))


def test_claude_sdk():
    assert "PreToolUse" in printed("claude_sdk")["options"].hooks


@pytest.mark.parametrize(
    ("adapter", "library", "extra"),
    [
        ("openai_agents", "agents", "openai-agents"),
        ("claude_sdk", "claude_agent_sdk", "claude-agent-sdk"),
        ("langchain", "langchain.agents.middleware", "langchain"),
        ("pydantic_ai", "pydantic_ai", "pydantic-ai"),
    ],
)
def test_a_missing_extra_gives_the_line_that_installs_it(monkeypatch, adapter, library, extra):
    monkeypatch.setitem(sys.modules, library, None)
    monkeypatch.delitem(sys.modules, name := f"doorsign.agents.{adapter}", raising=False)
    with pytest.raises(ImportError, match=rf"pip install '\.\[{extra}\]'"):
        importlib.import_module(name)
