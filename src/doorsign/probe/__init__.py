"""Ask a server for its signal, without credentials.

Each protocol's module is given a connected socket, and is imported only once there is one.
"""

import socket

from doorsign.errors import DoorsignError
from doorsign.net import dial
from doorsign.probe.answer import Answer
from doorsign.target import Target

__all__ = ["Answer", "probe"]


def probe(target: Target, timeout: float, as_agent: bool = False, address: str = "") -> Answer:
    """One connection, to that target alone. Whatever goes wrong there is an unknown answer.

    It blocks, and may start an event loop. `address` stands in for the name's own.
    """
    deadline = dial.Deadline(timeout)
    if target.scheme == "kubernetes":
        return Answer.unknown("a cluster says nothing without credentials")
    host = address or target.host
    try:
        addresses = dial.evident_addresses(host) or dial.look_up(host, timeout)
        with dial.connect(addresses, target.port, deadline) as sock:
            return _ask(sock, target, as_agent, deadline.left())
    except TimeoutError:
        return Answer.unknown(f"no answer in {timeout:g} seconds")
    except OSError as error:
        return Answer.unknown(f"can't ask: {dial.cause(error)}")
    except DoorsignError as error:
        return Answer.unknown(f"can't ask: {error}")


def _ask(sock: socket.socket, target: Target, as_agent: bool, seconds: float) -> Answer:
    """The seconds are the server's: they start after the import."""
    if target.scheme in ("http", "https"):
        from doorsign.probe import http

        return http.ask(sock, target, as_agent, dial.Deadline(seconds))
    import asyncio

    if target.scheme == "ssh":
        from doorsign.probe import ssh

        asking = ssh.ask(sock, target)  # SSH has no way to declare an agent before it logs in
    else:
        from doorsign.probe import postgres

        asking = postgres.ask(sock, target, as_agent)
    return asyncio.run(asyncio.wait_for(asking, seconds))
