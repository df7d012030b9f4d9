"""From bytes to a verdict. It is offline, and remembers nothing from one call to the next."""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from importlib import import_module
from typing import Any

from doorsign.attest import snp
from doorsign.attest.checks import Check, Verification, either, failed, not_checked, passed
from doorsign.attest.collateral import Collateral
from doorsign.attest.evidence import Evidence
from doorsign.attest.expectations import SHAPES, Expectations
from doorsign.attest.reading import FORMAT, limited
from doorsign.errors import DoorsignError, Extra

# These differ from one machine to the next, so `describe` leaves them for a person to add.
_PER_MACHINE = {"pcr3", "pcr4"}
_READERS = {  # and every other platform's evidence is a token
    "simulated": ("simulated", "Statement"),
    "sev-snp": ("snp", "Report"),
    "tdx": ("tdx", "Quote"),
    "nitro": ("nitro", "Document"),
}


def parse(data: bytes) -> Evidence:
    """Find the platform from the bytes. Raises DoorsignError."""
    text = limited(data, "the evidence").removeprefix(b"\xef\xbb\xbf").strip()
    if text.startswith(b"DOORSIGN SIMULATED"):
        return reader("simulated")(text)
    if text.startswith(b"eyJ"):
        return reader("token")(text)
    if len(data) == snp.SIZE:
        return snp.Report(data)
    if data.startswith((b"\x84", b"\xd2\x84")):
        return reader("nitro")(data)
    if data[2:4] == b"\x02\x00":  # after its version, a quote names its kind of key: P-256
        return reader("tdx")(data)
    raise DoorsignError(
        f"these {len(data)} bytes are not evidence: give an SEV-SNP report ({snp.SIZE} bytes), a"
        " TDX quote or a Nitro document as raw bytes, not in hex or base64, or a token in UTF-8"
    )


def reader(platform: str) -> Callable[[bytes], Evidence]:
    """What parses a platform's evidence. Raises DoorsignError if that needs a missing extra."""
    module, name = _READERS.get(platform, ("issuers", "token"))
    with Extra("attest"):
        found: Callable[[bytes], Evidence] = getattr(import_module(f".{module}", __package__), name)
    return found


def verify(
    data: bytes,
    expect: Expectations,
    collateral: Collateral | None = None,
    *,
    at: datetime | None = None,
    nonce: bytes | None = None,
    key: bytes | None = None,
) -> Verification:
    """Check evidence at the time `at`, by default now. Raises DoorsignError if it doesn't parse."""
    if nonce == b"" or key == b"":
        raise DoorsignError("an empty nonce or key proves nothing")
    evidence = parse(data)
    at = (at or datetime.now(UTC)).astimezone(UTC)
    steps = _steps(evidence, expect, collateral or Collateral(), at, nonce, key)
    return Verification.of(evidence.platform, steps)


def _steps(
    evidence: Evidence,
    expect: Expectations,
    collateral: Collateral,
    at: datetime,
    nonce: bytes | None,
    key: bytes | None,
) -> Iterator[Check]:
    # 1. The expectations name some code, and this platform. Anyone can rent a real enclave.
    if not any(expect.measurements):
        yield failed("measurements", "the expectations list none, so nothing can pass")
        return
    if evidence.platform != expect.platform:
        yield failed("platform", f"it is {evidence.platform}, and {expect.platform} is expected")
        return
    is_real = evidence.platform != "simulated"
    yield passed("platform", evidence.platform if is_real else "SIMULATED, which protects nothing")

    # 2. The vendor vouches for the evidence, and the enclave is closed to its host.
    yield from evidence.examine(expect, collateral, at)

    # 3. The code is one of those expected.
    differences = (
        [name for name, value in allowed.items() if evidence.measurements.get(name) != value]
        for allowed in expect.measurements
        if allowed
    )
    nearest = min(differences, key=len)
    bad = f"these differ from the expectations: {', '.join(nearest)}"
    yield either("measurements", not nearest, "they match the expectations", bad)

    # 4. It was made for this request, and not recorded earlier.
    if nonce is None:
        yield not_checked("nonce", "none was given, so this may be a recording")
    else:
        holds = evidence.binds_nonce(nonce, with_key=key is not None)
        yield either("nonce", holds, "the evidence holds it", "the evidence was made for another")

    # 5. The key is the enclave's own, and not that of someone who passes its evidence on.
    if key is None:
        yield not_checked("key binding", "no key was given, so this may be another's evidence")
    else:
        good, bad = "the evidence holds the key", "the evidence was made for another key"
        yield either("key binding", evidence.binds_key(key), good, bad)


def describe(data: bytes, collateral: Collateral | None = None) -> dict[str, Any]:
    """The table of an expectations file that pins this evidence. Nothing is verified."""
    evidence = parse(data)
    required = SHAPES[evidence.platform].required
    telling = {
        name: value
        for name, value in evidence.measurements.items()
        if name in required
        or (name not in _PER_MACHINE and (value.strip("0") or not name.startswith("pcr")))
    }
    settings = evidence.settings(collateral or Collateral())
    return {"format": FORMAT, "platform": evidence.platform, **settings, "measurements": [telling]}
