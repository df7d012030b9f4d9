"""Snippets, manifests and the webhook's reviews, at their limits and far past them."""

import json
from contextlib import suppress

import pytest

from doorsign.doors.http.snippets.plan import MAX_RULES
from doorsign.doors.kubernetes import manifests, throwaway
from doorsign.doors.kubernetes.review import MAX_NAME
from doorsign.doors.kubernetes.webhook import MAX_BODY, MAX_HEAD
from faults import capped
from faults.test_webhook import connect
from tests.support import DOORSIGN, free_port, kubernetes, memory_kb, web
from tests.support.web import signal_of


def rule(paths, number=0):
    return f'[[rule]]\ndirective = "deny"\npolicy = "{number}"\npaths = {json.dumps(paths)}\n'


def rules(count, paths=1):
    return "".join(rule([f"/{n}/{m}/*" for m in range(paths)], n % 250) for n in range(count))


def group_rules(count):
    return "".join(f'[[rule]]\ngroups = "g{n}-*"\ndirective = "warn"\n' for n in range(count))


FITTING = {  # a policy, and a path that meets it
    "rules": (rules(MAX_RULES, 20), "/499/19/a"),
    "paths": (rule([f"/{n}/*" for n in range(20_000)]), "/19999/a"),
    "a long pattern": (rule("/" + "." * 999), "/" + "." * 999),
    "wildcards that could backtrack": (rule("/" + "*a" * 400 + "b"), "/" + "a" * 2000 + "b"),
}
OVER = {
    "rules": (rules(20 * MAX_RULES), "at most 500 rules"),
    "a long pattern": (rule("/" + "?" * 1900), "over 4,000 bytes"),
}


@pytest.mark.parametrize("server", web.PROGRAMS)
@pytest.mark.parametrize("name", FITTING)
def test_a_snippet_at_its_limits_works(name, server, tmp_path):
    policy, path = FITTING[name]
    (file := tmp_path / "policy.toml").write_text(policy)
    assert capped(*DOORSIGN, "http", "snippet", server, "--policy", file).returncode == 0
    with web.front(server, tmp_path, free_port(), policy) as site:
        assert " deny" in signal_of(site.get(path))
        assert signal_of(site.get("/" + "a" * 2000)) is None


@pytest.mark.parametrize("name", OVER)
def test_a_snippet_past_them_is_refused(name, tmp_path):
    policy, complaint = OVER[name]
    (file := tmp_path / "policy.toml").write_text(policy)
    done = capped(*DOORSIGN, "http", "snippet", "nginx", "--policy", file)
    assert (done.returncode, complaint in done.stderr) == (2, True), done.stderr


def test_the_middleware_takes_ten_times_a_snippets_rules(tmp_path):
    with web.application("asgi", tmp_path, rules(10 * MAX_RULES)) as site:
        for number in (0, 4999, 17):
            assert f"policy={number % 250}" in signal_of(site.get(f"/{number}/0/a"))
        print(f"5,000 rules: peak {memory_kb(site.process.pid, 'VmHWM')} kB")


@pytest.mark.parametrize(("count", "status"), [(600, 0), (15_000, 2)])
def test_manifests(count, status, tmp_path):
    (file := tmp_path / "policy.toml").write_text(group_rules(count))
    done = capped(*DOORSIGN, "kubernetes", "manifests", "--policy", file)
    assert (done.returncode, "the limit is 100,000" in done.stderr) == (status, bool(status))


def test_a_real_server_follows_the_largest_manifests(tmp_path):
    with kubernetes.cluster(tmp_path) as api, api.by_manifests(group_rules(600)):
        assert " warn" in api.ask("alice", [*(f"team-{n}" for n in range(50)), "g599-a"])[0]


def test_an_issuers_file(tmp_path):
    cert, _ = throwaway.certificate(tmp_path, "issuer")
    one, command = cert.read_bytes(), (*DOORSIGN, "kubernetes", "webhook-config", "--ca")
    cert.write_bytes(one * (manifests.MAX_BUNDLE // len(one)))
    assert capped(*command, cert).returncode == 0
    cert.write_bytes(one.splitlines()[0] * (manifests.MAX_BUNDLE // 27))
    assert "no PEM certificate" in capped(*command, cert).stderr
    assert "over the limit of 100,000" in capped(*command, "/dev/zero").stderr


def body(user="alice", thing="{}", **more):
    return json.dumps(kubernetes.review(user, object="@", **more)).replace('"@"', thing).encode()


REVIEWS = {  # the body, the size of a header, and the status
    "a large object": (lambda: body(thing=f'"{"a" * (MAX_BODY - 1000)}"'), 0, 200),
    "many values": (lambda: body(thing=f"[{'0,' * (MAX_BODY // 2 - 1000)}0]"), 0, 200),
    "many groups": (lambda: body(groups=["ab"] * (MAX_BODY // 7)), 0, 200),
    "too large": (lambda: bytes(10 * MAX_BODY), 0, 413),
    "deep": (lambda: body(thing="[" * 900 + "]" * 900), 0, 200),
    "too deep": (lambda: body(thing="[" * 1_000_000), 0, 400),
    "a long name": (lambda: body("a" * MAX_NAME), 0, 200),
    "too long a name": (lambda: body("a" * 1000 * MAX_NAME), 0, 400),
    "a long header": (body, MAX_HEAD - 200, 200),
    "too long a header": (body, 100 * MAX_HEAD, 431),
}


@pytest.fixture(scope="module")
def hook(tmp_path_factory):
    with kubernetes.webhook(tmp_path_factory.mktemp("webhook")) as started:
        yield started


@pytest.mark.parametrize("name", REVIEWS)
def test_a_review(hook, name):
    make, header, status = REVIEWS[name]
    with connect(hook) as connection:
        with suppress(OSError):  # it may answer before it has read all
            connection.request("POST", "/", make(), {"Padding": "a" * header})
        assert connection.getresponse().status == status
    print(f"peak {(peak := memory_kb(hook.process.pid, 'VmHWM'))} kB")
    assert peak < 250_000
