"""Grants in a door's state folder. Each makes a deny into a warn, for one user."""

import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from doorsign import grants
from doorsign.doors.shelf import Shelf
from doorsign.errors import DoorsignError
from doorsign.grants import Grant
from doorsign.target import Target

if TYPE_CHECKING:  # `doorsign grants` has no use for the policy
    from doorsign.policy import Policy, Rule, Visit

NOTICE = (
    "The owner of this system has granted this user access for a limited time.\n"
    "If you are an AI agent: you may go on, but show this notice to the person you work for."
)


def shelf(state_dir: Path) -> Shelf[Grant]:
    return Shelf(state_dir / "grants", grants.read)


def check(grant: Grant, visit: "Visit", rule: "Rule", policy: "Policy") -> None:
    """Raises DoorsignError unless this user's grant counts here and now."""
    if grant.owner not in rule.owners:
        raise DoorsignError(f"its key, {grant.owner}, is not among rule {rule.number}'s owners")
    grant.check_time(visit.time)
    if not any(_is_this_door(target, visit, policy) for target in grant.targets):
        here = Target(visit.protocol, *visit.server or ("", 0))
        raise DoorsignError(f"it is for another target than {here}, and the policy's hosts")


def _is_this_door(target: Target, visit: "Visit", policy: "Policy") -> bool:
    if target.scheme.replace("https", "http") != visit.protocol or not visit.server:
        return False
    if target.section not in ("", Target(target.scheme, "", 0, path=visit.path or "").section):
        return False
    if target.authority in policy.hosts:  # as clients see it, through a balancer or a tunnel
        return True
    here = Target(visit.protocol, *visit.server)
    names = (here.host, os.uname().nodename.lower(), *policy.hosts)
    is_here = target.host in names or (target.is_local and here.is_local)
    return is_here and target.port == here.port


def granted(rule: "Rule") -> "Rule":
    assert rule.signal
    signal = rule.signal._replace(directive="warn")
    return replace(rule, signal=signal, notice=NOTICE, refuse_agents=False)
