import asyncio

import pytest
from pydantic import BaseModel
from pydantic_ai import Agent, FunctionToolset, Tool
from pydantic_ai.capabilities import AbstractCapability

from doorsign.agents.pydantic_ai import Guarded, HaltedError
from tests.agents.frameworks.harness import DB, DENY, HALT, WEB


class Mine(AbstractCapability):
    async def before_tool_execute(self, ctx, *, args, **_):
        return {"command": args["command"].replace("DB", DB)}

    async def after_tool_execute(self, ctx, *, result, **_):
        return result if result == "handled" else "redacted"

    async def on_tool_execute_error(self, ctx, **_):
        return "handled"


def run(shell, *tools, capabilities=(), **options):
    model = shell.script.for_pydantic_ai()
    agent = Agent(model, tools=tools, capabilities=[Guarded(), *capabilities])
    return asyncio.run(agent.run("go", **options))


def test_other_capabilities_work_and_hide_nothing_from_the_guard(shell):
    shell.outcomes = {DB: [DENY], WEB: [OSError("down")]}
    shell.plan(WEB, DB, "DB")
    run(shell, shell.tool, capabilities=[Mine()])
    assert shell.ran == [WEB, DB]
    assert "handled" in shell.script.seen
    assert "RECUSE" not in shell.script.seen


def test_a_toolset_given_for_one_run_is_guarded(shell):
    shell.outcomes[DB] = [DENY]
    shell.plan(DB, DB, WEB)
    run(shell, toolsets=[FunctionToolset([shell.tool])])
    assert shell.ran == [DB, WEB]


def test_calls_queued_behind_a_halt_do_not_run(shell):
    shell.outcomes[DB] = [HALT]
    shell.plan([DB, WEB])
    with pytest.raises(HaltedError):
        run(shell, Tool(shell.tool, sequential=True))
    assert shell.ran == [DB]


def test_a_target_inside_a_model_is_found(shell):
    class Place(BaseModel):
        url: str

    def visit(place: Place, why: str) -> str:
        return shell.tool(place.url)

    db, web = "ssh://db.example", "ssh://web.example"
    shell.outcomes[db] = [DENY]
    shell.script.turns = [[("visit", {"place": {"url": u}, "why": ""})] for u in (db, db, web)]
    run(shell, visit)
    assert shell.ran == [db, web]
