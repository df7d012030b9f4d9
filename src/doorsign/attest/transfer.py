"""The exchange over a socket: `serve` in the enclave, and `release` where the secret is."""

import logging
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Literal

from doorsign.attest import exchange, listener, wire
from doorsign.attest.checks import Verification, failed
from doorsign.attest.collateral import Collateral
from doorsign.attest.defaults import DEADLINE
from doorsign.attest.exchange import Challenge, Delivery, Offer, Recipient, RefusedError
from doorsign.attest.expectations import Expectations
from doorsign.attest.reading import limited
from doorsign.attest.sealing import KEY_BYTES
from doorsign.errors import DoorsignError

Outcome = Literal[
    "released",  # the recipient has confirmed that it took the secret
    "refused",  # the evidence failed, and nothing was sent
    "unreachable",  # no evidence came, and nothing was sent
    "declined",  # the verified recipient opened the secret, and did not want it
    "unconfirmed",  # it was sealed to a verified recipient, and no receipt came
]

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Release:
    """True only if the secret was released."""

    outcome: Outcome
    verification: Verification | None = None
    signer: bytes = b""  # the verified recipient's Ed25519 key, for `signed_by`
    reply: bytes = field(default=b"", repr=False)
    problem: str = ""  # with the connection

    def __bool__(self) -> bool:
        return self.outcome == "released"


def release(
    secret: bytes,
    address: str,
    expect: Expectations,
    collateral: Collateral | None = None,
    *,
    name: str = "secret",
    timeout: float = DEADLINE,
) -> Release:
    """Send the secret, if the evidence verifies. `timeout` is for that, then for the receipt."""
    place = wire.Address.parse(address)
    exchange.check_name(name)
    if not limited(secret, "the secret"):  # as from a failed pipe. It would take the name for good.
        raise DoorsignError("the secret is empty")
    challenge = Challenge(expect, collateral, timeout)
    verification, signer = None, b""
    try:
        with wire.connect(place, timeout) as line:
            line.send(challenge.hello)
            offer = exchange.decode(line.receive(), Offer)
            verification, sealed = challenge.seal(offer, secret, name)
            signer = offer.key[KEY_BYTES:]
            line.allow(timeout)
            line.send(sealed)
            reply = challenge.confirm(line.receive())
    except RefusedError as refusal:
        return Release("refused", refusal.verification)
    except (OSError, DoorsignError) as error:
        problem = getattr(error, "strerror", None) or str(error)
        if verification is not None:
            return Release("unconfirmed", verification, signer, problem=problem)
        if isinstance(error, OSError):
            return Release("unreachable", problem=problem)
        return Release("refused", Verification.of("unknown", [failed("platform", problem)]))
    return Release("declined" if reply is None else "released", verification, signer, reply or b"")


def serve(
    recipient: Recipient, address: str, take: Callable[[Delivery], bytes | None]
) -> AbstractContextManager[str]:
    """Listen while the block runs. It gets the address, with the port that was chosen.

    `take` runs in the sender's own thread, and may wait. It returns a reply of up to 2 MB, which
    only that sender can read, or None to decline. An exception declines too. Only its type is
    logged, because its text might hold the secret.
    """

    def talk(line: listener.Caller) -> None:
        hello = line.receive(exchange.MAX_HELLO)
        try:
            session = exchange.Session(recipient, hello)
        except (OSError, DoorsignError) as error:
            _log.error("doorsign: gave no evidence: %s", error)
            return
        line.send(exchange.encode(session.offer))
        delivery = session.open(line.receive(exchange.MAX_SEALED))
        line.admit()
        try:
            reply = take(delivery)
        except Exception as error:
            _log.error("doorsign: taking a secret raised %s", type(error).__name__)
            reply = None
        line.allow(DEADLINE)
        line.send(session.receipt(reply))

    return listener.listening(address, talk)
