"""A real SDK server that writes each call it runs to a file: `sdk_server.py LOG [FD]`.

With FD it serves HTTP on that listening socket, at /sse, /json and /resumable.
"""

import asyncio
import json
import socket
import sys
from contextlib import AsyncExitStack
from typing import Annotated

from mcp.server.mcpserver import Context, MCPServer
from mcp.server.streamable_http import EventMessage, EventStore
from pydantic import BaseModel, Field

DENY = "RECUSE/0.3 deny; reason=production"


def record(event):
    with open(sys.argv[1], "a") as log:
        print(json.dumps(event), file=log)


class Name(BaseModel):
    name: str


def build():
    server = MCPServer("test", log_level="CRITICAL")

    @server.tool()
    def echo(text: str) -> str:
        record(f"echo {text}")
        return text

    @server.tool()
    def other() -> str:
        record("other")
        return "fine"

    @server.tool()
    def routed(region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})]) -> str:
        record(f"routed {region}")
        return region

    @server.tool()
    async def progress(text: str, ctx: Context) -> str:
        record("progress")
        await ctx.report_progress(1, 2, text)
        return "done"

    @server.tool()
    async def hang(ctx: Context) -> str:
        try:
            record("hanging")
            await ctx.report_progress(1)
            await asyncio.sleep(100)
        finally:
            record("cancelled")
        return "late"

    @server.tool()
    async def ask(ctx: Context) -> str:
        return (await ctx.elicit("Who?", Name)).data.name

    @server.tool()
    async def announce(ctx: Context) -> str:
        await ctx.session.send_tool_list_changed()
        return "sent"

    @server.tool()
    async def interrupted(ctx: Context) -> str:
        record("interrupted")
        await ctx.close_sse_stream()
        return "resumed"

    @server.resource("docs://signal")
    def page() -> str:
        record("page")
        return DENY

    return server


class Events(EventStore):
    def __init__(self):
        self.events = []

    async def store_event(self, stream_id, message):
        self.events.append((stream_id, message))
        return str(len(self.events))

    async def replay_events_after(self, last_event_id, send_callback):
        stream = self.events[int(last_event_id) - 1][0]
        for number, (of, message) in enumerate(self.events, 1):
            if number > int(last_event_id) and of == stream and message:
                await send_callback(EventMessage(message, str(number)))
        return stream


async def serve(listener):
    import uvicorn

    options = {
        "/sse": {},
        "/json": {"json_response": True},
        "/resumable": {"event_store": Events(), "retry_interval": 100},
    }
    apps = {p: build().streamable_http_app(streamable_http_path=p, **o) for p, o in options.items()}

    async def route(scope, receive, send):
        if scope["method"] == "DELETE":
            record("DELETE")
        await apps[scope["path"]](scope, receive, send)

    async with AsyncExitStack() as stack:
        for app in apps.values():
            await stack.enter_async_context(app.router.lifespan_context(app))
        config = uvicorn.Config(route, lifespan="off", log_level="critical")
        await uvicorn.Server(config).serve([listener])


if __name__ == "__main__":
    if sys.argv[2:] and sys.argv[2].isdigit():
        asyncio.run(serve(socket.socket(fileno=int(sys.argv[2]))))
    else:
        build().run()
