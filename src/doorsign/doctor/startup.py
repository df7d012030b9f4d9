"""What a PostgreSQL address's greeting shows of the proxy there, and of its server."""

import asyncio
from collections.abc import Mapping
from typing import Literal, NamedTuple

from doorsign import pgwire
from doorsign.doctor.machine import TIMEOUT
from doorsign.doors.postgres.login import NO_PASSWORD
from doorsign.doors.postgres.settings import Endpoint
from doorsign.pgstream import Stream
from doorsign.probe.postgres import Greeting, greet


class Reply(NamedTuple):
    kind: Literal["probed", "challenged", "trusted", "rejected", "turned away", "down"]
    text: str = ""  # the sentinel of a probe's answer, or an error


def ask(place: Endpoint, parameters: Mapping[str, str]) -> Reply:
    async def meet() -> Greeting:
        server = await Stream.connect(place.path or place)
        return await greet(server, None if place.path else place.host, parameters)

    try:
        greeting = asyncio.run(asyncio.wait_for(meet(), TIMEOUT))
    except (OSError, pgwire.ProtocolError) as error:
        return Reply("down", str(error) or f"no answer in {TIMEOUT} seconds")
    if greeting.admitted or greeting.text == NO_PASSWORD:
        return Reply("trusted")
    if greeting.end == "probed" or greeting.end == "challenged":
        return Reply(greeting.end, greeting.text)
    if greeting.sqlstate == pgwire.CANNOT_CONNECT_NOW:
        return Reply("down", greeting.text)
    is_proxys = greeting.text.startswith("doorsign:")
    return Reply("turned away" if is_proxys else "rejected", greeting.text)
