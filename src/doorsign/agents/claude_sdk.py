"""The Claude Agent SDK. Its hooks get Claude Code's events, so they speak that dialect."""

import asyncio
from dataclasses import replace
from typing import Any

from doorsign.agents.dialects import DIALECTS
from doorsign.agents.hook import decide
from doorsign.errors import Extra
from doorsign.guard import Guard

with Extra("claude-agent-sdk"):
    from claude_agent_sdk import ClaudeAgentOptions, HookMatcher

# The SDK's types omit the last one. It is the only place to end a run after a call has failed.
_EVENTS: tuple[Any, ...] = ("PreToolUse", "PostToolUse", "PostToolUseFailure", "PostToolBatch")


def guarded(options: ClaudeAgentOptions, **settings: Any) -> ClaudeAgentOptions:
    """A copy of `options`, with the guard's hooks beside its own. `settings` go to `Guard`."""
    Guard(**settings)  # a mistake is an error now: in a hook, it would let every call run
    dialect = DIALECTS["claude"]

    def respond(given: Any) -> Any:
        event = dialect.read(given)
        place: dict[str, Any] = {"cwd": event.cwd}
        guard = Guard(event.run, **place | settings)
        guard.env |= options.env
        return dialect.answer(event, decide(guard, event)) or {}

    async def hook(given: Any, call_id: object, context: object) -> Any:
        return await asyncio.to_thread(respond, given)

    hooks = dict(options.hooks or {})
    for name in _EVENTS:
        hooks[name] = [*hooks.get(name, ()), HookMatcher(hooks=[hook])]
    return replace(options, hooks=hooks)
