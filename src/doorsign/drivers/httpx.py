"""httpx, sync and async. A tool that returns only the body drops the header."""

import asyncio
import inspect
from typing import TypeVar

from httpx import AsyncClient, Client, Request, Response

from doorsign.drivers.sign import Sign, heed_reply
from doorsign.guard import Guard
from doorsign.net.reply import header_lines

_Client = TypeVar("_Client", Client, AsyncClient)


def listen(response: Response, url: str | None = None) -> Sign:
    """What a response's headers say. Its body is left unread."""
    return Sign(url or str(response.url), header_lines(response.headers.multi_items()))


def guarded(client: _Client, guard: Guard | None = None) -> _Client:
    """Add hooks to this client, so that it heeds the signal at each request and redirect."""
    guard = guard or Guard()

    def before(request: Request) -> None:
        Sign(str(request.url)).heed(guard)

    def after(response: Response) -> None:
        heed_reply(listen(response), guard)

    async def abefore(request: Request) -> None:
        await Sign(str(request.url)).aheed(guard)

    async def aafter(response: Response) -> None:
        await asyncio.to_thread(after, response)

    is_async = inspect.iscoroutinefunction(client.send)
    client.event_hooks["request"].append(abefore if is_async else before)
    client.event_hooks["response"].insert(0, aafter if is_async else after)  # others may raise
    return client
