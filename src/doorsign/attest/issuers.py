"""What the claims of Confidential Space, Azure Attestation and Intel Trust Authority mean."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

import jwt

from doorsign.attest import evidence, roots
from doorsign.attest.checks import Check, either, failed
from doorsign.attest.collateral import Collateral
from doorsign.attest.expectations import COMPONENTS, SHAPES, Expectations
from doorsign.attest.tokens import Token, claim, strings, text
from doorsign.errors import DoorsignError

_GOOGLE = "https://confidentialcomputing.googleapis.com"
_GOOGLE_KEYS = (
    "https://www.googleapis.com/service_accounts/v1/metadata/jwk"
    "/signer@confidentialspace-sign.iam.gserviceaccount.com"
)
_INTEL = "https://portal.trustauthority.intel.com"
_MIGRATABLE = 1 << 29  # in a TD's attributes


def token(data: bytes) -> Token:
    try:
        if not re.fullmatch(rb"[\w-]*\.[\w-]*\.[\w-]*", data):
            raise ValueError
        parts = jwt.decode_complete(data, options={"verify_signature": False})
        json.dumps([[[parts["payload"]]]])  # it is not nested too deeply to be written again
    except (jwt.PyJWTError, ValueError, RecursionError):
        raise DoorsignError("this starts like a signed token, but is cut short or broken") from None
    header, claims = parts["header"], parts["payload"]
    if "swname" in claims:
        return ConfidentialSpace(data, header, claims)
    if "x-ms-attestation-type" in claims:
        return Azure(data, header, claims)
    if "tdx_mrtd" in claims or claim(claims, "tdx", "tdx_mrtd"):
        return TrustAuthority(data, header, claims)
    raise DoorsignError(
        "this token is not from Confidential Space, Azure Attestation or, about TDX, from Intel"
        " Trust Authority"
    )


def _bytes(value: object) -> bytes:
    try:
        return bytes.fromhex(text(value))
    except ValueError:
        return b""


def _debug(value: object, off: object) -> Check:
    if value is None:
        return failed("debug", "the token does not say that it is off")
    return evidence.debug(type(value) is type(off) and value == off)


def _intel_keys(issuer: str) -> str | None:
    if issuer == "Intel Trust Authority":
        return f"{_INTEL}/certs"
    is_intel = re.fullmatch(r"https://portal(\.[a-z]+)?\.trustauthority\.intel\.com", issuer)
    return f"{issuer}/certs" if is_intel else None


class ConfidentialSpace(Token):
    platform = "confidential-space"
    algorithms = ("RS256", "PS384")  # the second when Intel is the issuer

    def __init__(self, data: bytes, header: Mapping[str, Any], claims: dict[str, Any]) -> None:
        super().__init__(data, header, claims)
        container = claim(claims, "submods", "container")
        self._nonces = strings(claims.get("eat_nonce"))
        self.measurements = {
            "image_digest": text(claim(container, "image_digest")).lower().removeprefix("sha256:"),
            "cmd_override": json.dumps(claim(container, "cmd_override") or []),
            "env_override": json.dumps(claim(container, "env_override") or {}, sort_keys=True),
            "hwmodel": text(claims.get("hwmodel")),
            "project_id": text(claim(claims, "submods", "gce", "project_id")),
        }

    def pinned_roots(self) -> Mapping[str, str]:
        return roots.GOOGLE if "x5c" in self._header and self.issuer == _GOOGLE else {}

    def key_set(self) -> str | None:
        return _GOOGLE_KEYS if self.issuer == _GOOGLE else _intel_keys(self.issuer)

    def binds_nonce(self, nonce: bytes, with_key: bool) -> bool:
        return any(nonce in (_bytes(each), each.encode()) for each in self._nonces)

    def binds_key(self, key: bytes) -> bool:
        """The prefix tells the enclave's key from a nonce, which anyone may choose."""
        return f"key:{evidence.key_digest(key).hex()}" in map(str.lower, self._nonces)

    def appraise(self, expect: Expectations) -> Iterator[Check]:
        claims, model = self._claims, self.measurements["hwmodel"]
        yield _debug(claims.get("dbgstat"), "disabled-since-boot")
        support = strings(claim(claims, "submods", "confidential_space", "support_attributes"))
        rated = "Google rates the system image STABLE"
        yield either("firmware", "STABLE" in support, rated, "the system image is not rated STABLE")
        holds = claims["swname"] == "CONFIDENTIAL_SPACE" and claims.get("secboot") is True
        yield either(
            "isolation",
            holds and re.fullmatch(r"(GCP_)?(AMD_SEV\w*|INTEL_TDX)", model) is not None,
            f"it is Confidential Space, with secure boot, on {model}",
            "it is not Confidential Space, with secure boot, on confidential hardware",
        )


