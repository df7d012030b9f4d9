"""The banner never says what the policy wouldn't."""

from hypothesis import given
from hypothesis import strategies as st

from doorsign.doors.ssh.banner import banner_policy
from doorsign.policy import Visit, check, client_address

CONDITIONS = [
    'users = ["a*"]\n',
    'networks = ["192.0.2.0/25"]\n',
    "agent = true\n",
    'protocols = ["ssh", "postgres"]\n',
    'databases = ["*"]\n',
    'timezone = "UTC"\nuntil = 2020-01-01\n',
]
rules = st.builds(
    lambda conditions, directive: f'[[rule]]\n{"".join(conditions)}directive = "{directive}"\n',
    st.lists(st.sampled_from(CONDITIONS), unique=True, max_size=3),
    st.sampled_from(["none", "warn", "deny"]),
)
visits = st.builds(
    Visit,
    st.just("ssh"),
    st.sampled_from(["alice", "bob"]),
    st.sampled_from(["192.0.2.1", "192.0.2.200"]).map(client_address),
    agent=st.booleans(),
)


@given(st.lists(rules, min_size=1, max_size=4), visits)
def test_the_banner_agrees_with_the_matcher_or_install_says_why_it_is_silent(rules, visit):
    policy, _ = check("".join(rules))
    at_door, notes = banner_policy(policy)
    signals = (rule and rule.signal for rule in (at_door.match(visit), policy.match(visit)))
    shown, right = (signal and signal.directive for signal in signals)
    assert shown == right or (shown is None and notes)


def test_a_freeze_above_a_deny_keeps_the_banner():
    freeze = '[[rule]]\nfrom = 2999-01-01T00:00:00Z\ndirective = "deny"\n'
    at_door, (note,) = banner_policy(check(freeze + '[[rule]]\ndirective = "deny"')[0])
    assert at_door.match(Visit("ssh", "alice")).number == 2
    assert note.startswith("rule 1: sshd can't test for the date")
