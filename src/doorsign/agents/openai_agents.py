"""The OpenAI Agents SDK.

It has no middleware, but before each model call it asks the agent for its tools, MCP servers'
included. A guarded agent answers with guarded copies, or ends the run.
"""

import inspect
import weakref
from collections.abc import Awaitable, Callable
from copy import copy
from functools import wraps
from typing import Any, TypeVar

from doorsign.errors import Extra
from doorsign.guard import Guard
from doorsign.guard.verdict import HALTED

with Extra("openai-agents"):
    from agents import (
        Agent,
        AgentsException,
        FunctionTool,
        RunContextWrapper,
        ShellCommandRequest,
        ShellTool,
        Tool,
        ToolGuardrailFunctionOutput,
        ToolInputGuardrail,
        ToolInputGuardrailData,
    )

_Agent = TypeVar("_Agent", bound=Agent[Any])
_guards: dict[int, Guard] = {}  # of the runs in progress


class HaltedError(AgentsException):
    """A server asked the agent to stop, and its run has ended."""


def guarded(agent: _Agent, **settings: Any) -> _Agent:
    """Guard this agent, its clones, and the agents that it hands off to or has as tools.

    It is changed in place, since other agents may refer to it. `settings` go to each run's `Guard`.
    """
    Guard(**settings)  # a mistake is an error now
    plain: Any = getattr(agent, "_unguarded", type(agent))

    class GuardedAgent(plain):  # type: ignore[misc]
        _unguarded = plain

        async def get_all_tools(self, run_context: RunContextWrapper[Any]) -> list[Tool]:
            _end_if_halted(_guard_of(run_context, settings))
            tools = await super().get_all_tools(run_context)
            for other in map(_agent_behind, [*self.handoffs, *tools]):
                if isinstance(other, Agent) and not hasattr(other, "_unguarded"):
                    guarded(other, **settings)
            return [_guarded_tool(tool, settings) for tool in tools]

    agent.__class__ = GuardedAgent
    return agent


def _guard_of(context: RunContextWrapper[Any], settings: dict[str, Any]) -> Guard:
    """A run has no name. Its usage is the one object that its calls and nested agents share."""
    if (run := id(context.usage)) not in _guards:
        _guards[run] = Guard(**settings)
        weakref.finalize(context.usage, _guards.pop, run)
    return _guards[run]


def _end_if_halted(guard: Guard) -> None:
    if guard.halted:
        raise HaltedError(HALTED)


def _agent_behind(item: object) -> object:
    reference = getattr(item, "_agent_ref", None)  # of a handoff()
    return reference() if reference else getattr(item, "_agent_instance", item)


def _guarded_tool(tool: Tool, settings: dict[str, Any]) -> Tool:
    if isinstance(tool, FunctionTool):
        return _guarded_function(copy(tool), settings)
    if isinstance(tool, ShellTool) and (execute := tool.executor):

        async def executor(request: ShellCommandRequest) -> Any:
            guard = _guard_of(request.ctx_wrapper, settings)
            _end_if_halted(guard)
            arguments = {"command": "\n".join(request.data.action.commands)}
            if (verdict := await guard.abefore("shell", arguments)).blocked:
                return verdict.for_model
            return await _watch(guard, "shell", arguments, lambda: execute(request))

        tool = copy(tool)
        tool.executor = executor
    return tool


def _guarded_function(tool: FunctionTool, settings: dict[str, Any]) -> FunctionTool:
    async def before(data: ToolInputGuardrailData) -> ToolGuardrailFunctionOutput:
        guard = _guard_of(data.context, settings)
        _end_if_halted(guard)
        if (verdict := await guard.abefore(tool.name, data.context.tool_arguments)).blocked:
            return ToolGuardrailFunctionOutput.reject_content(verdict.for_model)
        return ToolGuardrailFunctionOutput.allow()

    own = tool.tool_input_guardrails or ()
    tool.tool_input_guardrails = [*own, ToolInputGuardrail(before, "doorsign")]

    # An output guardrail never sees an exception: the SDK's wrappers have swallowed it. So go
    # inside them, which also leaves error handlers and approvals as they are. Each copy of a tool
    # has wrappers of its own.
    holder, name = tool, "on_invoke_tool"
    for inner in ("_invoke", "_invoke_tool_impl"):
        wrapper = getattr(holder, name)
        if hasattr(wrapper, "__agents_bind_function_tool__") and hasattr(wrapper, inner):
            holder, name = wrapper, inner
    invoke = getattr(holder, name)

    @wraps(invoke)
    async def watched(context: RunContextWrapper[Any], arguments: str) -> Any:
        guard, any_text = _guard_of(context, settings), not tool.output_json_schema
        return await _watch(
            guard, tool.name, arguments, lambda: invoke(context, arguments), any_text
        )

    setattr(holder, name, watched)
    return tool


async def _watch(
    guard: Guard,
    tool: str,
    arguments: object,
    call: Callable[[], Awaitable[object] | object],
    any_text: bool = True,
) -> object:
    """Make the call. Unless it may answer with `any_text`, its outcome is left as it is."""
    try:
        result = await outcome if inspect.isawaitable(outcome := call()) else outcome
    except Exception as error:
        if (verdict := await guard.aafter(tool, arguments, error)).stops and any_text:
            return verdict.for_model
        raise
    if (note := (await guard.aafter(tool, arguments, result)).for_model) and any_text:
        match result:
            case str():
                return f"{result}\n\n{note}"
            case {"type": "text", "text": str()}:  # as from an MCP server
                return [result, {"type": "text", "text": note}]
    return result
