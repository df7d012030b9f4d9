"""A signed token: an issuer has verified the hardware, and we verify the issuer.

A token never says where its key comes from. The key chains to a pinned root, or the expectations
list its fingerprint.
"""

import base64
import hashlib
import itertools
from abc import abstractmethod
from collections.abc import Generator, Iterable, Iterator, Mapping
from datetime import datetime
from typing import Any, ClassVar

import jwt
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPublicKey
from jwt.algorithms import RSAAlgorithm

from doorsign.attest import certificates, evidence
from doorsign.attest.certificates import Certificate
from doorsign.attest.checks import Check, either, failed, not_checked, passed
from doorsign.attest.collateral import Collateral
from doorsign.attest.expectations import Expectations
from doorsign.errors import DoorsignError
from doorsign.quoting import printable

MIN_BITS = 2048


def claim(claims: object, *path: str) -> Any:
    """A nested claim, or None."""
    for name in path:
        claims = claims.get(name) if isinstance(claims, dict) else None
    return claims


def text(value: object) -> str:
    return printable(value, limit=1024) if isinstance(value, str) else ""


def strings(value: object) -> list[str]:
    """A claim that is one string, or a list of them."""
    return [text(each) for each in (value if isinstance(value, list) else [value]) if text(each)]


def fingerprint(key: RSAPublicKey) -> str:
    der = key.public_bytes(
        serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo
    )
    return hashlib.sha256(der).hexdigest()


def _certificates(x5c: object) -> list[Certificate]:
    try:
        if isinstance(x5c, list) and 0 < len(x5c) <= certificates.MAX_CHAIN:
            return [Certificate(base64.b64decode(each)) for each in x5c]
    except (ValueError, TypeError):
        pass
    raise DoorsignError("x5c is not a short list of certificates")


def _keys(key_sets: Iterable[list[dict[str, Any]]]) -> Iterator[tuple[object, RSAPublicKey]]:
    """The usable keys of the key sets, with their ids. Azure's may be only certificates."""
    for jwk in itertools.chain(*key_sets):
        try:
            if "n" in jwk:
                key = jwt.PyJWK({"kty": jwk["kty"], "n": jwk["n"], "e": jwk["e"]}).key
            else:
                key = _certificates(jwk.get("x5c"))[0].key
        except (jwt.PyJWTError, ValueError, TypeError, KeyError):
            continue
        if isinstance(key, RSAPublicKey):
            yield jwk.get("kid"), key


class Token(evidence.Evidence):
    algorithms: ClassVar[tuple[str, ...]] = ("RS256",)

    def __init__(self, data: bytes, header: Mapping[str, Any], claims: dict[str, Any]) -> None:
        self._data, self._header, self._claims = data, header, claims
        self.issuer, self._audiences = text(claims.get("iss")), strings(claims.get("aud"))

    @abstractmethod
    def appraise(self, expect: Expectations) -> Iterator[Check]:
        """Firmware, debug mode and isolation, by the issuer's word. A missing claim fails."""

    @abstractmethod
    def key_set(self) -> str | None:
        """Where the vendor publishes its keys, if the issuer is the vendor."""

    def pinned_roots(self) -> Mapping[str, str]:
        """Those that this token's own certificates must end at, if any."""
        return {}

    def settings(self, collateral: Collateral) -> dict[str, Any]:
        settings: dict[str, Any] = {"issuer": self.issuer}
        if self._audiences:
            settings["audience"] = self._audiences[0]
        if not self.pinned_roots():
            keys = _keys(self._key_sets(collateral))
            settings["signing_keys"] = sorted({fingerprint(key) for _, key in keys})
        return settings

    def _key_sets(self, collateral: Collateral) -> list[list[dict[str, Any]]]:
        """Those that hold the token's key. The rest are other issuers', who mustn't sign for it."""
        kid = self._header.get("kid")
        return [keys for keys in collateral.key_sets if any(key.get("kid") == kid for key in keys)]

    def examine(
        self, expect: Expectations, collateral: Collateral, at: datetime
    ) -> Iterator[Check]:
        # 1. It is from the expected issuer, and meant for us.
        if not self.issuer or self.issuer != expect.issuer:
            yield failed("chain", f"its issuer is {self.issuer!r}, not {expect.issuer!r}")
        is_addressed = expect.audience or "aud" in self._claims
        if is_addressed and expect.audience not in self._audiences:
            yield failed("chain", f"its audience is {self._audiences}, not {expect.audience!r}")

        # 2. A key that we trust has signed it, with an algorithm that this issuer uses.
        try:
            key = yield from self._key(expect, collateral, at)
        except DoorsignError as error:
            yield failed("chain", str(error))
        else:
            bad = f"it is no {' or '.join(self.algorithms)} signature of this token by that key"
            yield either("signature", self._is_signed_by(key), "the issuer has signed it", bad)
        yield not_checked("revocation", "that is left to the issuer")

        # 3. It is valid by our clock.
        yield from self._dates(at, expect.max_age_seconds)

        # 4. The issuer found the enclave closed to its host.
        yield from self.appraise(expect)

    def _key(
        self, expect: Expectations, collateral: Collateral, at: datetime
    ) -> Generator[Check, None, object]:
        if pins := self.pinned_roots():
            leaf, *others = _certificates(self._header["x5c"])
            path = certificates.chain(leaf, others + collateral.certificates, pins)
            yield passed("chain", f"it ends at the pinned root {pins[path[-1].fingerprint]}")
            yield certificates.dates(path, at)
            return leaf.key
        named = [key for kid, key in _keys(collateral.key_sets) if kid == self._header.get("kid")]
        if not named:
            raise DoorsignError("the collateral lacks the token's key: see `attest collateral`")
        for key in named:
            if fingerprint(key) in expect.signing_keys:
                yield passed("chain", f"{self.issuer} has used a key that the expectations list")
                return key
        raise DoorsignError(f"signing_keys does not list the token's key, {fingerprint(named[0])}")

    def _is_signed_by(self, key: object) -> bool:
        if not isinstance(key, RSAPublicKey) or key.key_size < MIN_BITS:
            return False
        if (algorithm := self._header.get("alg")) not in self.algorithms:
            return False
        try:
            jwk = jwt.PyJWK(RSAAlgorithm.to_jwk(key, as_dict=True), algorithm)
            jwt.api_jws.decode(self._data, jwk, [algorithm])
        except jwt.PyJWTError:
            return False
        return True

    def _dates(self, at: datetime, max_age: int | None) -> Iterator[Check]:
        issued, end = self._claims.get("iat"), self._claims.get("exp")
        times: list[Any] = [issued, self._claims.get("nbf", issued), end]
        if not all(type(each) in (int, float) and 0 < each < 1 << 40 for each in times):
            yield failed("dates", "the token does not say when it was issued and when it expires")
            return
        left = times[2] - at.timestamp()
        good = f"the token is valid for {left:.0f} s more"
        yield either("dates", left > 0, good, f"the token expired {-left:.0f} s ago")
        yield from evidence.age(times[0], at, max_age)
        yield from evidence.age(times[1], at, None)
