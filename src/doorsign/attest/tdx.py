"""Intel TDX: quotes of versions 4 and 5. dcap-qvl verifies what Intel has signed."""

import base64
import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from itertools import product
from typing import Any

import dcap_qvl  # type: ignore[import-untyped]
from cryptography import x509

from doorsign.attest import certificates, evidence, roots
from doorsign.attest.checks import Check, failed, passed
from doorsign.attest.collateral import Collateral, pem_blocks
from doorsign.attest.expectations import Expectations
from doorsign.errors import DoorsignError

_UNDER_DEBUG = 0xFF  # in the first byte of the TD's attributes
_RATINGS, _LISTS = ("tcb_info", "qe_identity"), ("root_ca_crl", "pck_crl")

# dcap-qvl stops at its first failure, and tells which only in words. Any other is the chain's.
_BLAME = {
    "dates": r"expired|future|notvalidyet",
    "debug": r"debug",
    "isolation": r"sept_ve|td attributes|service.td|migrat",
    "firmware": r"tcb level|tcb status|tdx module|svn",
    "revocation": r"revo[ck]|crl",
    "signature": r"report signature|qe.report",
}


def _for_dcap(documents: dict[str, Any], root: bytes) -> Any:
    """Only Intel's documents, with no authority between each one's signer and the root.

    dcap-qvl takes any signer that leads to the root, so a key taken from one processor could rate
    every other. It would also take a PCK certificate from here, in place of the quote's own, which
    is the one that we look for in the other revocation lists.
    """
    form = b"-----BEGIN CERTIFICATE-----\n%b-----END CERTIFICATE-----\n"
    given = {name: documents.get(name) for name in (*_LISTS, "pck_crl_issuer_chain")}
    for name in _RATINGS:
        path = (form % base64.encodebytes(der) for der in (*_signer(documents, name), root))
        given[f"{name}_issuer_chain"] = b"".join(path).decode()
        given |= {part: documents.get(part) for part in (name, f"{name}_signature")}
    return dcap_qvl.QuoteCollateralV3.from_json(json.dumps(given))


def _signer(documents: dict[str, Any], name: str) -> list[bytes]:
    return pem_blocks(str(documents.get(f"{name}_issuer_chain")).encode())[:1]


def _lists(*intel: dict[str, Any]) -> list[x509.CertificateRevocationList]:
    held = {documents[name] for documents in intel for name in _LISTS}
    return [x509.load_der_x509_crl(bytes.fromhex(each)) for each in held]


def _in_words(error: Exception) -> str:
    def when(match: re.Match[str]) -> str:
        return certificates.when(datetime.fromtimestamp(int(match[1]), UTC))

    cause = " ".join(str(error).removeprefix("Verification failed: ").split())
    return re.sub(r"UnixTime\((\d{1,11})\)", when, cause)


