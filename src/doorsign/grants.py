"""A grant: an owner's signed word that one user may use some targets for a while.

    dsg1.PAYLOAD.PROOF

Both parts are unpadded base64url. PAYLOAD is JSON. PROOF is the Ed25519 public key, and then its
signature of everything before the last dot. Tokens outlive releases: another layout needs another
prefix.
"""

import base64
import hashlib
import re
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Annotated, NamedTuple

import msgspec

from doorsign.errors import DoorsignError
from doorsign.quoting import printable
from doorsign.target import Target

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

PREFIX = "dsg1."
LONGEST = timedelta(days=1)
SKEW = timedelta(minutes=1)  # by which the signer's clock may be ahead
MAX_TOKEN = 4096
MAX_TEXT = 1 << 14  # that it is pasted in
KEY_PREFIX = b"\0\0\0\x0bssh-ed25519\0\0\0\x20"  # of a public key in OpenSSH's form (RFC 8709 §4)

_STAMP = "%Y-%m-%dT%H:%M:%SZ"
_TOKEN = re.compile(re.escape(PREFIX) + r"[\w-]+\.[\w-]{128}", re.ASCII)
_WRAPPING = re.compile(r"[\s>\xad\u200b]")  # which mail and chat programs put in a long word

Time = Annotated[int, msgspec.Meta(ge=0, le=2**37)]


class _Payload(msgspec.Struct, forbid_unknown_fields=True):
    user: str
    targets: list[str]
    start: Time
    until: Time
    why: str


class Grant(NamedTuple):
    """One whose signature holds. The caller is to check its owner and its time."""

    id: str
    owner: str  # the fingerprint of the key that signed it
    user: str
    targets: tuple[Target, ...]
    start: datetime
    until: datetime
    why: str

    @property
    def terms(self) -> dict[str, object]:
        """For JSON."""
        times = {"start": f"{self.start:{_STAMP}}", "until": f"{self.until:{_STAMP}}"}
        return self._asdict() | times | {"targets": list(map(_place, self.targets))}

    def __str__(self) -> str:
        places = ", ".join(map(_place, self.targets))
        terms = f"{self.user} may use {places} until {self.until:{_STAMP}}, for {self.why!r}"
        return printable(f"Grant {self.id}: {terms}. Signed by {self.owner}", limit=MAX_TOKEN)

    def check_time(self, now: datetime) -> None:
        if now >= self.until:
            raise DoorsignError(f"the grant ended at {self.until:{_STAMP}}")
        if now < self.start - SKEW:
            raise DoorsignError("the grant was signed in the future: check both machines' clocks")


def fingerprint(public_key: bytes) -> str:
    """As `ssh-keygen -l` prints it."""
    digest = hashlib.sha256(KEY_PREFIX + public_key).digest()
    return "SHA256:" + base64.b64encode(digest).decode().rstrip("=")


def sign(key: "Ed25519PrivateKey", user: str, targets: list[str], seconds: float, why: str) -> str:
    """Raises DoorsignError for anything that `read` would refuse."""
    now = int(datetime.now(UTC).timestamp())
    if {*user} & {*"*?"}:
        raise DoorsignError("a grant is for one user, with no wildcard")
    parsed = list(map(Target.parse, targets))
    if any(target.user not in (None, user) for target in parsed):
        raise DoorsignError("a target's URL names another user than the grant's")
    if re.search("[\ud800-\udfff]", user + why):
        raise DoorsignError("a grant's user and reason must be UTF-8")
    payload = _Payload(user, list(map(_place, parsed)), now, now + int(seconds), why)
    signed = PREFIX + _encode(msgspec.json.encode(payload))
    proof = key.public_key().public_bytes_raw() + key.sign(signed.encode())
    read(token := f"{signed}.{_encode(proof)}")
    return token


def find(text: str) -> str:
    """The one token in a pasted text, where it may be quoted or wrapped. Raises DoorsignError."""
    tokens: set[str] = set(_TOKEN.findall(_WRAPPING.sub("", text[:MAX_TEXT])))
    if len(text) > MAX_TEXT or any(len(token) > MAX_TOKEN for token in tokens):
        raise DoorsignError(f"a grant may be {MAX_TOKEN} characters at most, in {MAX_TEXT} of text")
    if len(tokens) > 1:
        raise DoorsignError("there are several grants in this: give one at a time")
    if not tokens:
        hint = ". It looks like UTF-16: save it as UTF-8" * ("\0" in text)
        raise DoorsignError(
            f"this is not a whole grant: one starts {PREFIX} and has three parts{hint}"
        )
    return tokens.pop()


def read(text: str) -> Grant:
    """The grant whose token is in a text. Raises DoorsignError."""
    from cryptography.exceptions import InvalidSignature
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

    # 1. Its form.
    signed, _, encoded_proof = find(text).rpartition(".")
    # 2. Its signature, before anything in it is believed.
    proof = _decode(encoded_proof)
    try:
        Ed25519PublicKey.from_public_bytes(proof[:32]).verify(proof[32:], signed.encode())
    except InvalidSignature:
        raise DoorsignError("the grant's signature is wrong: it was changed or damaged") from None
    # 3. Its terms.
    try:
        payload = msgspec.json.decode(_decode(signed.removeprefix(PREFIX)), type=_Payload)
    except (ValueError, msgspec.DecodeError) as error:
        raise DoorsignError(f"the grant's terms can't be read: {error}") from None
    start, until = (datetime.fromtimestamp(time, UTC) for time in (payload.start, payload.until))
    if not timedelta() < until - start <= LONGEST:
        raise DoorsignError("a grant lasts between a second and a day")
    if not (payload.user and payload.targets and payload.why.strip()):
        raise DoorsignError("a grant names a user, a target and a reason")
    targets = tuple(map(_target, payload.targets))
    name = hashlib.sha256(proof).hexdigest()[:16]
    return Grant(name, fingerprint(proof[:32]), payload.user, targets, start, until, payload.why)


def _target(url: str) -> Target:
    """With no user and no last slash, whoever wrote it."""
    place = _place(target := Target.parse(url))
    return target if place == url else Target.parse(place)


def _place(target: Target) -> str:
    """A grant covers a server or a site's first segment, so it mustn't seem to cover less."""
    if target.path.strip("/") != target.section:
        whole = f"{target}/{target.section}".rstrip("/")
        raise DoorsignError(f"a grant would cover all of {whole}: name that, if you mean it")
    return f"{target}/{target.path.strip('/')}".rstrip("/")


def _encode(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def _decode(text: str) -> bytes:
    return base64.urlsafe_b64decode(text + "==")
