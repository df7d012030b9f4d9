"""Files and options as people really write them."""

import json
import sys
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.serialization import NoEncryption, PrivateFormat
from hypothesis import given, settings
from hypothesis import strategies as st

import doorsign.attest
from doorsign.attest import Expectations, expectations
from doorsign.errors import DoorsignError
from tests.attest.pki import NOW, PEM
from tests.attest.vendors import amd, aws, google_oidc
from tests.support import DOORSIGN, run

V1 = Path(__file__).with_name("expectations-v1.toml").read_text()
PRIVATE = amd.key.private_bytes(PEM, PrivateFormat.PKCS8, NoEncryption())


@pytest.fixture
def verify(attest, tmp_path, trusted):
    def run(*flags, sample=None, toml=V1):
        evidence, files = sample or amd.attest()
        (tmp_path / "evidence").write_bytes(evidence)
        (tmp_path / "expect").write_bytes(toml if isinstance(toml, bytes) else toml.encode())
        (tmp_path / "vendor").mkdir(exist_ok=True)
        for number, content in enumerate(files):
            (tmp_path / "vendor" / str(number)).write_bytes(content)
        given = "--expect", tmp_path / "expect", "--collateral", tmp_path / "vendor"
        return attest("verify", tmp_path / "evidence", *given, *flags)

    return run


def test_version_1_however_it_is_saved(verify):
    shouting = V1.replace("aa" * 48, "0x" + ":".join(["AA"] * 48)).replace("sev-snp", "SEV-SNP")
    single = V1.replace("[[measurements]]", "[measurements]").replace("Milan", "milan")
    dashed = V1.replace("aa" * 48, "-".join(["AA"] * 48))
    for toml in V1, shouting, dashed, single, "\ufeff" + V1.replace("\n", "\r\n"):
        assert verify(toml=toml)[0] == 0
    leaf, chain, crl = amd.attest().files
    windows = b"\xef\xbb\xbf" + chain.replace(b"\n", b"\r\n")
    assert verify(sample=amd.attest().with_files(crl, windows, leaf))[0] == 0


@pytest.mark.parametrize(
    ("toml", "words"),
    [
        ("allow_debug = true\nvmpl2 = 0\n" + V1, "'allow_debug' is unknown"),
        ("max_age_seconds = 5\n" + V1, "'max_age_seconds' is unknown"),
        (V1.replace("measurement =", "mesurement ="), "is missing, 'mesurement' is unknown"),
        (V1.replace("aa" * 48, ""), "must be 96 hexadecimal digits"),
        (V1.replace("aa" * 48, "aa" * 47), "must be 96 hexadecimal digits"),
        (V1.replace("snp = 23", ""), "snp is missing"),
        (V1.replace("snp = 23", "snp = true"), "must be a whole number"),
        (V1.replace("Milan", "Rome"), "'rome' is unknown"),
        (V1.replace("= true", '= "no"'), "must be true or false"),
        (V1.replace("format = 1", "format = 2"), "reads only format = 1"),
        (V1.replace("sev-snp", "sgx"), "platform must be one of"),
        ('platform = "tdx"\ntcb_statuses = ["Revoked"]', "each must be one of"),
        (V1.encode("utf-16"), "save it as UTF-8"),
        ("a = " + "[" * 5000, "nested too deeply"),
        ("a" + ".a" * 5000 + " = 1", "nested too deeply"),
        (V1 + "require_alias_check = true", "settings go above the first table"),
    ],
    ids=range(16),
)
def test_faulty_expectations_are_errors(verify, toml, words):
    status, _, error = verify(toml=toml)
    assert (status, words in error) == (2, True), error


def test_empty_expectations_refuse(verify):
    status, out, _ = verify(toml="")
    assert (status, "so nothing can pass" in out) == (1, True)


def test_times(verify):
    late = NOW.replace(year=NOW.year + 2, day=1)
    for form in "%F", "%FT%TZ", "%F %T UTC", "%Ft%Tz", "%FT%H:%M+01:00", "%Y%m%d", "%F %T.5":
        assert [verify("--at", f"{time:{form}}")[0] for time in (NOW, late)] == [0, 1]
    for form in "{}", "@{}", " {}\r", "{}000", f"{NOW:%F %T} GMT":
        assert verify("--at", form.format(int(NOW.timestamp())))[0] == 0
    for bad in "yesterday", "202701310900", "9" * 30, "0001-01-01T00:00+05:00":
        status, _, error = verify("--at", bad)
        assert (status, "is not a time" in error) == (2, True)