class Quote(evidence.Evidence):
    platform = "tdx"

    def __init__(self, data: bytes) -> None:
        self._data = data
        try:
            self._quote = dcap_qvl.parse_quote(data)
        except ValueError:
            raise DoorsignError(
                "this starts like a TDX quote, but is cut short or broken"
            ) from None
        report = self._quote.report
        if not self._quote.is_tdx() or isinstance(report, dcap_qvl.SgxEnclaveReport):
            raise DoorsignError("this is an SGX quote, and only TDX is supported")
        self._attributes = report.td_attributes
        self.report_data = report.report_data
        self.measurements = {
            "mrtd": report.mr_td.hex(),
            **{f"rtmr{n}": getattr(report, f"rt_mr{n}").hex() for n in range(4)},
            "mrconfigid": report.mr_config_id.hex(),
        }

    def family(self) -> tuple[str, str]:
        """The processor's FMSPC, and the authority that certified it: platform or processor."""
        try:
            return self._quote.fmspc(), self._quote.ca()
        except ValueError:
            raise DoorsignError("the quote holds no readable PCK certificate") from None

    def settings(self, collateral: Collateral) -> dict[str, Any]:
        return {"tcb_statuses": ["UpToDate"]}

    def examine(
        self, expect: Expectations, collateral: Collateral, at: datetime
    ) -> Iterator[Check]:
        # 1. The host can't look inside.
        yield evidence.debug(not self._attributes[0] & _UNDER_DEBUG)

        # 2. There is collateral for this family of processors, under Intel's pinned root.
        try:
            documents, root = self._collateral(collateral, at)
        except DoorsignError as error:
            yield failed("chain", str(error))
            return

        # 3. The chains, both revocation lists, the TCB information, the quoting enclave, the TDX
        #    module, the TD's attributes and the quote's signature hold, and are current.
        now = max(int(at.timestamp()), 0)
        policy = dcap_qvl.QuotePolicy.claims_only(now)  # step 5 is the policy
        try:
            parsed = _for_dcap(documents, root)
            claims = dcap_qvl.QuoteVerifier(root).verify_with_policy(
                self._data, parsed, now, policy
            )
        except (ValueError, RecursionError) as error:
            cause = _in_words(error)
            blamed = (name for name, words in _BLAME.items() if re.search(words, cause, re.I))
            said = failed(next(blamed, "chain"), f"dcap-qvl says: {cause}")
            if said.name == "chain":  # it has the same words for forged, expired and revoked
                with suppress(*certificates.UNREADABLE):
                    said = next(self._lapses(documents, _lists(documents), at), said)
            yield said
            return
        yield passed("signature", "Intel's quoting enclave has signed the quote")
        yield passed("chain", "it ends at Intel's pinned root")
        yield passed("dates", "the certificates and the collateral are valid")
        yield passed("revocation", "no certificate is on Intel's current lists")
        yield passed("isolation", "the TD's attributes are those of production")

        # 4. Its lists had been issued by then. No other list revokes it: any can, however old.
        others = [each for each in collateral.intel if each is not documents]
        try:
            yield from self._lapses(documents, collateral.revocations + _lists(*others), at)
        except certificates.UNREADABLE:
            yield failed("chain", "a certificate or a revocation list can't be read")

        # 5. Intel's verdict on the firmware is one that we allow, and recent enough.
        tcb = json.loads(claims.to_json())["tcb"]
        yield evidence.firmware_status(tcb["status"], expect)
        if (number := tcb["eval_data_number"]) < (least := expect.min_tcb_evaluation):
            yield failed("firmware", f"Intel's rating is from evaluation {number}, before {least}")

    def _lapses(
        self, documents: dict[str, Any], lists: list[x509.CertificateRevocationList], at: datetime
    ) -> Iterator[Check]:
        """Only ever failures, so no signature needs a check here."""
        if not all(certificates.is_current(crl, at) for crl in _lists(documents)):
            yield failed("dates", f"a revocation list is not current at {certificates.when(at)}")
        if not lists:
            return
        chain = pem_blocks(self._quote.cert_chain_pem_bytes() or b"")  # whatever lies around them
        signers = (der for name in _RATINGS for der in _signer(documents, name))
        relied_on = Collateral.of(*chain, *signers).certificates
        if (dates := certificates.dates(relied_on, at)).outcome == "failed":
            yield dates
        for each, crl in product(relied_on, lists):
            if each.issuer == crl.issuer and certificates.is_listed(each, crl):
                yield failed("revocation", f"{each.name} is revoked")

    def _collateral(self, collateral: Collateral, at: datetime) -> tuple[dict[str, Any], bytes]:
        """The latest documents for this family that had been issued by then, and their root."""
        fmspc, _ = self.family()
        ranked = []
        for documents in collateral.intel:
            try:
                tcb = json.loads(documents["tcb_info"])
                issued = datetime.fromisoformat(tcb["issueDate"])
                if tcb["fmspc"].upper() == fmspc:
                    chain = pem_blocks(documents["tcb_info_issuer_chain"].encode())
                    ranked.append(((issued <= at, issued), documents, chain))
            except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
                raise DoorsignError("the collateral's TCB information can't be read") from None
        if not ranked:
            raise DoorsignError(
                f"there is no collateral for FMSPC {fmspc}: see `attest collateral`"
            )
        _, documents, chain = max(ranked, key=lambda each: each[0])
        for der in chain + [each.der for each in collateral.certificates]:
            if hashlib.sha256(der).hexdigest() in roots.INTEL:
                return documents, der
        raise DoorsignError("the collateral does not end at Intel's pinned root")
