"""An enclave for tests and demonstrations. It protects nothing.

Its test root's private key is made from a sentence in this file, so anyone can make its evidence.
That evidence passes only under expectations that say `platform = "simulated"`.
"""

import hashlib
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated

import msgspec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from doorsign.attest import evidence, sealing
from doorsign.attest.checks import Check, either, not_checked, passed
from doorsign.attest.collateral import Collateral
from doorsign.attest.expectations import Expectations
from doorsign.errors import DoorsignError

HEADING = b"DOORSIGN SIMULATED ENCLAVE v1: THIS PROVES NOTHING"
LIFETIME = 300

_TEST_ROOT = Ed25519PrivateKey.from_private_bytes(hashlib.sha256(HEADING).digest())


class _Claims(msgspec.Struct, forbid_unknown_fields=True):
    measurement: Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{64}\Z")]
    debug: bool
    issued: Annotated[int, msgspec.Meta(ge=0, lt=1 << 62)]
    report_data: bytes
    signer: bytes


@dataclass(frozen=True)
class SimulatedEnclave:
    image: str = "doorsign"  # stands for the code: the measurement is its hash
    debug: bool = False
    forged: bool = False  # signs with a key of its own, in place of the test root's
    clock: Callable[[], float] = time.time

    @property
    def measurement(self) -> str:
        return hashlib.sha256(self.image.encode()).hexdigest()

    def expectations(self) -> Expectations:
        return Expectations("simulated", ({"measurement": self.measurement},))

    def attest(self, nonce: bytes, key: bytes) -> tuple[bytes, list[bytes]]:
        signer = Ed25519PrivateKey.generate() if self.forged else _TEST_ROOT
        public, data = signer.public_key().public_bytes_raw(), evidence.report_data(nonce, key)
        claims = _Claims(self.measurement, self.debug, int(self.clock()), data, public)
        body = msgspec.json.encode(claims)
        return b"\n".join((HEADING, body, signer.sign(body).hex().encode(), b"")), []


class Statement(evidence.Evidence):
    platform = "simulated"

    def __init__(self, data: bytes) -> None:
        try:
            heading, self._body, signature = data.splitlines()
            if heading.rstrip() != HEADING:
                raise ValueError
            self._signature = bytes.fromhex(signature.decode())
            self._claims = msgspec.json.decode(self._body, type=_Claims)
        except (ValueError, RecursionError):
            raise DoorsignError("this simulated evidence is cut short or broken") from None
        self.measurements = {"measurement": self._claims.measurement}
        self.report_data = self._claims.report_data

    def examine(
        self, expect: Expectations, collateral: Collateral, at: datetime
    ) -> Iterator[Check]:
        claims = self._claims
        is_signed = sealing.is_signed(claims.signer, self._signature, self._body)
        yield either("signature", is_signed, "it matches", "it does not match the statement")
        is_root = claims.signer == _TEST_ROOT.public_key().public_bytes_raw()
        good = "it ends at doorsign's test root, whose key is public"
        yield either("chain", is_root, good, "the signer is not doorsign's test root")
        yield passed("dates", f"it is at most {LIFETIME} s old")
        yield from evidence.age(claims.issued, at, LIFETIME)
        yield evidence.debug(not claims.debug)
        for name in "revocation", "firmware", "isolation":
            yield not_checked(name, "a simulated enclave has none")