class Azure(Token):
    """About SEV-SNP. The token's own `nonce` only echoes the request, so it binds nothing."""

    platform = "azure"

    def __init__(self, data: bytes, header: Mapping[str, Any], claims: dict[str, Any]) -> None:
        super().__init__(data, header, claims)
        self._tee = claims.get("x-ms-isolation-tee", claims)
        if claim(self._tee, "x-ms-attestation-type") != "sevsnpvm":
            raise DoorsignError("of Azure's tokens, only those about SEV-SNP are supported")
        # The report's data starts with the hash of the runtime claims. Unless zeros follow, that
        # hash may be a stranger's nonce, and the claims the stranger's own.
        reported = _bytes(self._snp("reportdata"))
        runtime = self._tee.get("x-ms-runtime") if reported[32:] == bytes(32) else None
        self.report_data = _bytes(claim(runtime, "user-data")) or reported
        self.measurements = {
            "measurement": text(self._snp("launchmeasurement")).lower(),
            "host_data": text(self._snp("hostdata")).lower(),
        }
        if machine := text(claim(runtime, "vm-configuration", "vmUniqueId")):
            self.measurements["vm_id"] = machine
        theirs = {"boot_loader": "bootloader", "snp": "snpfw"}
        levels = {name: self._snp(f"{theirs.get(name, name)}-svn") for name in COMPONENTS}
        self._levels = {name: level if type(level) is int else 0 for name, level in levels.items()}

    def _snp(self, name: str) -> Any:
        return self._tee.get(f"x-ms-sevsnpvm-{name}")

    def key_set(self) -> str | None:
        is_azure = re.fullmatch(r"https://([a-z0-9-]+\.)+attest\.azure\.net", self.issuer)
        return f"{self.issuer}/certs" if is_azure else None

    def settings(self, collateral: Collateral) -> dict[str, Any]:
        return super().settings(collateral) | {"firmware": {"any": self._levels}}

    def appraise(self, expect: Expectations) -> Iterator[Check]:
        yield _debug(self._snp("is-debuggable"), False)
        yield evidence.firmware_floor(self._levels, "any", expect)
        status = text(self._tee.get("x-ms-compliance-status"))
        holds = self._snp("migration-allowed") is False and self._snp("vmpl") == 0
        yield either(
            "isolation",
            holds and status in ("azure-compliant-cvm", "azure-compliant-uvm"),
            f"it is {status}, with no migration agent, at VMPL 0",
            "it is not compliant with Azure's policy, with no migration agent, at VMPL 0",
        )


class TrustAuthority(Token):
    platform = "intel-trust-authority"
    algorithms = ("PS384", "RS256")

    def __init__(self, data: bytes, header: Mapping[str, Any], claims: dict[str, Any]) -> None:
        super().__init__(data, header, claims)
        self._tdx = claims if "tdx_mrtd" in claims else claims["tdx"]  # versions 1 and 2
        shape = SHAPES[self.platform]
        self.report_data = _bytes(self._tdx.get("tdx_report_data"))
        self.measurements = {
            name: text(self._tdx.get(f"tdx_{name}")).lower()
            for name in (*shape.required, *shape.optional)
            if f"tdx_{name}" in self._tdx
        }

    def key_set(self) -> str | None:
        return _intel_keys(self.issuer)

    def settings(self, collateral: Collateral) -> dict[str, Any]:
        return super().settings(collateral) | {"tcb_statuses": ["UpToDate"]}

    def appraise(self, expect: Expectations) -> Iterator[Check]:
        tdx = self._tdx
        yield _debug(tdx.get("tdx_is_debuggable"), False)
        status = text(tdx.get("attester_tcb_status")) or "nothing"
        yield evidence.firmware_status("UpToDate" if status == "OK" else status, expect)
        attributes = int.from_bytes(_bytes(tdx.get("tdx_td_attributes")), "little")
        migrates = tdx.get("tdx_is_migratable") or attributes & _MIGRATABLE  # older tokens lack one
        yield either(
            "isolation",
            tdx.get("tdx_td_attributes_septve_disable") is True and not migrates,
            "the TD's attributes are those of production",
            "the TD can migrate, or lacks SEPT_VE_DISABLE",
        )
