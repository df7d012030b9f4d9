import json
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from doorsign import DoorsignError
from doorsign.cli.policy import TEMPLATE
from doorsign.policy import check, load, schema
from tests.support import POLICY


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ('user = ["a"]', 'unknown key did you mean "users"?'),
        ("format = 1", "above the first [[rule]]"),
        ("users = []", "matches nobody"),
        ('users = "a, b"', "comma"),
        ('users = ["a, b"]', "comma"),
        ('users = "ci-[0-9]"', "only * and ?"),
        ("refuse_agents = true\nagent = false", "matches no agents"),
        ('users = ["!root"]', "negated"),
        ("users = [7]", "not text"),
        ('protocols = ["postgresql"]', '"postgres"'),
        ('networks = ["192.0.2.1/24"]', '"192.0.2.0/24"'),
        ('networks = ["office"]', "not a network"),
        ('paths = ["admin"]', '"/admin"'),
        ('agent = "yes"', "true or false"),
        ('from = "01/02/2027"', "not a date"),
        ("from = 2027-01-01", "no time zone"),
        ("until = 9999-12-31", "out of range"),
        ('days = ["mon"]', "no time zone"),
        ('days = ["t"]', "not a day"),
        ('hours = "9-17"', "09:00-17:30"),
        ('hours = "09:00-09:00"', "empty"),
        ('timezone = "Europe/Pariss"', '"Europe/Paris"'),
        ('timezone = "../../etc/passwd"', "not a time zone"),
        ('ref = "example.org"', "not a URL"),
        ('notice = "Permission denied"', "failed login"),
        ('notice = "a\\nRECUSE/0.3 warn"', "a signal of its own"),
        ('notice = "\\u001b[2J"', "ASCII"),
        ('version = "1.0"', "not known"),
        ('directive = "deny', "not TOML"),
    ],
)
def test_an_error_has_a_place_and_a_fix(line, words):
    policy, (problem,) = check(f'[[rule]]\n{line}\ndirective = "deny"\n')
    assert (policy, problem.line, problem.severity) == (None, 2, "error")
    assert words in f"{problem.message} {problem.fix}"


def test_all_errors_come_at_once():
    source = f'''users = ["a"]
[[rule]]
notice = """
[[rule]]
hours = 1"""  # [[rule]]
networks = [
  "x", "y",
]
[[ rule ]]
directive = "warn"
refuse_agents = true
protocols = ["ssh"]
'databases' = ["a"]
[[rule]]
directive = "halt"
version = "0.1"
contact = "{"c" * 999}"
[[rules]]
'''
    assert [(problem.line, problem.place) for problem in check(source)[1]] == [
        (1, "users"),
        (2, "rule 1"),
        (6, "rule 1, networks"),
        (6, "rule 1, networks"),
        (11, "rule 2, refuse_agents"),
        (13, "rule 2, databases"),
        (14, "rule 3"),
        (15, "rule 3, directive"),
        (18, "rules"),
    ]


@pytest.mark.parametrize(
    "source", ["", "# nothing", '[rule]\ndirective = "deny"', "a=" + "[" * 9999]
)
def test_not_a_policy(source):
    assert check(source)[0] is None


def test_warnings_leave_the_policy_usable():
    policy, problems = check(POLICY + '[[rule]]\ndirective = "warn"\nreason = "prodution"')
    assert len(policy.rules) == 3
    assert [problem.fix for problem in problems] == [
        "move it above rule 2",
        'did you mean "production"?',
    ]


@pytest.mark.parametrize("first", ['users = "*"', 'protocols = "ssh"'])
def test_an_exemption_below_a_wider_rule_is_pointed_out(first):
    exemption = '[[rule]]\nprotocols = "ssh"\nusers = "a"\ndirective = "none"\n'
    wider = f'[[rule]]\n{first}\ndirective = "deny"\n'
    assert [problem.fix for problem in check(wider + exemption)[1]] == ["move it above rule 1"]
    assert check(exemption + wider)[1] == []


def test_the_template_is_clean_with_its_examples_in_or_out():
    source = TEMPLATE.read_text()
    uncommented = re.sub(r"(?m)^# (?=\w+ = |\[\[)", "", source)
    assert [len(check(text)[0].rules) for text in (source, uncommented)] == [1, 4]
    assert check(source)[1] == []


def test_as_windows_saves_it(tmp_path):
    file = tmp_path / "policy.toml"
    file.write_bytes(POLICY.replace('"deny"', '"Deny"').replace("\n", "\r\n").encode("utf-8-sig"))
    assert load(file) == check(POLICY)[0]
    file.write_text(POLICY, encoding="utf-16")
    with pytest.raises(DoorsignError, match="save it as UTF-8"):
        load(file)


def test_size_limit(tmp_path):
    (tmp_path / "big").write_text(POLICY + "#" * (1 << 20))
    with pytest.raises(DoorsignError, match="over the limit"):
        load(tmp_path / "big")


scalars = st.one_of(
    (st.text(st.characters(codec="ascii")) | st.integers() | st.booleans()).map(json.dumps),
    (st.dates() | st.datetimes() | st.times()).map(lambda time: time.isoformat()),
    st.sampled_from(['"deny"', '"UTC"', '"mon"', "{}", "nan"]),
)
lists = st.lists(scalars, max_size=3).map(lambda items: f"[{', '.join(items)}]")


@given(st.dictionaries(st.sampled_from(sorted(schema.RULE)), scalars | lists))
def test_any_values_give_a_policy_or_errors(keys):
    policy, problems = check("[[rule]]\n" + "".join(f"{k} = {v}\n" for k, v in keys.items()))
    assert (policy is None) == any(problem.severity == "error" for problem in problems)


@pytest.mark.parametrize(
    "line", ['directive\xa0= "deny"', "directive = \u201cdeny\u201d", "a = 1\rb"]
)
def test_a_character_that_passes_for_another_is_named(line):
    (problem,) = check(f"# saved on Windows\r\n[[rule]]\r\n{line}\r\n")[1]
    odd = next(each for each in line if not " " <= each <= "~")
    assert (problem.line, f"replace {odd!a}" in problem.fix) == (3, True)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("a." * 100 + "a = 1", "nested too deeply"),
        ("a = " + "[" * 5000, "nested too deeply"),
        (f"contact = '{'a' * 2001}'", "over 2000 characters"),
        ("[[rule]]\n" * 200, "later rules were not read"),
    ],
    ids=["keys", "lists", "a value", "errors"],
)
def test_limits(source, cause):
    assert cause in check(source)[1][-1].message


def test_a_stored_policy_keeps_its_meaning():
    found, problems = check(Path(__file__).with_name("policy-v1.toml").read_text())
    assert (problems, found.hosts, found.lists_agent("examplebot/1")) == (
        [],
        ("db.example:6432",),
        True,
    )
    assert [" ".join(rule.conditions) for rule in found.rules] == [
        "protocols users databases applications networks",
        "paths agent window",
        "namespaces groups dates",
    ]
    assert found.rules[2].refuses_agents
    assert found.rules[2].text() == (
        "RECUSE/0.2 deny; reason=pii; scope=llm-agents; ref=https://example.org/ai-policy; "
        "policy=2027-01; contact=ops@example.org; expires=2999-01-01T00:00:00Z; "
        "owners=SHA256:0123456789012345678901234567890123456789012\nAsk first.\n"
    )
