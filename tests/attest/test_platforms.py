"""Each platform's own ways to fail. Every case names the one check that must catch it."""

import base64
import hashlib
import json

import cbor2
import pytest
from cryptography import x509

from doorsign.attest import Collateral
from doorsign.attest.evidence import key_digest, report_data
from doorsign.errors import DoorsignError
from tests.attest.pki import DAY, NOW, PEM, PSS, integer, issue, p384, raw_signature, rsa_key
from tests.attest.vendors import (
    KEY,
    NONCE,
    Sample,
    amd,
    authority,
    aws,
    azure,
    google,
    google_oidc,
    intel,
    turin,
)

pytestmark = [pytest.mark.usefixtures("trusted"), pytest.mark.filterwarnings("error")]

TEE = "x-ms-isolation-tee/x-ms-"


def outcome(found, name):
    return next(check.outcome for check in found.checks if check.name == name)


@pytest.mark.parametrize(
    ("failure", "options"),
    [
        ("debug", {"changes": {0x0A: b"\x0b"}}),
        ("isolation", {"changes": {0x0A: b"\x07"}}),
        ("isolation", {"changes": {0x30: b"\x01"}}),
        ("isolation", {"changes": {0x30: b"\xff" * 4}}),
        ("signature", {"changes": {0x00: b"\x06"}}),
        ("signature", {"changes": {0x34: b"\x02"}}),
        ("signature", {"changes": {0x48: b"\x1c"}}),
        ("firmware", {"changes": {0x186: b"\x16"}, "snp": 22}),
        ("chain", {"snp": 22}),
        ("chain", {"chip": b"\x09" * 64}),
        ("chain", {"changes": {0x48: b"\x04"}}),  # says VLEK, to escape the chip's id
    ],
)
def test_snp(failure, options):
    assert amd.attest(**options).verify(amd.attest().toml).failures == (failure,)


def test_snp_passes_with_a_vlek_a_masked_chip_newer_firmware_or_among_other_keys():
    toml, others = amd.attest().toml, turin.attest().files
    assert amd.attest(changes={0x48: b"\x04"}, kind="VLEK").verify(toml)
    assert amd.attest(changes={0x1A0: bytes(64)}).verify(toml)
    assert amd.attest(changes={0x186: b"\x18"}, snp=24).verify(toml)
    assert amd.attest().with_files(*others, *amd.attest().files).verify(toml)


def test_snp_floors_are_for_one_product():
    assert turin.attest().verify(amd.attest().toml).failures == ("firmware",)
    assert turin.attest().verify(turin.attest().toml.replace("fmc = 2", "fmc = 3")).failures
    unnamed = amd.attest(changes={0x00: b"\x02", 0x188: bytes(2)})
    assert "[firmware.any]" in unnamed.toml
    assert unnamed.verify()


def test_snp_alias_check():
    toml = "require_alias_check = true\n" + amd.attest().toml
    assert amd.attest().verify(toml).failures == ("isolation",)
    assert amd.attest(changes={0x40: b"\x20"}).verify(toml)


def test_snp_revocation():
    sample = amd.attest()
    *certificates, current = sample.files
    old = {"start": NOW - 9 * DAY, "end": NOW - 2 * DAY}
    impostor = issue("ARK-Milan", rsa_key("leaf"), ca=True, scheme=PSS)
    for lists, expected in (
        ([current], "passed"),
        ([current, amd.root.crl(**old)], "passed"),
        ([], "not checked"),
        ([amd.root.crl(amd.middle)], "failed"),
        ([current, amd.root.crl(amd.middle, **old)], "failed"),
        ([amd.root.crl(**old)], "failed"),
        ([impostor.crl()], "failed"),
    ):
        assert outcome(sample.with_files(*certificates, *lists).verify(), "revocation") == expected
    strict = sample.toml.replace("require_revocation = false", "require_revocation = true")
    assert sample.with_files(*certificates).verify(strict).failures == ("revocation",)


def test_a_nonce_alone_fills_the_report_data():
    sample = amd.attest(changes={0x50: b"short".ljust(64, b"\0")})
    assert sample.verify(nonce=b"short", key=None)
    assert not sample.verify(nonce=b"sho", key=None)


def test_cryptography_never_sees_serial_number_zero(monkeypatch):
    """It has announced that it will refuse such a certificate."""
    load, seen = x509.load_der_x509_certificate, []
    monkeypatch.setattr(
        x509, "load_der_x509_certificate", lambda d: seen.append(load(d)) or load(d)
    )
    assert Collateral.of(amd.leaf()).certificates[0].serial == 0
    assert amd.attest().verify()
    assert min(each.serial_number for each in seen) == 1


