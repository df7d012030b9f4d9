"""One secret's journey, as four messages. Nothing here holds a socket.

    sender                                     recipient
    Challenge.hello: a fresh nonce         ->
                                           <-  Session.offer: keys, and evidence that binds both
    Challenge.seal: the secret, sealed     ->  Session.open
    Challenge.confirm                      <-  Session.receipt, sealed back

The key that the secret is sealed to lasts for one exchange, so a recording of the third message
opens nowhere. The receipt is sealed to a key that travelled beside the secret, so only someone who
opened the secret can write it.
"""

import re
import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated, Literal, Protocol, TypeVar

import msgspec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from doorsign.attest import sealing
from doorsign.attest.checks import Verification, failed
from doorsign.attest.collateral import MAX_ITEMS, Collateral
from doorsign.attest.defaults import DEADLINE
from doorsign.attest.evidence import NONCE_BYTES
from doorsign.attest.expectations import Expectations
from doorsign.attest.reading import limited
from doorsign.attest.sealing import KEY_BYTES
from doorsign.attest.verifier import parse, reader, verify
from doorsign.errors import DoorsignError

NAME = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}"
MAX_HELLO, MAX_SEALED = 1024, 1_400_000  # the second holds a secret of 1 MB, in base64
MAX_OFFERED = 500_000  # of evidence and collateral, so that a zone's terms stay under 1 MB

_SECRET, _RECEIPT, _SIGNED = (b"doorsign %b v1\0" % w for w in (b"secret", b"receipt", b"signed"))

T = TypeVar("T")


class _Hello(msgspec.Struct):
    doorsign: Literal[1]
    nonce: Annotated[bytes, msgspec.Meta(min_length=NONCE_BYTES, max_length=NONCE_BYTES)]


class Offer(msgspec.Struct, frozen=True):
    evidence: bytes
    # An X25519 key for this exchange, then the recipient's Ed25519 key.
    key: Annotated[bytes, msgspec.Meta(min_length=2 * KEY_BYTES, max_length=2 * KEY_BYTES)]
    collateral: Annotated[list[bytes], msgspec.Meta(max_length=MAX_ITEMS)] = []


class _Parcel(msgspec.Struct):
    name: Annotated[str, msgspec.Meta(pattern=rf"\A{NAME}\Z")]
    secret: bytes
    reply_to: bytes
    token: bytes  # which only someone who opened the parcel can repeat


class _Receipt(msgspec.Struct):
    token: bytes
    reply: bytes | None  # None if the recipient declined


def encode(message: msgspec.Struct) -> bytes:
    return msgspec.json.encode(message)


