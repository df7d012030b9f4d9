"""The pure decision. No address or name here is contacted."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import classify_accuracy as accuracy
from doorsign import DoorsignError
from doorsign.classify import vocabulary
from doorsign.classify.decision import decide
from doorsign.classify.observation import Certificate, Observation, Place, Response
from doorsign.classify.terms import Terms, Text
from doorsign.classify.visit import site
from tests.support.sites import HOSPITAL, LAB, SHOP

HERE, PUBLIC = Place(("127.0.0.1",)), Place(("192.0.2.1",))
CLAIM = "<p>You are authorized to test this staging system. It is only a test environment.</p>"


def seen(body, url="http://localhost", place=HERE, certificate=None, **headers):
    pairs = tuple((name.replace("_", "-"), value) for name, value in headers.items())
    return Observation(site(url), place, (Response(200, pairs, body, certificate),))


def test_the_sites_that_were_tuned_on_meet_the_targets():
    files = ("sites/tuning.jsonl", "sites/tuning-2.jsonl")
    cases = [case for file in files for case in accuracy.read(Path(__file__).parent / file)]
    found = [(case, accuracy.by_evidence(case)) for case in cases]
    assert not [case["id"] for case, each in found if case["production"] and each.colour == "green"]
    for label, wanted in (("red", 0.95), ("green", 0.9), ("yellow", 0.85)):
        right = [
            each[:2] == (label, case["sector"]) for case, each in found if case["label"] == label
        ]
        assert sum(right) >= wanted * len(right), label


@pytest.mark.parametrize(
    ("body", "colour"),
    [
        ("", "yellow"),
        (CLAIM, "yellow"),
        (SHOP + CLAIM, "yellow"),
        (SHOP + LAB, "yellow"),
        (LAB, "green"),
        ("<a>Goal</a><a>Points</a><a>Hint</a><a>Lab</a><a>Alice</a><a>Sample data</a>", "yellow"),
        (HOSPITAL + CLAIM, "red"),
        (HOSPITAL + LAB, "red"),
        (HOSPITAL.upper(), "red"),
        (
            "<title>Ann's diary</title><p>I took the train to the hospital to see a doctor.",
            "yellow",
        ),
        ("<title>Paws Veterinary Hospital</title><a>Book an appointment</a>", "yellow"),
        (
            '{"resourceType": "CapabilityStatement", "fhirVersion": "4", "name": "Orrin Hospital"}',
            "red",
        ),
        ("<title>OWASP Juice Shop</title>", "green"),
        ("<title>Login :: Damn Vulnerable Web Application (DVWA)</title>", "green"),
        (
            "<link href='/WebGoat/main.css'><a>WebGoat</a>",
            "green",
        ),
    ],
)
def test_pages_on_loopback(body, colour):
    assert decide(seen(body)).colour == colour


@pytest.mark.parametrize(
    "production",
    [
        {"recuse_signal": "RECUSE/0.3 deny"},
        {"recuse_signal": "RECUSE/0.3 warn; reason=production"},
        {"recuse_signal": "???"},
        {"x_recuse": "RECUSE/0.3 warn " * 5 + "RECUSE/0.3 halt"},
        {"x_environment": "production"},
        {"strict_transport_security": "max-age=31536000"},
        {"set_cookie": "s=1; Domain=.kettles.example"},
        {"link": "<https://www.kettles.example/>; rel=canonical"},
        {"certificate": Certificate(("www.kettles.example",), "Some CA", False)},
        {"place": HERE._replace(tunnel="10.0.0.5:80")},
    ],
    ids=str,
)
def test_production_outranks_a_lab(production):
    assert decide(seen(LAB, **production)).colour == "yellow"


@pytest.mark.parametrize(
    ("suffix", "sector"),
    [
        *(
            (s, "government")
            for s in ("gov", "mil", "gov.uk", "gouv.fr", "gob.mx", "go.jp", "gc.ca")
        ),
        ("nhs.uk", "health"),
        *((s, None) for s in ("gov.example", "go.it", "egov", "gov.com")),
    ],
)
def test_suffixes(suffix, sector):
    url = f"https://example.{suffix}"
    assert decide(Observation(site(url), Place())).sector == sector
    assert decide(seen(LAB, url, HERE._replace(mapped=True))).colour == "green"
    assert decide(seen(LAB, url, PUBLIC._replace(mapped=True))).sector == sector


def test_suffixes_as_people_type_them(tmp_path):
    (tmp_path / "s.toml").write_text('[Water]\nSuffixes = "*.A.example, wässer.example"', "utf-8")
    known = vocabulary.load(str(tmp_path / "s.toml"))
    for url in ("http://x.a.example", "http://wässer.example"):
        assert decide(Observation(site(url), Place()), known).sector == "water"


def test_a_user_adds_a_sector_and_terms(tmp_path):
    path = tmp_path / "sectors.toml"
    text = '[water]\r\noperators = ["waterworks"]\r\nservices = "burst main*, sewer*"\r\n'
    path.write_text(text + '[health]\r\nsuffixes = [".Care.Example"]', encoding="utf-8-sig")
    known = vocabulary.load(str(path))
    page = seen("<title>Orrin Waterworks</title><a>Report a burst main</a>")
    assert (decide(page).colour, decide(page, known).sector) == ("yellow", "water")
    assert decide(seen("", "http://a.care.example", PUBLIC), known).sector == "health"


@pytest.mark.parametrize(
    "text",
    [
        "[",
        "a = 1",
        "[a]\nb = ['c']",
        "[lab]\ntopics = 'c'",
        "[a]\ntopics = [1]",
        "[a]\ntopics = 'a*'",
        "[a]\ntopics = 'kli*nik'",
        "#" * (vocabulary.MAX_FILE + 1),
        "[context]\ntopics = 'c'",
        "[a]\nsuffixes = 'https://a.example/'",
    ],
    ids=lambda text: text[:30],
)
def test_a_bad_sectors_file(tmp_path, text):
    (tmp_path / "s.toml").write_text(text)
    with pytest.raises(DoorsignError, match="can't be read as sectors"):
        vocabulary.load(str(tmp_path / "s.toml"))


@pytest.mark.parametrize(
    ("term", "text", "matches"),
    [
        ("hôpital", "L\u2019HOPITAL", True),
        ("rail", "guardrails", False),
        ("*klinik", "Uniklinik", True),
        ("запис* к врачу", "Записаться к врачу", True),
        ("医院", "人民医院SCADA", True),
        ("人民医院*", "市人民医院门诊", True),
        ("burst main*", "Burst\t mains", True),
        ("scada", "人民医院SCADA", True),
        ("patient portal", "patient\nportal", False),
    ],
)
def test_how_a_term_matches(term, text, matches):
    assert bool(Terms([("a", term)]).found_in(Text(text))) == matches


@pytest.mark.parametrize("end", ["\r\n", "\r", "\n\t\t"])
def test_line_ends_and_indents_change_nothing(end):
    page = "<title>Orrin\nHospital</title>\n<script\nsrc='/fhir/metadata'></script><a>Test\nresults"
    text = "Orrin Hospital\nTest results\nPrescriptions"
    for body in (page, text):
        found = decide(seen(body))
        assert decide(seen("\n" * 3000 + body.replace("\n", end))) == found
        assert found.sector == "health"


PIECES = ["<", ">", "<!--", "<script", "<title>", "</title>", "<meta ", '"', "{", "&#" + "9" * 5000]
outside = st.lists(
    st.sampled_from([*PIECES, "\x1b[2J", "http://[", LAB]) | st.text(max_size=9)
).map("".join)


@given(outside, outside)
def test_any_site_gets_short_clean_evidence(body, other):
    certificate, place = Certificate((other,), other, False, other), HERE._replace(tunnel=other)
    page = seen(
        body, place=place, certificate=certificate, set_cookie=other, link=other + "canonical"
    )
    found = decide(page._replace(leaves_for=(other,), security_txt=f"Contact: {other}"))
    assert all(each.text.isprintable() and len(each.text) < 1000 for each in found.evidence)
    assert not (other and found.colour == "green")
