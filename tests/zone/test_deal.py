"""A deal through the command line, and its terms afterwards."""

import json
from pathlib import Path

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from doorsign.attest import Expectations, Recipient, SimulatedEnclave
from doorsign.errors import DoorsignError
from doorsign.zone import SignedTerms
from doorsign.zone.terms import sign
from tests.attest import vendors
from tests.support.manual import example, follow
from tests.zone.table import EXPECT, INVENTION, MARKER, ROLES, Table, ended

SAMPLE = Path(__file__).with_name("terms-v1.json").read_bytes()


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    folder = tmp_path_factory.mktemp("deal")
    with Table(folder, model_at=f"unix:{folder}/model") as table:
        table.serve()
        table.verified = ended(table.start("verify", table.address, "--expect", "expect.toml"))
        joins = table.join("inventor"), table.join("investor", "--json")
        table.inventor, table.investor, table.log = map(ended, (*joins, table.zone))
        yield table


def test_verify_shows_the_evidence_and_the_charter(table):
    status, out, _ = table.verified
    assert status == 0
    for words in "SIMULATED", table.url, table.brief("inventor").other, "5 rounds in 2 s":
        assert words in out


def test_both_parties_get_the_same_terms_and_the_invention(table):
    assert (table.inventor[0], table.investor[0]) == (0, 0)
    price = json.loads(table.investor[1])["terms"]["price"]
    assert 40_000 <= price <= 70_000
    assert f"The price is {price:,} EUR" in table.inventor[1]
    [terms] = {(table.folder / f"{role}-got/terms.json").read_text() for role in ROLES}
    for role in ROLES:
        got = table.folder / f"{role}-got/invention.txt"
        assert (got.read_bytes(), got.stat().st_mode & 0o777) == (INVENTION, 0o600)
    assert MARKER in str(table.asked[-1]["history"])
    for secret in MARKER, "pottery", "buyers", ": 40000", ": 70000":
        assert secret not in f"{terms} {table.log} {table.inventor} {table.investor}"


def test_check_accepts_the_terms_only_with_their_own_invention(table):
    words = "check", "investor-got/terms.json", "--expect", "expect.toml", "--json", "--invention"
    checks = [table.start(*words, name) for name in ("invention.txt", "expect.toml")]
    (good, out, _), (bad, refusal, _) = map(ended, checks)
    assert (good, bad) == (0, 1)
    assert json.loads(out)["terms"] == json.loads(table.investor[1])["terms"]
    assert json.loads(refusal)["faults"] == ["that is not the invention that was sold"]


def test_an_earlier_deal_is_never_overwritten(table):
    status, _, err = ended(table.join("investor"))
    assert (status, "exists" in err) == (2, True)


def test_terms_of_version_1_hold_long_after_and_however_they_are_saved():
    saved = json.dumps(json.loads(SAMPLE), indent=8, sort_keys=True).replace("\n", "\r\n")
    saved = saved.replace("14:48:09Z", "20:18:09+05:30")
    assert SignedTerms.parse(saved.encode("utf-8-sig")).check(EXPECT)


@pytest.mark.parametrize(
    ("old", "new"),
    [(b'"price": ', b'"price": 1'), (b"EUR", b"USD"), (b": false", b": true"), (b": 600", b": 60")],
)
def test_changed_terms_are_refused(old, new):
    finding = SignedTerms.parse(SAMPLE.replace(old, new)).check(EXPECT)
    assert not finding
    assert finding.faults == [
        "the evidence failed: nonce",
        "the terms were changed after they were signed",
    ]


def test_terms_from_other_code_or_another_signer_are_refused():
    signed = SignedTerms.parse(SAMPLE)
    assert signed.check(SimulatedEnclave("other").expectations()).verification.failures == (
        "measurements",
    )
    other = msgspec.structs.replace(signed, signer=bytes(32))
    assert other.check(EXPECT).verification.failures == ("key binding",)


@pytest.mark.parametrize("vendor", vendors.ALL.values(), ids=vendors.ALL)
def test_terms_can_be_checked_in_each_vendors_format(vendor):
    charter = SignedTerms.parse(SAMPLE).terms.charter
    saved = sign(1, INVENTION, charter, Recipient(vendor)).as_file()
    with vendors.trusted():
        expect = Expectations.parse(vendor.attest().toml)
        assert SignedTerms.parse(saved).check(expect, invention=INVENTION)


@given(st.integers(0, len(SAMPLE)), st.integers(0, 3), st.binary(max_size=3))
def test_a_damaged_file_never_passes_for_other_terms(at, cut, put):
    try:
        signed = SignedTerms.parse(SAMPLE[:at] + put + SAMPLE[at + cut :])
        faults = signed.check(EXPECT).faults
    except DoorsignError:
        return
    assert faults or signed.terms == SignedTerms.parse(SAMPLE).terms


def test_the_demo_shows_both_endings_and_says_what_is_pretended():
    done = follow(example("docs/zone.md", "zone demo"))
    assert (done.returncode, done.stderr) == (0, "")
    opening, deal, no_deal = done.stdout.split("The inventor's floor")
    assert "SIMULATED" in opening
    assert "SCRIPTED" in opening
    assert (deal.count("told: deal"), no_deal.count("told: no deal")) == (2, 2)
    assert ("teapot" in deal, "teapot" in no_deal) == (True, False)