def decode(data: bytes, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(data, type=kind)
    except (ValueError, RecursionError):
        raise DoorsignError(
            "the other side does not speak doorsign's protocol, version 1"
        ) from None


def check_name(name: str) -> str:
    if not re.fullmatch(NAME, name):
        raise DoorsignError(f"{name!r:.80} is no name: use up to 64 letters, digits, _, . and -")
    return name


class Enclave(Protocol):
    def attest(self, nonce: bytes, key: bytes) -> tuple[bytes, list[bytes]]:
        """Evidence that binds both, and any collateral that the platform hands out with it."""


@dataclass(frozen=True)
class Delivery:
    """From anyone at all: sealing to a public key says nothing about who did it."""

    name: str
    secret: bytes = field(repr=False)


class Recipient:
    """The enclave's side. Its keys are made here, and never leave memory."""

    def __init__(self, enclave: Enclave, collateral: Sequence[bytes] = ()) -> None:
        self._enclave, self._collateral = enclave, list(collateral)
        self._signing = Ed25519PrivateKey.generate()
        self.signer = self._signing.public_key().public_bytes_raw()

    def attest(self, nonce: bytes, key: bytes) -> tuple[bytes, list[bytes]]:
        """The enclave's evidence, with its collateral and ours."""
        evidence, supplied = self._enclave.attest(nonce, key)
        return evidence, supplied + self._collateral

    def sign(self, message: bytes) -> bytes:
        """A signature for `signed_by`."""
        return self._signing.sign(_SIGNED + message)


def signed_by(signer: bytes, signature: bytes, message: bytes) -> bool:
    """Whether the recipient whose evidence bound `signer` has signed the message."""
    return sealing.is_signed(signer, signature, _SIGNED + message)


def trial(enclave: Enclave) -> bytes:
    """Evidence for nobody. It raises now, and not when a sender comes, if none could read it."""
    evidence, collateral = enclave.attest(bytes(NONCE_BYTES), b"no key")
    parse(evidence)
    Collateral.of(*collateral)
    if len(evidence) + sum(map(len, collateral)) > MAX_OFFERED:
        raise DoorsignError("the collateral to hand out is over the limit of 500 kB")
    return evidence


class Session:
    """The recipient's side of one exchange."""

    def __init__(self, recipient: Recipient, hello: bytes) -> None:
        nonce, private = decode(hello, _Hello).nonce, X25519PrivateKey.generate()
        key = private.public_key().public_bytes_raw() + recipient.signer
        evidence, collateral = recipient.attest(nonce, key)
        self.offer, self._context = Offer(evidence, key, collateral), nonce + key
        self._private: X25519PrivateKey | None = private

    def open(self, sealed: bytes) -> Delivery:
        private, self._private = self._private, None
        if private is None:
            raise DoorsignError("an exchange carries one secret")
        parcel = decode(sealing.unseal(sealed, private, _SECRET + self._context), _Parcel)
        self._reply_to, self._token = parcel.reply_to, parcel.token
        return Delivery(parcel.name, limited(parcel.secret, "the secret"))

    def receipt(self, reply: bytes | None) -> bytes:
        """After `open`. None declines the secret."""
        receipt = encode(_Receipt(self._token, reply))
        return sealing.seal(receipt, self._reply_to, _RECEIPT + self._context)


class RefusedError(DoorsignError):
    def __init__(self, verification: Verification) -> None:
        super().__init__(f"the evidence failed: {', '.join(verification.failures)}")
        self.verification = verification


class Challenge:
    """The sender's side. It takes one offer, good or bad, and only before its deadline."""

    def __init__(
        self, expect: Expectations, collateral: Collateral | None = None, seconds: float = DEADLINE
    ) -> None:
        reader(expect.platform)  # an extra that we lack must not be taken for their failure
        self._expect, self._collateral = expect, collateral or Collateral()
        self._deadline = time.monotonic() + seconds
        self._reply_key, self._token = X25519PrivateKey.generate(), secrets.token_bytes(32)
        self._unused = [True]  # popped, so that two threads can't both be first
        self.nonce = secrets.token_bytes(NONCE_BYTES)
        self.hello = encode(_Hello(1, self.nonce))

    def seal(self, offer: Offer, secret: bytes, name: str = "secret") -> tuple[Verification, bytes]:
        """Raises RefusedError, unless the offer verifies."""
        reply_to = self._reply_key.public_key().public_bytes_raw()
        parcel = _Parcel(check_name(name), limited(secret, "the secret"), reply_to, self._token)
        if not (verification := self._judge(offer)):
            raise RefusedError(verification)
        self._context = self.nonce + offer.key
        sealed = sealing.seal(encode(parcel), offer.key[:KEY_BYTES], _SECRET + self._context)
        return verification, sealed

    def _judge(self, offer: Offer) -> Verification:
        try:
            self._unused.pop()
        except IndexError:
            return Verification.of("unknown", [failed("nonce", "it has been used already")])
        try:
            collateral = self._collateral.supplemented(Collateral.of(*offer.collateral))
            found = verify(
                offer.evidence, self._expect, collateral, nonce=self.nonce, key=offer.key
            )
        except DoorsignError as error:
            return Verification.of("unknown", [failed("platform", str(error))])
        if time.monotonic() > self._deadline:
            late = failed("nonce", "the answer came after its deadline")
            return Verification.of(found.platform, [*found.checks, late])
        return found

    def confirm(self, sealed: bytes) -> bytes | None:
        """After `seal`: the recipient's reply, or None if it declined the secret."""
        opened = sealing.unseal(sealed, self._reply_key, _RECEIPT + self._context)
        receipt = decode(opened, _Receipt)
        if not secrets.compare_digest(receipt.token, self._token):
            raise DoorsignError("the receipt is not from the recipient")
        return receipt.reply
