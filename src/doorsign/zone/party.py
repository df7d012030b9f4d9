"""The inventor's and the investor's side."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from typing import Literal

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from doorsign import attest, grants
from doorsign.attest import Collateral, Expectations, exchange, wire
from doorsign.attest.defaults import DEADLINE
from doorsign.attest.sealing import KEY_BYTES
from doorsign.errors import DoorsignError
from doorsign.zone import protocol
from doorsign.zone.brief import Brief
from doorsign.zone.charter import Charter
from doorsign.zone.terms import Deal

Outcome = Literal[
    "verified",  # by `verify`, which sends nothing
    "deal",
    "no deal",  # and never why
    "refused",  # by us, and nothing was sent
    "unreachable",  # and nothing was sent
    "declined",  # by the verified zone, which has no seat for us
]


@dataclass(frozen=True)
class Result:
    """True only if the zone verified, or there is a deal."""

    outcome: Outcome
    verification: attest.Verification | None = None
    charter: Charter | None = None  # only of a zone whose evidence verified
    problem: str = ""
    deal: Deal | None = None

    def __bool__(self) -> bool:
        return self.outcome in ("verified", "deal")


class _Visit(ExitStack):
    def __init__(self, address: str, expect: Expectations, collateral: Collateral | None) -> None:
        super().__init__()
        self._address = wire.Address.parse(address)
        self.challenge = exchange.Challenge(expect, collateral)

    def examine(
        self, write: Callable[[exchange.Offer], bytes], object_to: Callable[[Charter], list[str]]
    ) -> Result:
        """Verify the zone, and seal what `write` returns to it. That is not sent here."""
        try:
            self.line = self.enter_context(wire.connect(self._address, DEADLINE))
            self.line.send(self.challenge.hello)
            welcome = exchange.decode(self.line.receive(), protocol.Welcome)
            found, self.sealed = self.challenge.seal(welcome.offer, write(welcome.offer))
            signer, signed = welcome.offer.key[KEY_BYTES:], protocol.CHARTER + welcome.charter
            if not attest.signed_by(signer, welcome.signature, signed):
                return Result("refused", found, problem="its charter was changed on the way")
            charter = exchange.decode(welcome.charter, Charter)
        except exchange.RefusedError as error:
            return Result("refused", error.verification, problem=str(error))
        except DoorsignError as error:
            return Result("refused", problem=str(error))
        except OSError as error:
            return Result("unreachable", problem=error.strerror or str(error))
        problem = "; ".join(object_to(charter))
        return Result("refused" if problem else "verified", found, charter, problem)

    def hear(self, seconds: float) -> bytes | None:
        self.line.allow(seconds)
        return self.challenge.confirm(self.line.receive())


def verify(
    address: str,
    expect: Expectations,
    collateral: Collateral | None = None,
    *,
    unsafe_outside_model: bool = False,
) -> Result:
    """A zone's fresh evidence and its charter. Only a nonce is sent."""
    with _Visit(address, expect, collateral) as visit:
        return visit.examine(lambda _: b"", lambda found: found.objections(unsafe_outside_model))


def join(
    address: str,
    brief: Brief,
    key: Ed25519PrivateKey,
    expect: Expectations,
    collateral: Collateral | None = None,
    *,
    seated: Callable[[Result], object] = lambda verified: None,
    keep: Callable[[Deal], object] = lambda deal: None,
) -> Result:
    """Verify the zone, seal the brief to it, and wait for the ending.

    `keep` should store the deal. The investor gets it only after the inventor's `keep` returns.
    """
    public = key.public_key().public_bytes_raw()

    def application(offer: exchange.Offer) -> bytes:
        signature = key.sign(protocol.applying(offer, brief))
        return exchange.encode(protocol.Application(brief, public, signature))

    with _Visit(address, expect, collateral) as visit:
        met = visit.examine(
            application, lambda it: brief.objections(it, grants.fingerprint(public))
        )
        if not (met and met.charter):
            return met
        try:
            visit.line.send(visit.sealed)
            if visit.hear(DEADLINE) is None:
                return replace(met, outcome="declined", problem="the seat is no longer free")
            seated(met)
            reply = visit.hear(met.charter.wait + met.charter.seconds + 3 * DEADLINE)
            deal = exchange.decode(reply or protocol.NO_DEAL, Deal)
            if brief.role == "inventor" and not deal.signed.check(expect, collateral):
                return replace(met, outcome="no deal")  # terms that would prove nothing later
        except (OSError, DoorsignError):
            return replace(met, outcome="no deal")
        keep(deal)
        if brief.role == "inventor":
            with suppress(OSError):  # it may have arrived, so the terms must stand
                visit.line.allow(DEADLINE)
                visit.line.send(key.sign(protocol.acknowledging(reply or b"")))
        return replace(met, outcome="deal", deal=deal)
