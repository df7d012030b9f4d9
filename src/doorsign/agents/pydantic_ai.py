"""Pydantic AI.

The guard wraps the toolset, inside every hook: it sees the arguments that a tool really gets, and
what the tool really returns or raises.
"""

from copy import copy
from dataclasses import dataclass, replace
from typing import Any, Self

from doorsign.errors import Extra
from doorsign.guard import Guard
from doorsign.guard.verdict import HALTED

with Extra("pydantic-ai"):
    from pydantic_ai import AgentRunError, RunContext, ToolFailed, ToolReturn
    from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
    from pydantic_ai.models import ModelRequestContext
    from pydantic_ai.toolsets import AbstractToolset, ToolsetTool, WrapperToolset
    from pydantic_core import to_jsonable_python


class HaltedError(AgentRunError):
    """A server asked the agent to stop, and its run has ended."""


class Guarded(AbstractCapability[Any]):
    """For an agent's `capabilities`. `settings` go to each run's `Guard`."""

    def __init__(self, **settings: Any) -> None:
        self._settings, self._guard = settings, Guard(**settings)

    async def for_run(self, ctx: RunContext[Any]) -> Self:
        fresh = copy(self)
        fresh._guard = Guard(**self._settings)
        return fresh

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        return _Toolset(toolset, self._guard)

    async def before_tool_execute(
        self, ctx: RunContext[Any], *, args: dict[str, Any], **_: Any
    ) -> dict[str, Any]:
        self._end_if_halted()
        return args

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        self._end_if_halted()
        return request_context

    def _end_if_halted(self) -> None:
        if self._guard.halted:
            raise HaltedError(HALTED)


@dataclass
class _Toolset(WrapperToolset[Any]):
    guard: Guard

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        arguments = to_jsonable_python(tool_args, bytes_mode="base64", fallback=str)
        if (verdict := await self.guard.abefore(name, arguments)).blocked:
            raise ToolFailed(verdict.for_model)  # unlike ModelRetry, it uses up no retries
        try:
            result = await super().call_tool(name, tool_args, ctx, tool)
        except Exception as error:
            verdict = await self.guard.aafter(name, arguments, error)
            if verdict.stops:
                raise ToolFailed(verdict.for_model) from error
            raise
        if not (note := (await self.guard.aafter(name, arguments, result)).for_model):
            return result
        whole = result if isinstance(result, ToolReturn) else ToolReturn(result)
        content = [whole.content] if isinstance(whole.content, str) else whole.content or []
        return replace(whole, content=[*content, note])
