"""What a deal releases. Terms outlive releases: another field needs another `v`."""

import hashlib
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Annotated, Literal

import msgspec

from doorsign import attest
from doorsign.attest.exchange import RefusedError
from doorsign.attest.reading import text
from doorsign.errors import DoorsignError
from doorsign.quoting import printable
from doorsign.zone.charter import Charter

_LATER = timedelta(seconds=5)  # a certificate may be issued for the evidence, just after the terms


class Terms(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The price is the only thing here that a model had a hand in."""

    price: int
    invention_sha256: str
    time: Annotated[datetime, msgspec.Meta(tz=True)]
    charter: Charter

    @property
    def digest(self) -> bytes:
        in_utc = msgspec.structs.replace(self, time=self.time.astimezone(UTC))
        return hashlib.sha256(b"doorsign terms v1\0" + msgspec.json.encode(in_utc)).digest()

    def __str__(self) -> str:
        return (
            f"{'price':13} {self.price:,} {self.charter.currency}\n"
            f"{'invention':13} SHA-256 {printable(self.invention_sha256)}\n"
            f"{'time':13} {self.time.isoformat()}\n{self.charter}"
        )


@dataclass(frozen=True)
class Finding:
    """True only if the terms are genuine."""

    verification: attest.Verification
    faults: list[str]

    def __bool__(self) -> bool:
        return not self.faults


class SignedTerms(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    v: Literal[1]
    terms: Terms
    signer: bytes
    signature: bytes  # of the digest
    evidence: bytes  # with the digest as its nonce, and the signer as its key
    collateral: list[bytes]

    @classmethod
    def parse(cls, data: bytes) -> "SignedTerms":
        try:
            return msgspec.json.decode(text(data, "the file"), type=cls)
        except (ValueError, RecursionError) as error:
            cause = printable(str(error))
            raise DoorsignError(f"these are not a zone's terms, version 1: {cause}") from None

    def as_file(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self)) + b"\n"

    def check(
        self,
        expect: attest.Expectations,
        collateral: attest.Collateral | None = None,
        *,
        invention: bytes | None = None,
    ) -> Finding:
        """The evidence is verified as of the terms' own time."""
        terms = self.terms
        if not 2000 < terms.time.year < 9999:
            raise DoorsignError("the terms' time is out of range")
        known = (collateral or attest.Collateral()).supplemented(
            attest.Collateral.of(*self.collateral)
        )
        at = terms.time + _LATER
        found = attest.verify(
            self.evidence, expect, known, at=at, nonce=terms.digest, key=self.signer
        )
        faults = [] if found else [str(RefusedError(found))]
        if not attest.signed_by(self.signer, self.signature, terms.digest):
            faults.append("the terms were changed after they were signed")
        if invention is not None and _sha256(invention) != terms.invention_sha256:
            faults.append("that is not the invention that was sold")
        return Finding(found, faults)


class Deal(msgspec.Struct, frozen=True):
    signed: SignedTerms
    invention: bytes

    def __repr__(self) -> str:
        return f"<a deal at {self.signed.terms.price}>"


def sign(price: int, invention: bytes, charter: Charter, zone: attest.Recipient) -> SignedTerms:
    terms = Terms(price, _sha256(invention), datetime.now(UTC).replace(microsecond=0), charter)
    evidence, collateral = zone.attest(terms.digest, zone.signer)
    return SignedTerms(1, terms, zone.signer, zone.sign(terms.digest), evidence, collateral)


def _sha256(invention: bytes) -> str:
    return hashlib.sha256(invention).hexdigest()
