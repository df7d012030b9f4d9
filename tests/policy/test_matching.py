from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from doorsign import scan
from doorsign.policy import Visit, check, client_address
from doorsign.policy.conditions import Names

PARIS = 'timezone = "Europe/Paris"\n'


def rule(keys):
    policy, problems = check(f'[[rule]]\n{keys}\ndirective = "deny"\n')
    assert policy, problems
    return policy.rules[0]


def at(time):
    return {"time": datetime.fromisoformat(time)}


def address(text):
    return {"address": client_address(text)}


@pytest.mark.parametrize(
    ("keys", "matching", "other"),
    [
        ('protocols = ["SSH"]', {}, {"protocol": "http"}),
        ('users = "ci-*"', {"user": "ci-"}, {"user": "CI-1"}),
        ('users = ["a?", "b"]', {"user": "a1"}, {"user": "b\n"}),
        ('users = ["[ab]."]', {"user": "[ab]."}, {"user": "ax"}),
        ('users = ["*"]', {"user": ""}, {}),
        ('databases = ["sales"]', {"database": "sales"}, {"database": "sales2"}),
        ('applications = ["pg_*"]', {"application": "pg_dump"}, {}),
        ('paths = ["/admin/*"]', {"path": "/admin/a/b"}, {"path": "/administrator"}),
        ('namespaces = ["prod"]', {"namespace": "prod"}, {"namespace": "dev"}),
        ('groups = ["system:*"]', {"groups": ("a", "system:nodes")}, {"groups": ("a",)}),
        ("agent = true", {"agent": True}, {}),
        ("agent = false", {}, {"agent": True}),
        ('networks = ["192.0.2.0/24"]', address("::ffff:192.0.2.9"), address("192.0.3.0")),
        ('networks = ["::ffff:192.0.2.0/120"]', address("192.0.2.9"), address("::1")),
        ('networks = ["fe80::/10"]', address("fe80::1%eth0"), {}),
        ('users = "a"\nagent = true', {"user": "a", "agent": True}, {"user": "a"}),
        (PARIS + "from = 2027-07-01", at("2027-06-30T22:00Z"), at("2027-06-30T21:59Z")),
        (PARIS + 'until = "2027-07-01"', at("2027-07-01T21:59Z"), at("2027-07-01T22:00Z")),
        (PARIS + "until = 2027-01-01 09:00:00", at("2027-01-01T07:59Z"), at("2027-01-01T08:00Z")),
        ("from = 2027-01-01T09:00:00-05:00", at("2027-01-01T14:00Z"), at("2027-01-01T13:59Z")),
        (PARIS + 'days = "Sat-Mon"', at("2027-01-04T22:59Z"), at("2027-01-04T23:00Z")),
        (PARIS + 'hours = "9:00 - 17:00"', at("2027-07-01T07:00Z"), at("2027-01-01T07:00Z")),
        (PARIS + 'hours = "23:00-24:00"', at("2027-01-01T22:59Z"), at("2027-01-01T23:00Z")),
        (  # Friday night runs into Saturday, and Friday's small hours are Thursday's
            'timezone = "utc"\ndays = ["friday"]\nhours = ["22:00-06:00"]',
            at("2027-01-02T05:59Z"),
            at("2027-01-01T05:59Z"),
        ),
    ],
)
def test_condition(keys, matching, other):
    assert rule(keys).matches(Visit(**{"protocol": "ssh"} | matching))
    assert not rule(keys).matches(Visit(**{"protocol": "ssh"} | other))


@given(st.integers(0, 23), st.integers(1, 23), st.datetimes(timezones=st.just(UTC)))
def test_a_window_and_its_opposite_cover_the_day_once(start, length, time):
    time = time.replace(year=2028) + timedelta(hours=start)
    ends = (f"{start}:00", f"{(start + length) % 24}:00")
    halves = [rule(f'{PARIS}hours = "{"-".join(ends[::way])}"') for way in (1, -1)]
    assert sum(half.matches(Visit("ssh", time=time)) for half in halves) == 1


def test_many_stars_do_not_backtrack():
    assert not Names("user", ("*a" * 30 + "b",)).holds(Visit("ssh", "a" * 10_000))


def test_the_first_match_decides_and_rules_override_defaults():
    policy, _ = check(
        'reason = "pii"\nversion = "0.2"\ncontact = "a b"\n'
        '[[rule]]\nusers = "ab"\ndirective = "warn"\nreason = "other"\n'
        '[[rule]]\nusers = "a*"\ndirective = "halt"\nexpires = 2999-01-01T01:00:00+01:00\n'
    )
    assert policy.match(Visit("ssh", "ab")).sentinel("7") == (
        "RECUSE/0.2 warn; reason=other; scope=all-automation; contact=a%20b; id=7"
    )
    assert policy.match(Visit("ssh", "ac")).sentinel().endswith("expires=2999-01-01T00:00:00Z")
    assert policy.match(Visit("ssh", "b")) is None


@pytest.mark.parametrize(
    ("directive", "words"),
    [("deny", "disconnect"), ("halt", "stop"), ("throttle", "slow"), ("warn", "may go on")],
)
def test_the_prose_fits_the_directive(directive, words):
    text = check(f'[[rule]]\ndirective = "{directive}"')[0].rules[0].text()
    assert words in text
    assert [signal.directive for signal in scan(text)] == [directive]


def test_an_expired_signal_refuses_nobody():
    refusing = rule("refuse_agents = true\nexpires = 2999-01-01T00:00:00Z")
    assert refusing.refuses(Visit("ssh", agent=True))
    assert not refusing.refuses(Visit("ssh", agent=True, **at("2999-01-01T00:00Z")))
