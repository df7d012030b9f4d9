"""What a PostgreSQL address says to a startup packet, when no password follows."""

import asyncio
from collections.abc import Mapping
from typing import Literal, NamedTuple

from doorsign import pgwire
from doorsign.doctor.machine import TIMEOUT
from doorsign.doors.postgres.proxy import CANNOT_CONNECT_NOW
from doorsign.doors.postgres.settings import Endpoint
from doorsign.pgstream import Stream
from doorsign.probe.postgres import MAX_MESSAGE
from doorsign.tls import unverified_context


class Reply(NamedTuple):
    kind: Literal["probed", "challenged", "trusted", "rejected", "turned away", "down"]
    text: str = ""  # the sentinel of a probe's answer, or an error


def ask(place: Endpoint, parameters: Mapping[str, str]) -> Reply:
    try:
        return asyncio.run(asyncio.wait_for(_ask(place, parameters), TIMEOUT))
    except (OSError, pgwire.ProtocolError) as error:
        return Reply("down", str(error) or f"no answer in {TIMEOUT} seconds")


async def _ask(place: Endpoint, parameters: Mapping[str, str]) -> Reply:
    loop, server = asyncio.get_running_loop(), Stream()
    if place.path:
        await loop.create_unix_connection(lambda: server, place.path)
    else:
        await loop.create_connection(lambda: server, *place)
    try:
        if not place.path:
            await server.request_tls(unverified_context(), place.host)
        server.write(pgwire.startup(parameters))
        while True:
            kind, body = await server.read(lambda unread: pgwire.take_message(unread, MAX_MESSAGE))
            if kind == b"S":
                return Reply("probed", pgwire.read_pairs(body).get(pgwire.SIGNAL_PARAMETER, ""))
            if kind == b"R":
                return Reply("trusted" if body == pgwire.AUTH_OK else "challenged")
            if kind == b"E":
                return _refusal(pgwire.read_report(body))
    finally:
        server.transport.abort()


def _refusal(report: dict[str, str]) -> Reply:
    text = report.get("M", "")
    if report.get("C") == CANNOT_CONNECT_NOW:
        return Reply("down", text)
    if text.startswith("doorsign refused a login that the server accepted"):
        return Reply("trusted")
    return Reply("turned away" if text.startswith("doorsign:") else "rejected", text)
