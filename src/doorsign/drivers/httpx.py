"""httpx, sync and async. A tool that returns only the body drops the header."""

import asyncio
import inspect
from typing import TypeVar

from httpx import AsyncClient, Client, Request, Response

from doorsign.drivers.sign import Sign
from doorsign.guard import Guard
from doorsign.signal import Signal, render, scan

_Client = TypeVar("_Client", Client, AsyncClient)


def listen(response: Response, url: str | None = None) -> Sign:
    """What a response's headers say. Its body is left unread."""
    sign = Sign(url or str(response.url))
    for name in ("recuse-signal", "x-recuse"):
        for value in response.headers.get_list(name):
            line = f"{name}: {value}"
            sign.hear(line if scan(line) else render(Signal("deny")))  # doubt is never weaker
    return sign


def guarded(client: _Client, guard: Guard | None = None) -> _Client:
    """Add hooks to this client, so that it heeds the signal at each request and redirect."""
    guard = guard or Guard()

    def before(request: Request) -> None:
        Sign(str(request.url)).heed(guard)

    def after(response: Response) -> None:
        sign = listen(response)
        if any(signal.stops for signal in sign.signals):
            sign.heed(guard)
        else:  # a throttle is for the next request
            sign.teach(guard)

    async def abefore(request: Request) -> None:
        await Sign(str(request.url)).aheed(guard)

    async def aafter(response: Response) -> None:
        await asyncio.to_thread(after, response)

    is_async = inspect.iscoroutinefunction(client.send)
    client.event_hooks["request"].append(abefore if is_async else before)
    client.event_hooks["response"].insert(0, aafter if is_async else after)  # others may raise
    return client
