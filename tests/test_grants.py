import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from hypothesis import given
from hypothesis import strategies as st

from doorsign import DoorsignError, grants, policy
from doorsign.cli.grant import private_key
from tests.support import doorsign, run
from tests.support.grants import Owner

KEY = Ed25519PrivateKey.from_private_bytes(bytes(32))
TOKEN = grants.sign(KEY, "app", ["ssh://web.example"], 3600, "ticket 7")
words = st.text(
    st.characters(codec="utf-8", exclude_characters="*?"), min_size=1, max_size=40
).filter(str.strip)


@given(words, words, st.integers(1, 86400))
def test_terms_round_trip(user, why, seconds):
    grant = grants.read(grants.sign(KEY, user, ["https://A.example/v1/?k=1"], seconds, why))
    assert (grant.user, grant.why, (grant.until - grant.start).total_seconds()) == (
        user,
        why,
        seconds,
    )
    assert grant.terms["targets"] == ["https://a.example:443/v1"]
    assert str(grant).isprintable()


@given(st.integers(0, len(TOKEN) - 1), st.sampled_from("Aa0-_.é"))
def test_no_character_can_be_changed(at, character):
    if TOKEN[at] != character:
        with pytest.raises(DoorsignError):
            grants.read(TOKEN[:at] + character + TOKEN[at + 1 :])


@pytest.mark.parametrize(
    "text",
    [
        f" {TOKEN[:70]}\r\n{TOKEN[70:]}\n",
        f"On Monday you wrote:\n> > {TOKEN[:70]}\n> > {TOKEN[70:]}\n\nThanks",
        f"\ufeff\u201c{TOKEN[:9]}\u200b{TOKEN[9:]}\u201d.",
        f"Run `doorsign guard allow {TOKEN}`",
        f"{TOKEN}\n{grants.read(TOKEN)}\n",
        json.dumps({"token": TOKEN}),
    ],
    ids=["wrapped", "in a reply", "in a document", "in a chat", "from a terminal", "in JSON"],
)
def test_a_token_as_it_is_pasted(text):
    assert (grants.find(text), grants.read(text)) == (TOKEN, grants.read(TOKEN))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (TOKEN[:-1].encode(), "not a whole grant"),
        (TOKEN.encode("utf-16"), "UTF-16"),
        (f"{TOKEN}\n{grants.sign(KEY, 'b', ['ssh://b.test'], 9, 'c')}".encode(), "one at a time"),
    ],
    ids=["cut short", "UTF-16", "two"],
)
def test_what_is_not_one_token_is_named(tmp_path, content, message):
    done = doorsign("grants", "add", "--state-dir", tmp_path, input=content, text=False)
    assert (done.returncode, message in done.stderr.decode()) == (2, True)


@pytest.mark.parametrize("form", [PrivateFormat.OpenSSH, PrivateFormat.PKCS8])
def test_a_key_as_it_is_saved(tmp_path, form):
    text, file = KEY.private_bytes(Encoding.PEM, form, NoEncryption()).decode(), tmp_path / "key"
    for saved in (
        "\ufeff" + text.replace("\n", "\r\n"),
        "key: |\n    " + text.replace("\n", " \n    "),
        text.strip(),
    ):
        file.write_text(saved, encoding="utf-8")
        assert private_key(file).private_bytes_raw() == bytes(32)
    file.write_text(text, encoding="utf-16")
    with pytest.raises(DoorsignError, match="UTF-16"):
        private_key(file)


def test_its_time():
    grant, now = grants.read(TOKEN), datetime.now(UTC)
    grant.check_time(grant.start - timedelta(seconds=30))
    for time, message in (
        (now + timedelta(hours=1), "ended"),
        (now - timedelta(hours=1), "future"),
    ):
        with pytest.raises(DoorsignError, match=message):
            grant.check_time(time)


def test_a_long_one_is_refused_whoever_signed_it(monkeypatch):
    with monkeypatch.context() as patched:
        patched.setattr(grants, "LONGEST", timedelta(days=9))
        token = grants.sign(KEY, "app", ["ssh://web.example"], 86401, "x")
    with pytest.raises(DoorsignError, match="a day"):
        grants.read(token)


def test_version_1_opens():
    grant = grants.read(Path(__file__).with_name("grant-v1.txt").read_text())
    assert (grant.user, grant.terms["targets"]) == ("app", ["ssh://web.example:22"])


def test_an_openssh_key_is_named_as_ssh_keygen_names_it(tmp_path):
    owner = Owner(tmp_path)
    signed = json.loads(owner.signing("app", "postgres://db.example", "--json").stdout)
    assert signed["owner"] == grants.read(signed["token"]).owner == owner.fingerprint
    (rule,) = policy.load(tmp_path, owner.policy()).rules
    assert f"owners={owner.fingerprint}" in rule.sentinel()


def test_other_keys(tmp_path):
    locked = Owner(tmp_path, passphrase="open sesame")
    terms, detached = ("app", "ssh://a.example"), {"start_new_session": True}
    assert locked.signing(*terms, input="open sesame\n", **detached).returncode == 0
    assert "not the passphrase" in locked.signing(*terms, input="no\n", **detached).stderr
    for algorithm, status in (("ed25519", 0), ("ed448", 2)):
        run("openssl", "genpkey", "-algorithm", algorithm, "-out", locked.key)
        assert locked.signing(*terms).returncode == status
    locked.key = locked.key.with_suffix(".pub")
    assert "without .pub" in locked.signing(*terms).stderr


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        (("app", "ssh://a.example", "--for", "25h"), "a day"),
        (("app", "postgres://db.example/one"), "would cover all of postgres://db.example:5432"),
        (("app", "https://a.example/v1/orders"), "would cover all of https://a.example:443/v1"),
        (("app", "a.example"), "write the URL"),
        (("*", "ssh://a.example"), "no wildcard"),
        (("app", "ssh://root@a.example"), "another user"),
        (("caf\udce9", "ssh://a.example"), "must be UTF-8"),
        (("", "ssh://a.example"), "names a user"),
    ],
)
def test_bad_terms(tmp_path, terms, message):
    done = Owner(tmp_path).signing(*terms)
    assert (done.returncode, done.stdout, message in done.stderr) == (2, "", True)


@pytest.mark.parametrize("key", ["ssh-rsa AAAAB3NzaC1yc2E=", "ssh-ed25519 AAAA", "hunter2"])
def test_a_bad_owner_is_named_but_not_repeated(key):
    (problem,) = policy.check(f'owners = ["{key}"]\n[[rule]]\ndirective = "deny"')[1]
    assert (problem.place, key in problem.message) == ("owners", False)