@pytest.mark.parametrize(
    ("failure", "options"),
    [
        ("debug", {"attributes": 1 << 28 | 1}),
        ("isolation", {"attributes": 0}),
        ("isolation", {"attributes": 3 << 28}),
        ("firmware", {"status": "OutOfDate"}),
        ("firmware", {"status": "Revoked"}),
        ("firmware", {"svn": 3}),
        ("revocation", {"revoked": [intel.leaf]}),
        ("dates", {"start": NOW - 9 * DAY}),
    ],
)
def test_tdx(failure, options):
    assert intel.attest(**options).verify().failures == (failure,)


def test_tdx_statuses_and_evaluations():
    sample = intel.attest(status="SWHardeningNeeded")
    toml = sample.toml.replace('"UpToDate"', '"UpToDate", "swhardeningneeded"')
    assert sample.verify("min_tcb_evaluation = 17\n" + toml)
    assert sample.verify("min_tcb_evaluation = 18\n" + toml).failures == ("firmware",)


def test_tdx_takes_the_latest_collateral_and_only_what_intel_signed():
    sample = intel.attest(start=NOW - 2 * DAY)
    later = intel.documents(status="OutOfDate")
    for files in (later, *sample.files), (*sample.files, later):
        assert sample.with_files(*files).verify().failures == ("firmware",)
    assert sample.with_files(later.replace(b"OutOfDate", b"UpToDate")).verify().failures == (
        "chain",
    )
    assert sample.with_files().verify().failures == ("chain",)


@pytest.mark.parametrize("name", ["tcb_info", "qe_identity"])
@pytest.mark.parametrize("label", [b"CERTIFICATE", b"OTHER"])
def test_tdx_a_processors_own_key_cannot_sign_intels_ratings(name, label):
    documents = json.loads(intel.documents())
    chain = (intel.leaf.pem + intel.middle.pem).replace(b"CERTIFICATE", label)
    documents[f"{name}_issuer_chain"] = (chain + intel.signing.pem + intel.root.pem).decode()
    documents[f"{name}_signature"] = raw_signature(intel.leaf.key, documents[name].encode()).hex()
    assert not intel.attest().with_files(json.dumps(documents).encode()).verify()


def test_tdx_any_list_can_revoke():
    sample = intel.attest()
    for other in intel.documents(revoked=[intel.leaf]), intel.middle.crl(intel.leaf):
        assert sample.with_files(*sample.files, other).verify().failures == ("revocation",)
    assert sample.with_files(*sample.files * 2, intel.middle.crl(), amd.root.crl()).verify()
    assert "UnixTime" not in str(sample.verify(at=NOW + 30 * DAY))


@pytest.mark.parametrize(("name", "issuer"), [("pck_crl", "middle"), ("root_ca_crl", "root")])
@pytest.mark.parametrize("days", [(1, 8), (-8, -1)], ids=["future", "past"])
def test_tdx_lists_must_be_current(name, issuer, days):
    crl = getattr(intel, issuer).crl(start=NOW + days[0] * DAY, end=NOW + days[1] * DAY)
    documents = json.dumps(json.loads(intel.documents()) | {name: crl.hex()})
    assert intel.attest().with_files(documents.encode()).verify().failures == ("dates",)


def test_tdx_a_revoked_signer_rates_nothing():
    sample, crl = intel.attest(), intel.root.crl(intel.signing)
    own = json.dumps(json.loads(*sample.files) | {"root_ca_crl": crl.hex()}).encode()
    for files in [own], [*sample.files, crl]:
        assert sample.with_files(*files).verify().failures == ("revocation",)


def test_tdx_a_decoy_does_not_hide_a_revoked_certificate():
    """The recipient brings a list from before the revocation, and the sender one from after."""
    serial, real = intel.leaf.certificate.serial_number, intel.leaf.pem
    decoy = intel.leaf.der.replace(integer(serial), integer(serial + 9999), 1)
    decoy_pem = x509.load_der_x509_certificate(decoy).public_bytes(PEM)
    above = intel.middle.pem + intel.root.pem
    beside = {"pck_certificate_chain": (real + above).decode()}
    as_header = real.replace(b"-\n", b"-\n" + base64.b64encode(decoy) + b"==: x\n\n", 1)
    for leaf, more in (decoy_pem, beside), (as_header, {}):
        sample = intel.attest(chain=leaf + above)
        documents = json.dumps(json.loads(*sample.files) | more).encode()
        assert not sample.with_files(documents, intel.middle.crl(intel.leaf)).verify()


