"""LangChain's `create_agent`, sync and async.

A run's state holds only its name, which a checkpoint can store. Nothing is raised to stop a call or
a run, because retry middleware would answer that by making the call again.
"""

import asyncio
import uuid
from collections.abc import Awaitable, Callable
from typing import Annotated, Any, NotRequired

from doorsign.errors import Extra
from doorsign.guard import Guard, Verdict

with Extra("langchain"):
    from langchain.agents.middleware import (
        AgentMiddleware,
        AgentState,
        ToolCallRequest,
        hook_config,
    )
    from langchain.agents.middleware.types import PrivateStateAttr
    from langchain_core.messages import AIMessage, ToolMessage
    from langgraph.errors import GraphBubbleUp
    from langgraph.types import Command

_Result = ToolMessage | Command[Any]


class _State(AgentState[Any]):
    doorsign_run: NotRequired[Annotated[str, PrivateStateAttr]]


class Guarded(AgentMiddleware[_State, Any]):
    """Put it last in `middleware`, so that it sees each attempt. `settings` go to `Guard`."""

    state_schema = _State

    def __init__(self, **settings: Any) -> None:
        Guard(**settings)  # a mistake is an error now
        self._settings = settings
        self._halts: dict[str, str] = {}  # what to say, for each run that is about to end

    def before_agent(self, state: _State, runtime: object) -> dict[str, Any]:
        return {"doorsign_run": Guard(uuid.uuid4().hex, **self._settings).run}

    @hook_config(can_jump_to=["end"])
    def before_model(self, state: _State, runtime: object) -> dict[str, Any] | None:
        halt = self._halts.pop(state.get("doorsign_run", ""), None)
        return {"jump_to": "end", "messages": [AIMessage(halt)]} if halt else None

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], _Result]
    ) -> _Result:
        call = _Call(request, self._settings, self._halts)
        if refusal := call.refusal(call.guard.before(call.name, call.arguments)):
            return refusal
        try:
            return call.returned(handler(request))
        except Exception as error:
            return call.raised(error)

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[_Result]]
    ) -> _Result:
        call = await asyncio.to_thread(_Call, request, self._settings, self._halts)
        if refusal := call.refusal(await call.guard.abefore(call.name, call.arguments)):
            return refusal
        try:
            return await asyncio.to_thread(call.returned, await handler(request))
        except Exception as error:
            return await asyncio.to_thread(call.raised, error)


class _Call:
    def __init__(
        self, request: ToolCallRequest, settings: dict[str, Any], halts: dict[str, str]
    ) -> None:
        call = request.tool_call
        self.name, self.arguments, self._id = call["name"], call["args"], call["id"]
        self._run, self._halts = request.state.get("doorsign_run", ""), halts
        self.guard = Guard(self._run, **settings)

    def refusal(self, verdict: Verdict) -> ToolMessage | None:
        words = self._words(verdict) or self._halts.get(self._run)
        return self._failure(words) if words else None

    def returned(self, result: _Result) -> _Result:
        for message in self._answers(result):
            if note := self._words(self.guard.after(self.name, self.arguments, message)):
                if isinstance(message.content, str):
                    message.content += f"\n\n{note}"
                else:
                    message.content.append({"type": "text", "text": note})
        return result

    def raised(self, error: Exception) -> ToolMessage:
        if not isinstance(error, GraphBubbleUp):  # an interrupt is no outcome
            verdict = self.guard.after(self.name, self.arguments, error)
            if verdict.stops:
                return self._failure(self._words(verdict))
        raise error

    def _answers(self, result: object) -> list[ToolMessage]:
        """This call's messages. A command may also carry earlier ones, and other state."""
        if isinstance(result, Command):
            update = result.update
            return self._answers(update.get("messages") if isinstance(update, dict) else update)
        if isinstance(result, list):
            return [message for each in result for message in self._answers(each)]
        own = isinstance(result, ToolMessage) and result.tool_call_id == self._id
        return [result] if own else []  # type: ignore[list-item]

    def _words(self, verdict: Verdict) -> str:
        if verdict.ends_run:
            self._halts[self._run] = verdict.for_model
        return verdict.for_model

    def _failure(self, words: str) -> ToolMessage:
        return ToolMessage(words, tool_call_id=self._id, name=self.name, status="error")
