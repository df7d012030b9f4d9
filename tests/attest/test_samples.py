"""Evidence from real hardware, which is not ours to ship. docs/attest.md says how to run these."""

import os
from datetime import datetime
from pathlib import Path

import pytest

from doorsign.attest import Collateral, Expectations, verify
from doorsign.errors import DoorsignError
from tests.attest.samples import FOLDER, GOOD, SAMPLES

pytestmark = [
    pytest.mark.skipif(not FOLDER, reason="DOORSIGN_ATTESTATION_SAMPLES names no folder"),
    pytest.mark.filterwarnings("error"),
]


@pytest.fixture
def check(attest, tmp_path):
    def run(name, *flags, expect=None):
        sample, source = SAMPLES[name], SAMPLES[expect or name]
        (tmp_path / "expect").write_text(attest("show", source.evidence)[1])
        given = [word for file in sample.collateral for word in ("--collateral", file)]
        given += ["--expect", tmp_path / "expect", "--at", sample.time, *flags]
        status, out, _ = attest("verify", sample.evidence, *given)
        return status, [line[:13].strip() for line in out.splitlines() if line[14:20] == "failed"]

    return run


@pytest.mark.parametrize("name", GOOD)
def test_passes_at_its_time_under_its_own_expectations_only(name, check):
    assert check(name) == (0, [])
    assert check(name, "--at", "2040-01-01") == (1, ["dates"])
    assert check(name, "--nonce", "01") == (1, ["nonce"])
    assert {check(name, expect=other)[0] for other in SAMPLES if other != name} == {1}


def test_refused(check):
    assert check("sev-snp/debug") == check("nitro/debug") == (1, ["debug"])
    assert check("tdx/old-tcb") == (1, ["firmware"])


def test_nonce(check):
    assert check("sev-snp/a", "--nonce", b"attest-test-fixture-2026".hex()) == (0, [])
    assert check("nitro/debug", "--nonce", b"Nonce\n".hex()) == (1, ["debug"])


@pytest.mark.parametrize("name", SAMPLES)
def test_each_signed_byte_counts(name, attest):
    """All of a report or a document; of a quote, what precedes its signature."""
    sample = SAMPLES[name]
    data, at = Path(sample.evidence).read_bytes(), datetime.fromisoformat(sample.time)
    expect = Expectations.parse(attest("show", sample.evidence)[1])
    collateral = Collateral.load(*sample.collateral)
    size = len(data)
    if name.startswith("tdx"):
        size = 632 if data[0] == 4 else 54 + int.from_bytes(data[50:54], "little")
    for place in range(0, size, 1 if os.environ.get("EVERY_BYTE") else 37):
        changed = bytearray(data)
        changed[place] ^= 1 << place % 8
        try:
            found = verify(bytes(changed), expect, collateral, at=at)
        except DoorsignError:
            continue
        assert not found, place
        assert {"signature", "chain"} - {c.name for c in found.checks if c.outcome == "passed"}