@pytest.mark.parametrize("wrapper", ["key set", "certificate"])
def test_tdx_a_wrapper_does_not_hide_a_revoked_certificate(wrapper):
    """Nothing signs the quote's chain, and dcap-qvl finds PEM inside any other kind of file."""
    pem = (intel.leaf.pem + intel.middle.pem + intel.root.pem).replace(b"\n", b"")
    wrapped = {
        "key set": b'{"keys": [], "note": "%b"}' % pem,
        "certificate": issue("A wrapper", p384(), extra={"1.2.3": pem}).der,
    }
    sample = intel.attest(chain=wrapped[wrapper])
    found = sample.with_files(*sample.files, intel.middle.crl(intel.leaf)).verify()
    assert found.failures == ("revocation",)


def test_a_strangers_nonce_never_stands_for_a_key():
    """An enclave binds whatever nonce it is sent, beside its own key."""
    theirs = b"a stranger's key"
    swapped = google.attest(nonce=key_digest(theirs)).verify(nonce=key_digest(KEY), key=theirs)
    assert swapped.failures == ("nonce", "key binding")
    runtime = {"user-data": report_data(NONCE, theirs).hex()}
    answer = report_data(hashlib.sha256(json.dumps(runtime).encode()).digest(), KEY)
    changes = {TEE + "runtime": runtime, TEE + "sevsnpvm-reportdata": answer.hex()}
    assert azure.attest(changes=changes).verify(key=theirs).failures == ("nonce", "key binding")


def test_show_pins_no_key_of_another_issuer():
    sample = google_oidc.attest()
    other = google_oidc.key_set(rsa_key("middle")).replace(b'"k1"', b'"k2"')
    assert sample.with_files(other, *sample.files).toml == sample.toml


def test_no_floor_is_ignored():
    milan = "".join(amd.attest().toml.partition("[firmware")[1:])
    with pytest.raises(DoorsignError, match="'milan' is unknown"):
        azure.attest().verify(azure.attest().toml + milan)
    with pytest.raises(DoorsignError, match="fmc is missing"):
        turin.attest().verify(turin.attest().toml.replace("fmc = 2", ""))


def test_what_unsigned_evidence_claims_is_called_unproven():
    assert "not checked  by its own unproven word, it is off" in str(
        amd.attest().with_files().verify()
    )
    assert "unproven" not in str(amd.attest().verify())


def test_tdx_signature():
    sample = intel.attest()
    changed = Sample(sample.evidence[:60] + b"\1" + sample.evidence[61:], [])
    assert changed.with_files(*sample.files).verify().failures == ("signature",)


def test_nitro():
    def below(**options):
        middle = issue("middle", p384(), aws.root, **options)
        return aws.attest(leaf=issue("leaf", p384(), middle), cabundle=[aws.root.der, middle.der])

    extra = issue("one too many", p384(), aws.path[-1], ca=True)
    too_deep = {"cabundle": [each.der for each in (*aws.path, extra)]}
    assert below(ca=True).verify()
    for failure, sample in (
        ("debug", aws.attest(pcrs=dict.fromkeys(range(16), bytes(48)))),
        ("signature", aws.attest(algorithm=-7)),
        ("signature", aws.attest(certificate=issue("other", p384(), aws.path[-1]).der)),
        ("dates", aws.attest(timestamp=int((NOW + DAY).timestamp() * 1000))),
        ("nonce", aws.attest(nonce=None)),
        ("key binding", aws.attest(key=None)),
        ("chain", aws.attest(cabundle=[aws.root.der])),
        ("chain", aws.attest(leaf=aws.path[-1])),
        ("chain", aws.attest(leaf=issue("leaf", p384(), extra), **too_deep)),
        ("chain", below(ca=False, signs_certificates=True)),
        ("chain", below(ca=True, signs_certificates=False)),
        ("chain", below(ca=True, extra={"1.2.3": b"\5\0"}, critical=True)),
    ):
        assert sample.verify().failures == (failure,)


def test_nitro_age_tag_and_form():
    sample = aws.attest()
    toml = "max_age_seconds = 60\n" + sample.toml
    assert Sample(b"\xd2" + sample.evidence, []).verify(toml)
    assert sample.verify(toml, at=NOW + DAY / 24).failures == ("dates",)
    assert "pcr4" not in toml  # the parent instance's id
    protected, _, body, signature = cbor2.loads(sample.evidence)
    twice = bytes([body[0] + 1]) + body[1:] + cbor2.dumps("nonce") + cbor2.dumps(b"x")
    for broken in (
        sample.evidence + b"\0",
        cbor2.dumps([protected, {}, twice, signature]),
        aws.attest(digest="SHA1").evidence,
        aws.attest(pcrs={0: b"short"}).evidence,
        aws.attest(unknown=cbor2.CBORTag(35, "a+")).evidence,
        aws.attest(unknown=bytes(40_000)).evidence,
        b"\x84" + b"\x81" * 30_000,
    ):
        with pytest.raises(DoorsignError, match="not a well-formed Nitro message"):
            Sample(broken, []).verify(toml)


