"""Editing the policy, and the rules that admission can't follow."""

import json

import pytest
import yaml

from doorsign.doors.kubernetes import throwaway
from tests.support import doorsign


def rule(lines):
    return f'timezone = "UTC"\n[[rule]]\nusers = "x"\ndirective = "none"\n[[rule]]\n{lines}\n'


def printed(folder, policy, *flags):
    (folder / "policy.toml").write_text(policy)
    return doorsign("kubernetes", "manifests", "--policy", folder / "policy.toml", *flags)


def test_applying_again_leaves_no_old_rule(api):
    many = "".join(f'[[rule]]\ngroups = "g{n}-*"\ndirective = "warn"\n' for n in range(120))
    with api.by_manifests(many + '[[rule]]\ndirective = "deny"\nrefuse_agents = true'):
        assert " warn" in api.ask("bot", [*(f"team-{n}" for n in range(200)), "g119-a"])[0]
        assert api.ask("bot", ["ai-agents"])[1]
        api.apply_policy('[[rule]]\nprotocols = "ssh"\ndirective = "deny"')
        assert api.ask("bot", ["ai-agents"]) == api.ask("bot", ["g0-a"]) == (None, False)


@pytest.mark.parametrize(
    ("lines", "complaint"),
    [
        ('directive = "none"\nnetworks = "192.0.2.0/24"', "client's address (networks)"),
        ('directive = "deny"\nuntil = 2099-01-01', "has no clock"),
        ('directive = "deny"\ndays = "mon"', "has no clock"),
        ('directive = "deny"\nrefuse_agents = true\nexpires = 2099-01-01', "with expires"),
        ('directive = "throttle"\nrefuse_agents = true', "can't slow"),
    ],
)
def test_a_rule_that_cant_be_expressed_is_named(tmp_path, lines, complaint):
    done = printed(tmp_path, rule(lines))
    assert (done.returncode, done.stdout) == (2, "")
    assert "rule 2: an admission policy" in done.stderr
    assert complaint in done.stderr


def test_a_policy_too_large_for_the_server_is_refused(tmp_path):
    users = json.dumps([f"user-{n}" for n in range(10_000)])
    done = printed(tmp_path, rule(f'directive = "deny"\nusers = {users}'))
    assert (done.returncode, done.stdout) == (2, "")
    assert "the limit is 100,000" in done.stderr


def test_a_policy_that_gives_no_signal_here_says_so(tmp_path):
    done = printed(tmp_path, rule('directive = "deny"\nprotocols = "ssh"'))
    assert (done.returncode, "ValidatingAdmissionPolicy" in done.stdout) == (0, True)
    assert "no rule gives kubernetes clients a signal" in done.stderr
    assert not printed(tmp_path, rule('directive = "deny"')).stderr


def test_json_says_the_same_and_everything_fails_open(tmp_path):
    policy = rule('directive = "deny"\nrefuse_agents = true')
    objects = json.loads(printed(tmp_path, policy, "--json").stdout)["items"]
    assert objects == list(yaml.safe_load_all(printed(tmp_path, policy).stdout))
    assert [each["spec"]["failurePolicy"] for each in objects[::2]] == ["Ignore", "Ignore"]


def test_a_key_never_gets_into_the_webhooks_configuration(tmp_path):
    cert, key = throwaway.certificate(tmp_path, "issuer")
    (both := tmp_path / "both.pem").write_text(key.read_text() + cert.read_text())
    alone, joined, none = (
        doorsign("kubernetes", "webhook-config", "--ca", file) for file in (cert, both, key)
    )
    assert "caBundle" in alone.stdout
    assert joined.stdout == alone.stdout
    assert (none.returncode, "holds no PEM certificate" in none.stderr) == (2, True)


def test_a_damaged_issuer_is_refused_and_one_saved_on_windows_is_not(tmp_path):
    cert, _ = throwaway.certificate(tmp_path, "issuer")
    lines = cert.read_bytes().splitlines()
    clean = doorsign("kubernetes", "webhook-config", "--ca", cert).stdout
    cert.write_bytes(b"\xef\xbb\xbf" + b"\r\n".join(lines))
    assert doorsign("kubernetes", "webhook-config", "--ca", cert).stdout == clean
    cert.write_bytes(b"\n".join(lines[:2] + lines[3:]))
    done = doorsign("kubernetes", "webhook-config", "--ca", cert)
    assert (done.returncode, "damaged certificate" in done.stderr) == (2, True)
