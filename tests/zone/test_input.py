import shutil

import pytest

from doorsign.attest import listener
from doorsign.cli.dispatch import dispatch
from doorsign.errors import DoorsignError
from doorsign.zone import Brief, Charter, fingerprint, scripted
from doorsign.zone.model import Endpoint
from tests.zone.table import EXAMPLES

KEYS = {"inventor": "SHA256:" + "A" * 43, "investor": "SHA256:" + "B" * 43}


def charter(**changes):
    return Charter(**KEYS | {"currency": "EUR", "model": "m", "model_url": "unix:/m"} | changes)


@pytest.mark.parametrize(
    "url", ["http://127.0.0.1:8000/v1", "HTTP://LocalHost/v1/", "https://[::1]:1", "unix:///run/m"]
)
def test_a_model_on_loopback_or_a_unix_socket_is_allowed(url):
    assert Endpoint.parse(charter(model_url=url).model_url).host in ("127.0.0.1", "::1", "/run/m")


@pytest.mark.parametrize(
    "host",
    ["model.example", "192.0.2.1", "127.0.0.1.example", "localhost.example", "[2001:db8::1]"],
)
def test_any_other_needs_the_unsafe_switch_from_everyone(host):
    with pytest.raises(DoorsignError, match="outside the enclave"):
        charter(model_url=f"https://{host}/v1")
    allowed = charter(model_url=f"https://{host}/v1", unsafe_outside_model=True)
    assert (len(allowed.objections(False)), allowed.objections(True)) == (1, [])


@pytest.mark.parametrize(
    "change",
    [
        {"model_url": "http://127.0.0.1:hunter2@model.example/v1"},
        {"model_url": "http://127.0.0.1/v1?key=hunter2"},
        {"model_url": "http://127.0.0.1:99999"},
        {"model_url": "unix:/m\x1b[2J"},
        {"model": "two\nlines"},
        {"investor": KEYS["inventor"]},
        {"rounds": 0},
        {"seconds": 10**9},
    ],
)
def test_a_bad_charter_is_refused_without_repeating_a_password(change):
    with pytest.raises(DoorsignError) as refusal:
        charter(**change, unsafe_outside_model=True)
    assert "hunter2" not in str(refusal.value)


@pytest.fixture
def brief(tmp_path):
    shutil.copytree(EXAMPLES, tmp_path, dirs_exist_ok=True)
    (tmp_path / "investor.pub").write_text(KEYS["investor"])
    return tmp_path / "inventor.toml"


def test_a_brief_as_people_save_it_is_the_same_brief(brief):
    clean = Brief.load(brief)
    text = brief.read_text().replace('"inventor"', '"Inventor"').replace("EUR", "eur")
    text = text.replace("local-model", "local-model ").replace(".pub", ".pub ")
    brief.write_text(text, "utf-8-sig", newline="\r\n")
    assert Brief.load(brief) == clean
    assert "teapot" not in repr(clean)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("floor", "cap", "unknown field `cap`"),
        ("40_000", "0", "whole number"),
        *(
            ("40_000", typed, "Write the floor as a bare whole number")
            for typed in ('"40k"', "40,000", "40.000", "40 000")
        ),
        ('role = "inventor"', "", "role must be"),
        ("investor.pub", "nobody", "not an Ed25519 public key"),
        ("format = 1", "format = 2", "format = 1"),
        ("invention.txt", "\\u0000", "null"),
    ],
)
def test_a_bad_brief_names_its_fault(brief, old, new, cause):
    brief.write_text(brief.read_text().replace(old, new))
    with pytest.raises(DoorsignError, match=cause):
        Brief.load(brief)


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b" \n", "brings an invention"), (b"\xff\xfe", "UTF-8"), (b"x" * 100_001, "over the limit")],
    ids=["empty", "binary", "large"],
)
def test_so_does_a_bad_invention(brief, content, cause):
    brief.with_name("invention.txt").write_bytes(content)
    with pytest.raises(DoorsignError, match=cause):
        Brief.load(brief)


def test_an_invention_pasted_in_place_of_its_file_is_not_repeated(brief):
    brief.write_text(brief.read_text().replace("invention.txt", "Cut a groove."))
    with pytest.raises(DoorsignError, match="must name a file") as refusal:
        Brief.load(brief)
    assert "groove" not in str(refusal.value)


def test_a_keys_file_may_have_any_name(tmp_path):
    (tmp_path / "ssh-key.pub").write_text(KEYS["inventor"])
    assert fingerprint("ssh-key.pub", tmp_path) == KEYS["inventor"]
    (tmp_path / "wide.pub").write_text(KEYS["inventor"], "utf-16")
    with pytest.raises(DoorsignError, match="save it as UTF-8"):
        fingerprint(tmp_path / "wide.pub")
    with pytest.raises(FileNotFoundError):
        fingerprint("~no-such-user/key.pub", tmp_path)


@pytest.fixture
def refusal(tmp_path, capsys):
    """What `serve` says of a model. It couldn't listen, so it never waits for a party."""

    def serve(url):
        words = ["zone", "serve", "--simulated", "--listen", f"unix:{tmp_path}/no/zone"]
        words += ["--inventor", KEYS["inventor"], "--investor", KEYS["investor"]]
        assert dispatch([*words, "--currency", "EUR", "--model", "m", "--model-url", url]) == 2
        return capsys.readouterr().err

    return serve


def test_serve_refuses_an_outside_model_before_it_listens(refusal):
    assert "would see the invention" in refusal("https://model.example/v1")


def test_serve_refuses_a_model_that_is_not_there(refusal, tmp_path):
    assert "the model failed a trial request" in refusal(f"unix:{tmp_path}/model")


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (scripted.response(b"", "401 Unauthorized"), "answered 401"),
        (scripted.response(b"{}"), "`choices`"),
        (b"\x1b[2J\r\n", r"\x1b[2J"),
    ],
)
def test_or_one_that_answers_badly(refusal, reply, cause):
    def talk(line):
        line.socket.sendall(reply)
        while line.socket.recv(1 << 16):
            pass

    with listener.listening("127.0.0.1:0", talk) as place:
        assert cause in refusal(f"http://{place}/v1")
