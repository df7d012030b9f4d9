"""The agent's side of the holder: two names go in, and fixed words come out. It starts quickly."""

import json
import os
import socket
from typing import NamedTuple

from doorsign.attest import wire
from doorsign.attest.defaults import DEADLINE
from doorsign.errors import DoorsignError
from doorsign.quoting import printable


class Answer(NamedTuple):
    """All that an agent learns."""

    outcome: str  # as for a release, or: unknown, forbidden, busy, unavailable
    text: str


def ask(secret: str, recipient: str, path: str | os.PathLike[str]) -> Answer:
    """Have the holder on that socket disclose a secret. Raises DoorsignError if it is not there."""
    request = {"secret": printable(secret, 80), "recipient": printable(recipient, 80)}
    fault = ""
    try:
        with wire.connect(wire.Address(socket.AF_UNIX, str(path)), 4 * DEADLINE) as line:
            line.send(json.dumps(request).encode())
            fault = "the holder gave no answer: its log says what it did"
            return Answer(**json.loads(line.receive()))
    except (OSError, ValueError, TypeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise DoorsignError(fault or f"no holder answers on {path}: {cause}") from None
