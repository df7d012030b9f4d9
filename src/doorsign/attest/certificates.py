"""Certificates, the path from one to a pinned root, and its dates and revocation."""

import hashlib
import warnings
from collections.abc import Container, Iterable, Sequence
from datetime import datetime
from typing import TypeVar

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, padding, rsa
from cryptography.hazmat.primitives.asymmetric.types import CertificatePublicKeyTypes
from cryptography.hazmat.primitives.asymmetric.utils import encode_dss_signature

from doorsign.attest.checks import Check, failed, not_checked, passed
from doorsign.errors import DoorsignError

MAX_CHAIN = 8
UNREADABLE = (
    ValueError,
    LookupError,
    TypeError,
    UserWarning,  # about a malformed field, where warnings are errors
    UnsupportedAlgorithm,
    x509.DuplicateExtension,
    x509.InvalidVersion,
    x509.UnsupportedGeneralNameType,
)

E = TypeVar("E", bound=x509.ExtensionType)

# `cryptography` remarks on odd fields as we read them, but the signature is what decides. This
# filter is for our own modules only. `catch_warnings` would not be safe in a server's threads.
warnings.filterwarnings("ignore", category=UserWarning, module=r"doorsign\.attest\.")


class Certificate:
    """A certificate, whose serial number may be 0.

    Every VCEK's is. RFC 5280 forbids that, and `cryptography` has announced that it will refuse
    to load one. So it loads a copy numbered 1, and the signature is checked over the original.
    """

    def __init__(self, der: bytes) -> None:
        self.der = der
        self.fingerprint = hashlib.sha256(der).hexdigest()
        try:
            start, _ = _contents(der, 0)
            fields, end = _contents(der, start)
            self._signed = der[start:end]
            first, last = _contents(der, _contents(der, fields)[1])  # after the version
            self.serial = int.from_bytes(der[first:last], signed=True)
            self._parsed = x509.load_der_x509_certificate(
                der if self.serial > 0 else der[:first] + b"\x01" + der[first + 1 :]
            )
            self.subject, self.issuer = self._parsed.subject, self._parsed.issuer
            self.start = self._parsed.not_valid_before_utc
            self.end = self._parsed.not_valid_after_utc
            self.extensions = self._parsed.extensions
            self.key = self._parsed.public_key()
        except UNREADABLE:
            raise DoorsignError("a certificate is not well-formed X.509") from None

    @property
    def name(self) -> str:
        return _common_name(self.subject)

    def extension(self, kind: type[E]) -> E | None:
        return next((each.value for each in self.extensions if isinstance(each.value, kind)), None)

    def is_signed_by(self, issuer: "Certificate") -> bool:
        if self.issuer != issuer.subject:
            return False
        try:
            scheme = self._parsed.signature_algorithm_parameters
            digest = self._parsed.signature_hash_algorithm
            if not isinstance(digest, hashes.SHA256 | hashes.SHA384 | hashes.SHA512):
                return False
            match issuer.key, scheme:
                case rsa.RSAPublicKey() as key, padding.PSS() | padding.PKCS1v15() as padded:
                    key.verify(self._parsed.signature, self._signed, padded, digest)
                case ec.EllipticCurvePublicKey() as point, ec.ECDSA() as ecdsa:
                    point.verify(self._parsed.signature, self._signed, ecdsa)
                case _:
                    return False
        except (InvalidSignature, *UNREADABLE):
            return False
        return True


def _common_name(name: x509.Name) -> str:
    names = name.get_attributes_for_oid(x509.NameOID.COMMON_NAME)
    return str(names[0].value) if names else "a certificate with no name"


def _contents(der: bytes, at: int) -> tuple[int, int]:
    """Where the contents of the DER element at `at` start and end."""
    length, start = der[at + 1], at + 2
    if length < 0x80:
        return start, start + length
    size = length - 0x80
    return start + size, start + size + int.from_bytes(der[start : start + size])


