"""What a vendor publishes beside the evidence. None of it is trusted until it meets a pin."""

import base64
import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cryptography import x509

from doorsign.attest.certificates import UNREADABLE, Certificate
from doorsign.attest.reading import files_in, limited, read
from doorsign.errors import DoorsignError

MAX_ITEMS = 200

_PEM = re.compile(rb"-----BEGIN (CERTIFICATE|X509 CRL)-----([^-]*)-----END \1-----")


def pem_blocks(text: bytes) -> list[bytes]:
    """Strictly, or dcap-qvl could find one certificate in a block, and we another."""
    blocks = [b"".join(block.split()) for _, block in _PEM.findall(text)]
    if len(blocks) != text.count(b"-----BEGIN"):
        raise DoorsignError("a PEM block is cut short, or is no certificate or revocation list")
    return [base64.b64decode(block, validate=True) for block in blocks]


@dataclass
class Collateral:
    certificates: list[Certificate] = field(default_factory=list)
    revocations: list[x509.CertificateRevocationList] = field(default_factory=list)
    intel: list[dict[str, Any]] = field(default_factory=list)  # in dcap-qvl's JSON
    key_sets: list[list[dict[str, Any]]] = field(default_factory=list)  # of JSON web keys

    @classmethod
    def of(cls, *files: bytes) -> "Collateral":
        """From the contents of PEM, DER and JSON files, in any order."""
        collateral = cls()
        for data in files:
            collateral._add(limited(data, "the collateral"))
        return collateral

    @classmethod
    def load(cls, *paths: str | Path) -> "Collateral":
        """From files, and from folders of them."""
        collateral = cls()
        for file in files_in(paths):
            data = read(file)
            try:
                collateral._add(data)
            except DoorsignError as error:
                raise DoorsignError(f"{file}: {error}") from None
        return collateral

    def supplemented(self, theirs: "Collateral") -> "Collateral":
        """With a recipient's, which can't put older lists in the place of ours."""
        return Collateral(
            self.certificates + theirs.certificates,
            self.revocations + theirs.revocations,
            self.intel or theirs.intel,
            self.key_sets + theirs.key_sets,
        )

    def _add(self, data: bytes) -> None:
        try:
            if data.startswith((b"\x30\x81", b"\x30\x82", b"\x30\x83")):
                self._add_der(data)
            elif data.removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"{"):
                self._add_json(json.loads(data))
            elif blocks := pem_blocks(data):
                for der in blocks[: MAX_ITEMS + 1]:
                    self._add_der(der)
            else:
                raise ValueError
        except DoorsignError:
            raise
        except json.JSONDecodeError as error:
            raise DoorsignError(f"this is not JSON: {error}") from None
        except (*UNREADABLE, RecursionError):
            raise DoorsignError(
                "this is not collateral: give certificates or revocation lists (PEM or DER),"
                " Intel's collateral as JSON, or a JSON web key set. Text must be UTF-8"
            ) from None
        keys = sum(map(len, self.key_sets))
        if len(self.certificates) + len(self.revocations) + len(self.intel) + keys > MAX_ITEMS:
            raise DoorsignError(f"the collateral is over the limit of {MAX_ITEMS} items")

    def _add_der(self, der: bytes) -> None:
        try:
            self.certificates.append(Certificate(der))
        except DoorsignError:
            crl = x509.load_der_x509_crl(der)
            _ = crl.issuer, crl.last_update_utc, crl.next_update_utc  # they are parsed when read
            self.revocations.append(crl)

    def _add_json(self, document: dict[str, Any]) -> None:
        if "tcb_info" in document:
            self.intel.append(document)
            return
        keys = [dict(each) for each in document["keys"]]
        if any("d" in key or "k" in key for key in keys):  # a recipient hands its collateral out
            raise DoorsignError("this key set holds a private key, and collateral is public")
        self.key_sets.append(keys)