def test_bad_input_names_its_cause(verify, attest):
    sample = amd.attest()
    for outcome, words in (
        (verify("--nonce", ""), "hexadecimal digits"),
        (verify("--nonce", "abc"), "hexadecimal digits"),
        (verify(sample=(b"", [])), "these 0 bytes are not evidence"),
        (verify(sample=(sample.evidence.hex().encode(), [])), "not in hex or base64"),
        (verify(sample=(bytes(1_000_001), [])), "over the limit of 1 MB"),
        (attest("show", "/dev/zero"), "over the limit of 1 MB"),
        (attest("verify", "evidence"), "required: --expect"),
        (verify(sample=sample.with_files(b"<html>")), "vendor/0: this is not collateral"),
        (verify(sample=sample.with_files((amd.root.pem * 2)[:-40])), "PEM block is cut short"),
        (verify(sample=sample.with_files(amd.root.pem + PRIVATE)), "is no certificate"),
        (verify(sample=sample.with_files(b'{"keys": [{"d": "AQ"}]}')), "holds a private key"),
        (
            verify(sample=(google_oidc.attest().evidence[:99], sample.files)),
            "token, but is cut short",
        ),
        (verify(sample=sample.with_files(b'{"keys": [],}')), "not JSON: "),
        (verify(sample=sample.with_files(amd.root.pem * 201)), "limit of 200 items"),
    ):
        assert (outcome[0], words in outcome[2]) == (2, True), outcome


def test_a_missing_extra_gives_the_line_that_installs_it(verify, attest, monkeypatch, tmp_path):
    sample = aws.attest()
    toml = sample.toml
    monkeypatch.setitem(sys.modules, "cbor2", None)
    monkeypatch.delitem(sys.modules, "doorsign.attest.nitro", raising=False)
    monkeypatch.delattr(doorsign.attest, "nitro", raising=False)
    assert "pip install '.[attest]'" in verify(sample=sample)[2]
    flags = "--to", f"unix:{tmp_path}/none", "--expect", tmp_path / "nitro"
    (tmp_path / "nitro").write_text(toml)
    status, _, error = attest("release", tmp_path / "nitro", *flags)
    assert (status, "pip install '.[attest]'" in error) == (2, True)


def test_a_tampered_certificate_is_refused_without_a_warning(tmp_path):
    sample = amd.attest()
    leaf, _, crl = (each.replace(b"\6\3U\4\3", b"\6\3U\4\6") for each in sample.files)  # CN to C
    files = {"report": sample.evidence, "expect": V1.encode(), "leaf": leaf, "crl": crl}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    words = "verify report --expect expect --collateral leaf --collateral crl"
    done = run(*DOORSIGN, "attest", *words.split(), check=False, cwd=tmp_path)
    assert (done.returncode, done.stderr) == (1, "")


def test_show_pins_nothing_from_a_file_that_only_has_a_reports_size(attest, tmp_path):
    (tmp_path / "cut").write_bytes(aws.attest().evidence[:1184])
    assert attest("show", tmp_path / "cut")[:2] == (2, "")


def test_show_says_how_to_pin_a_key(attest, tmp_path):
    (tmp_path / "token").write_bytes(google_oidc.attest().evidence)
    status, out, advice = attest("show", tmp_path / "token", "--json")
    assert (status, json.loads(out)["signing_keys"]) == (0, [])
    assert "--collateral" in advice


@settings(max_examples=50)
@given(st.text(st.characters(exclude_categories=["Cs", "Cc"])), st.binary(min_size=32, max_size=32))
def test_what_is_rendered_reads_back(text, digest):
    image = {"image_digest": digest.hex(), "cmd_override": text, "env_override": "{}"}
    table = {"platform": "confidential-space", "issuer": text, "measurements": [image]}
    expect = Expectations.parse(expectations.render(table))
    assert (expect.issuer, expect.measurements) == (text, (image,))


@pytest.mark.parametrize("key", ["platform", "measurements", "firmware", "vmpl", "firmware.any"])
@pytest.mark.parametrize("value", ["[[1]]", "{a = 1}", "1979-05-27", "-1", '"x"'])
def test_no_value_of_the_wrong_type_crashes(key, value):
    with pytest.raises(DoorsignError):
        Expectations.parse(f"{key} = {value}\n" + 'platform = "sev-snp"' * (key != "platform"))