def signed_p384(key: CertificatePublicKeyTypes, r: int, s: int, message: bytes) -> bool:
    if not isinstance(key, ec.EllipticCurvePublicKey) or not isinstance(key.curve, ec.SECP384R1):
        return False
    try:
        key.verify(encode_dss_signature(r, s), message, ec.ECDSA(hashes.SHA384()))
    except InvalidSignature:
        return False
    return True


def chain(
    leaf: Certificate, others: Sequence[Certificate], pins: Container[str]
) -> list[Certificate]:
    """The path from `leaf` to a pinned root. Raises DoorsignError, which says where it breaks."""
    path = [leaf]
    while (last := path[-1]).fingerprint not in pins:
        if last.issuer == last.subject:
            raise DoorsignError(f"it ends at {last.name}, which is not a pinned root")
        if len(path) == MAX_CHAIN:
            raise DoorsignError(f"it is longer than {MAX_CHAIN} certificates")
        pinned_first = sorted(others, key=lambda other: other.fingerprint not in pins)
        issuer = next(filter(last.is_signed_by, pinned_first), None)
        if issuer is None:
            raise DoorsignError(
                f"none of the certificates given has signed {last.name}, which names"
                f" {_common_name(last.issuer)} as its issuer"
            )
        path.append(issuer)
    for depth, certificate in enumerate(path):
        if fault := _unfit(certificate, depth):
            raise DoorsignError(f"{certificate.name} {fault}")
    return path


def _unfit(certificate: Certificate, depth: int) -> str:
    """Why a certificate can't stand `depth` steps above the leaf, if it can't."""
    limits = certificate.extension(x509.BasicConstraints) or x509.BasicConstraints(False, None)
    usage = certificate.extension(x509.KeyUsage)
    understood = x509.BasicConstraints | x509.KeyUsage | x509.SubjectAlternativeName
    if any(e.critical and not isinstance(e.value, understood) for e in certificate.extensions):
        return "has a critical extension that is unknown here"
    if depth == 0:
        unfit = limits.ca or (usage and not usage.digital_signature)
        return "may not sign evidence" if unfit else ""
    if not limits.ca or (usage and not usage.key_cert_sign):
        return "may not sign certificates"
    if limits.path_length is not None and depth - 1 > limits.path_length:
        return "has more authorities below it than it may"
    return ""


def when(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M:%S} UTC"


def dates(path: Sequence[Certificate], at: datetime) -> Check:
    for certificate in path:
        if at < certificate.start:
            return failed(
                "dates", f"{certificate.name} is not valid until {when(certificate.start)}"
            )
        if at > certificate.end:
            return failed("dates", f"{certificate.name} expired at {when(certificate.end)}")
    return passed("dates", f"every certificate is valid, until {when(min(c.end for c in path))}")


def is_listed(certificate: Certificate, crl: x509.CertificateRevocationList) -> bool:
    return crl.get_revoked_certificate_by_serial_number(certificate.serial) is not None


def is_current(crl: x509.CertificateRevocationList, at: datetime) -> bool:
    return crl.last_update_utc <= at <= (crl.next_update_utc or at)


def revocation(
    path: Sequence[Certificate], lists: Iterable[x509.CertificateRevocationList], at: datetime
) -> Check:
    """Whether the root has revoked the certificate below it. Any list can revoke, however old."""
    *_, issued, root = path
    assert isinstance(root.key, rsa.RSAPublicKey | ec.EllipticCurvePublicKey)
    its_own = [crl for crl in lists if crl.issuer == root.subject]
    if not its_own:
        return not_checked("revocation", f"the collateral has no revocation list from {root.name}")
    for crl in its_own:
        if not crl.is_signature_valid(root.key):
            return failed("revocation", f"a revocation list is not signed by {root.name}")
        if is_listed(issued, crl):
            return failed("revocation", f"{issued.name} is revoked")
    if not any(is_current(crl, at) for crl in its_own):
        return failed("revocation", f"the revocation list is not current at {when(at)}")
    return passed("revocation", f"{issued.name} is not on the current list from {root.name}")