@pytest.mark.parametrize(
    ("issuer", "failure", "changes"),
    [
        (google, "debug", {"dbgstat": "enabled"}),
        (google, "debug", {"dbgstat": None}),
        (google, "chain", {"aud": "https://other.example"}),
        (google, "chain", {"aud": None}),
        (google, "chain", {"iss": "https://other.example"}),
        (google, "dates", {"exp": None}),
        (google, "dates", {"exp": float("inf")}),
        (google, "dates", {"exp": NOW.timestamp()}),
        (google, "dates", {"nbf": NOW.timestamp() + 100}),
        (google, "isolation", {"swname": "GCE"}),
        (google, "isolation", {"secboot": False}),
        (google, "firmware", {"submods/confidential_space": None}),
        (google, "measurements", {"submods/container/cmd_override": ["sh"]}),
        (google, "measurements", {"submods/container/env_override/B": "1"}),
        (google, "key binding", {"eat_nonce": NONCE.hex()}),
        (azure, "debug", {TEE + "sevsnpvm-is-debuggable": True}),
        (azure, "debug", {TEE + "sevsnpvm-is-debuggable": 0}),
        (azure, "debug", {TEE + "sevsnpvm-is-debuggable": None}),
        (azure, "isolation", {TEE + "sevsnpvm-migration-allowed": True}),
        (azure, "isolation", {TEE + "compliance-status": None}),
        (azure, "firmware", {TEE + "sevsnpvm-snpfw-svn": 20}),
        (azure, "measurements", {TEE + "runtime/vm-configuration/vmUniqueId": "B-2"}),
        (azure, "chain", {"aud": "https://other.example"}),
        (authority, "debug", {"tdx/tdx_is_debuggable": True}),
        (authority, "debug", {"tdx/tdx_is_debuggable": None}),
        (authority, "firmware", {"tdx/attester_tcb_status": "OutOfDate"}),
        (authority, "isolation", {"tdx/tdx_is_migratable": True}),
        (authority, "isolation", {"tdx/tdx_td_attributes": "0000003000000000"}),
        (authority, "measurements", {"tdx/tdx_rtmr3": None}),
    ],
)
def test_tokens(issuer, failure, changes):
    assert issuer.attest(changes=changes).verify(issuer.attest().toml).failures == (failure,)


def test_a_shielded_vm_is_not_confidential():
    assert google.attest(changes={"hwmodel": "GCP_SHIELDED_VM"}).verify().failures == ("isolation",)


def test_a_token_cannot_choose_its_key_or_algorithm():
    toml, own = google_oidc.attest().toml, rsa_key("middle")
    forged = google_oidc.attest(signer=own)
    assert forged.verify(toml).failures == ("signature",)
    assert forged.with_files(google_oidc.key_set(own)).verify(toml).failures == ("chain",)
    assert forged.with_files().verify(toml).failures == ("chain",)
    for algorithm, signer in ("none", None), ("HS256", b"k" * 32), ("RS512", None):
        sample = google_oidc.attest(algorithm=algorithm, signer=signer)
        assert sample.verify(toml).failures == ("signature",)


def test_azure_binds_through_the_hardware_and_not_its_echo():
    tee = azure.claims(NONCE, b"")["x-ms-isolation-tee"]
    echo = {"nonce": NONCE.hex(), "x-ms-runtime": tee.pop("x-ms-runtime")}
    echoed = azure.attest(changes=echo | {TEE + "runtime/user-data": None})
    assert echoed.verify(key=None).failures == ("nonce",)
    tee["x-ms-sevsnpvm-reportdata"] = NONCE.hex().ljust(128, "0")
    assert azure.attest(changes=tee | {"x-ms-isolation-tee": None}).verify(key=None)


def test_trust_authority_version_1_as_an_editor_saves_it():
    flat = authority.claims(NONCE, b"")["tdx"] | {"tdx": None, "attester_tcb_status": "OK"}
    token, files = authority.attest(changes=flat)
    assert Sample(b"\xef\xbb\xbf" + token + b"\r\n", files).verify(nonce=None, key=None)


@pytest.mark.parametrize("issuer", [google, azure, authority])
def test_no_claim_of_the_wrong_type_crashes(issuer):
    def paths(claims, prefix=""):
        for name, value in claims.items():
            yield prefix + name
            yield from paths(value, f"{prefix}{name}/") if isinstance(value, dict) else ()

    toml = issuer.attest().toml
    for path in paths(issuer.claims(NONCE, b"") | {"exp": 0}):
        for value in [{"a": []}], "\x1b[2J\ud800", 10**400:
            try:
                sample = issuer.attest(changes={path: value})
                assert "\x1b" not in str(sample.verify(toml)) + sample.toml
                assert json.dumps(sample.verify(toml).as_json())
            except DoorsignError:
                continue
