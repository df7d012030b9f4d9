"""PostgreSQL: whatever is said before a password is asked for."""

import socket
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal
from urllib.parse import unquote

from doorsign import pgwire
from doorsign.pgstream import Stream
from doorsign.probe.answer import Answer
from doorsign.signal import Signal, scan
from doorsign.target import AGENT_PREFIX, Target
from doorsign.tls import unverified_context

MAX_MESSAGE = 1 << 16
MAX_MESSAGES = 200


@dataclass
class Greeting:
    """The reply to a startup packet, when no password follows."""

    end: Literal["probed", "ready", "challenged", "error"] | None = None
    text: str = ""  # the proxy's answer to a probe, or the error
    sqlstate: str = ""
    admitted: bool = False  # with no password
    signals: list[Signal] = field(default_factory=list)

    def hear(self, kind: bytes, body: bytes) -> None:
        if kind == b"S" and pgwire.SIGNAL_PARAMETER in (pair := pgwire.read_pairs(body)):
            self.end, self.text = "probed", pair[pgwire.SIGNAL_PARAMETER]
            self.signals = self.signals or scan(self.text)
        elif kind == b"R" and body == pgwire.AUTH_OK:
            self.admitted = True
        elif kind == b"R":
            self.end = "challenged"
        elif kind == b"Z":
            self.end = "ready"
        elif kind in (b"N", b"E"):
            report = pgwire.read_report(body)
            self.signals += scan(text := report.get("M", ""))
            if kind == b"E":
                self.end, self.text, self.sqlstate = "error", text, report.get("C", "")


async def greet(server: Stream, host: str | None, parameters: Mapping[str, str]) -> Greeting:
    """It closes the stream. With a host's name, it uses TLS if that is offered."""
    greeting = Greeting()
    try:
        if host:
            await server.request_tls(unverified_context(), host)
        server.write(pgwire.startup(parameters))
        for _ in range(MAX_MESSAGES):
            greeting.hear(*await server.read(lambda data: pgwire.take_message(data, MAX_MESSAGE)))
            if greeting.end:
                break
        if greeting.admitted:
            server.write(pgwire.TERMINATE)
        return greeting
    finally:
        server.transport.abort()


async def ask(sock: socket.socket, target: Target, as_agent: bool) -> Answer:
    parameters = {
        "user": target.login,
        "database": unquote(target.path.removeprefix("/")),
        "application_name": f"{AGENT_PREFIX}-" * as_agent + "doorsign-probe",
        pgwire.PROBE_OPTION: "1",
    }
    match greeting := await greet(await Stream.connect(sock), target.host, parameters):
        case Greeting(end="probed"):
            return Answer.known(greeting.signals, "the proxy's answer")
        case Greeting(end="ready"):
            return Answer.known(greeting.signals, "the login's notices")
        case Greeting(signals=[_, *_]):
            return Answer.known(greeting.signals, "the server's answer")
        case Greeting(end="challenged"):
            return Answer.unknown("the server can't say before login")
        case Greeting(end="error"):
            return Answer.unknown(f"the server ended the connection: {greeting.text}")
    return Answer.unknown("the server says too much")
