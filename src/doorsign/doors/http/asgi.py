"""The signal on an ASGI application."""

import asyncio
from collections.abc import Awaitable, Callable, MutableMapping
from typing import Any

from doorsign.doors.http import caching
from doorsign.doors.http.marking import SERVER_ERROR, Marking, encoded, text_headers
from doorsign.doors.http.site import READ, Memory, Site

Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]

_READ = frozenset(name.encode() for name in READ)
_CACHING = frozenset(name.encode() for name in caching.NAMES)
_STARTS = frozenset(("http.response.start", "websocket.accept", "websocket.http.response.start"))


class ASGIMiddleware(Site):
    """Puts the Recuse Signal on each response of `app`, which it should wrap whole."""

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._live(scope, receive, send)
            return
        peer, memory = scope.get("client"), self._memory
        user = self._name(scope) if self._user else None
        key: Any = (peer and peer[0], (place := memory.place) and place(scope["path"]), user)
        for name, value in scope["headers"]:
            if name in _READ:
                key += (name, value)
        marking = memory.get(key) or self._meet(memory, key, scope, user)
        started = False

        def send_marked(message: Message) -> Awaitable[None]:
            nonlocal started
            if message["type"] in _STARTS:
                started = True
                return send({**message, "headers": _headers(message, marking)})
            if "more_body" in message or message["type"] == "websocket.send":
                self._check_stream(marking)
            return send(message)

        if marking.refusal:
            await _answer(scope, send_marked, 403, marking.refusal)
            return
        if marking.delay:
            await asyncio.sleep(marking.delay)
        is_outermost = "app" not in scope  # or else Starlette's own error page is still to come
        try:
            await self.app(scope, receive, send_marked)
        except Exception:
            if not started and is_outermost and scope["type"] == "http":
                await _answer(scope, send_marked, 500, SERVER_ERROR)
            raise

    async def _live(self, scope: Message, receive: Receive, send: Send) -> None:
        """uvicorn ends on its signal, without Python's exit handlers."""
        self._visitors.start()

        async def watch() -> Message:
            if (message := await receive())["type"] == "lifespan.shutdown":
                self._visitors.stop()
            return message

        await self.app(scope, watch, send)

    def _meet(self, memory: Memory, key: Any, scope: Message, user: str | None) -> Marking:
        found = dict.fromkeys(READ, "")
        for name, value in zip(key[3::2], key[4::2], strict=True):
            name, value = name.decode(), value.decode("latin-1")
            found[name] = f"{found[name]},{value}" if found[name] else value
        host, port = scope.get("server") or ("", 0)
        return self._mark(memory, key, found, user, key[0], scope["path"], (host, port or 0))


def _headers(message: Message, marking: Marking) -> list[tuple[bytes, bytes]]:
    """A new list: the application may send its own again, to another client."""
    headers = [*message.get("headers", ())]
    for name, _ in headers:
        if name.lower() in _CACHING:
            text = [(name.decode("latin-1"), value.decode("latin-1")) for name, value in headers]
            return encoded(marking.applied(text))
    return headers + marking.added_bytes


async def _answer(scope: Message, send: Send, status: int, body: str) -> None:
    kind = "http.response" if scope["type"] == "http" else "websocket.http.response"
    if scope["type"] != "http" and kind not in (scope.get("extensions") or {}):
        await send({"type": "websocket.close"})  # which the server makes a bare 403
        return
    headers = encoded(text_headers(body))
    await send({"type": f"{kind}.start", "status": status, "headers": headers})
    await send({"type": f"{kind}.body", "body": body.encode()})
