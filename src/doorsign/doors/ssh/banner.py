"""The policy as sshd's `Match` blocks, which know only a user's name and address.

Where a rule depends on more than that, the clients it might match get no banner from doorsign,
rather than one that may be wrong, unless the directive is the same whether it matches or not.
Their sessions always carry the right signal.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from ipaddress import ip_address

from doorsign.doors.ssh.installation import Banner
from doorsign.doors.ssh.paths import HOME
from doorsign.doors.ssh.sshd import BannerSetting
from doorsign.policy import Policy, Rule, Visit
from doorsign.policy.conditions import Condition, Names, Networks

MAX_SAMPLES = 100  # sshd is run for each

_UNSAFE = re.compile(r"[^A-Za-z0-9_.@$+*?-]")  # could be syntax in sshd_config
_PHRASES = {"agent": "a declared agent", "dates": "the date", "window": "the time of day"}
STRANGER = Visit("ssh", "nobody", ip_address("192.0.2.1"))


def banner_policy(policy: Policy) -> tuple[Policy, list[str]]:
    """The policy that the banner follows, and a note for each rule that it can't."""
    rules, notes = [], []
    reaching = policy.reaching("ssh")
    for index, rule in enumerate(reaching):
        conditions: dict[str, Condition] = {}
        unknown = [phrase for key, phrase in _PHRASES.items() if key in rule.conditions]
        if isinstance(users := rule.conditions.get("users"), Names):
            safe = tuple(_UNSAFE.sub("*", pattern) for pattern in users.patterns)
            conditions["users"] = Names("user", safe)
            unknown += ["a name with unusual characters"] * (safe != users.patterns)
        if "networks" in rule.conditions:
            conditions["networks"] = rule.conditions["networks"]
        if unknown:
            later = {each.signal.directive for each in reaching[index + 1 :] if each.signal}
            agrees = rule.signal and later == {rule.signal.directive}
            notes.append(
                f"rule {rule.number}: sshd can't test for {' or '.join(unknown)} before login, so "
                "only sessions carry this rule's signal. Clients that it might match get "
                + (
                    "the banner of the later rules."
                    if agrees
                    else "no banner, and probes see none."
                )
            )
            if agrees:
                continue
        rules.append(replace(rule, conditions=conditions, signal=None if unknown else rule.signal))
        if not conditions:
            break
    while rules and not rules[-1].signal:
        rules.pop()
    return Policy(tuple(rules)), notes


def match_blocks(policy: Policy, existing: list[BannerSetting]) -> tuple[str, list[Banner]]:
    """sshd's configuration for a banner policy, and the files that it names.

    The first block that matches wins, so each rule is repeated for each banner that is there
    already. Everyone goes on seeing the one that they saw before.
    """
    blocks, banners = [], []
    for rule in policy.rules:
        for index, (criteria, original) in enumerate(existing, 1):
            file = original or "none"
            if rule.signal:
                file = str(HOME / f"banner-{rule.number}-{index}")
                banners.append(Banner(file, rule.number, rule.text(), original))
            match = " ".join((*_criteria(rule), *criteria)) or "all"
            blocks.append(f"# rule {rule.number}\nMatch {match}\n    Banner {_quoted(file)}\n")
    return "\n".join(blocks), banners


def _criteria(rule: Rule) -> Iterator[str]:
    for condition in rule.conditions.values():
        if isinstance(condition, Names):
            yield "User " + ",".join(condition.patterns)
        elif isinstance(condition, Networks):
            yield "Address " + ",".join(map(str, condition.networks))


def _quoted(path: str) -> str:
    return '"' + re.sub(r'["\\]', r"\\\g<0>", path) + '"'


def samples(policy: Policy) -> Iterator[Visit]:
    """A stranger, and a client for each of the first rules, with which to question sshd."""
    yield STRANGER
    for rule in policy.rules[:MAX_SAMPLES]:
        visit = STRANGER
        if isinstance(users := rule.conditions.get("users"), Names):
            visit = replace(visit, user=re.sub(r"[*?]", "x", users.patterns[0]))
        if isinstance(networks := rule.conditions.get("networks"), Networks):
            visit = replace(visit, address=networks.networks[0][-1])
        yield visit
