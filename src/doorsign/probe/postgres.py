"""PostgreSQL: whatever is said before a password is asked for."""

import asyncio
import socket
from urllib.parse import unquote

from doorsign import pgwire
from doorsign.pgstream import Stream
from doorsign.probe.answer import Answer, user_for
from doorsign.signal import Signal, scan
from doorsign.target import Target
from doorsign.tls import unverified_context

MAX_MESSAGE = 1 << 16
MAX_MESSAGES = 200


async def ask(sock: socket.socket, target: Target, as_agent: bool) -> Answer:
    parameters = {
        "user": user_for(target),
        "database": unquote(target.path.removeprefix("/")),
        "application_name": "ai-agent-" * as_agent + "doorsign-probe",
        pgwire.PROBE_OPTION: "1",
    }
    server = Stream()
    await asyncio.get_running_loop().create_connection(lambda: server, sock=sock)
    try:
        await server.request_tls(unverified_context(), target.host)
        server.write(pgwire.startup(parameters))
        return await _listen(server)
    finally:
        server.transport.abort()


async def _listen(server: Stream) -> Answer:
    signals: list[Signal] = []
    why = "the server says too much"
    for _ in range(MAX_MESSAGES):
        kind, body = await server.read(lambda unread: pgwire.take_message(unread, MAX_MESSAGE))
        if kind == b"S" and pgwire.SIGNAL_PARAMETER in (pair := pgwire.read_pairs(body)):
            return Answer.known(signals or scan(pair), "the proxy's answer")
        if kind == b"Z":  # it asked for no password
            server.write(pgwire.message(b"X"))
            return Answer.known(signals, "the login's notices")
        if kind == b"R" and body != pgwire.AUTH_OK:
            why = "the server can't say before login"
            break
        if kind in (b"N", b"E"):
            text = pgwire.read_report(body).get("M", "")
            signals += scan(text)
            if kind == b"E":
                why = f"the server ended the connection: {text}"
                break
    return Answer.known(signals, "the server's answer") if signals else Answer.unknown(why)
