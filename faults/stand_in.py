"""Stands in for PostgreSQL where it can't hold so many sessions. It answers a query with itself."""

import asyncio
import socket
import sys
from contextlib import suppress

import uvloop

from tests.support.postgres import message

READY = message(b"Z", b"I")


async def session(reader, writer):
    async def packet():
        return await reader.readexactly(int.from_bytes(await reader.readexactly(4)) - 4)

    with suppress(EOFError, OSError):
        await packet()
        writer.write(message(b"R", bytes(4)) + READY)
        while await reader.readexactly(1) == b"Q":
            writer.write(message(b"D", await packet()) + READY)
    writer.close()


async def serve(listener):
    await (await asyncio.start_server(session, sock=listener, backlog=4096)).serve_forever()


if __name__ == "__main__":
    uvloop.run(serve(socket.socket(fileno=int(sys.argv[1]))))
