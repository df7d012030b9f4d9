"""A policy on its way to a door that can't ask everything that a rule can.

No condition is ever dropped: a rule that the door can't express is an error that names it.
"""

import logging
from collections.abc import Callable
from typing import TypeVar

from doorsign.errors import DoorsignError
from doorsign.policy import PROTOCOLS, Policy, Rule

T = TypeVar("T")

logger = logging.getLogger(__name__)


class InexpressibleError(DoorsignError):
    """What the door lacks, to follow its name: "doesn't see the client's address (networks)"."""


def translate(policy: Policy, protocol: str, door: str, express: Callable[[Rule], T]) -> list[T]:
    """Each of the rules that this protocol's clients can meet, in order, as `express` puts it."""
    rules, expressed, faults = policy.reaching(protocol), [], []
    for rule in rules:
        try:
            expressed.append(express(rule))
        except InexpressibleError as error:
            faults.append(f"rule {rule.number}: {door} {error}")
    if faults:
        others = ", ".join(f'"{each}"' for each in PROTOCOLS if each != protocol)
        fix = f"    fix: change the rule, or keep it from this door with protocols = [{others}]"
        raise DoorsignError("\n".join(("this door can't follow the policy", *faults, fix)))
    if not any(rule.signal for rule in rules):
        logger.warning("no rule gives %s clients a signal, so this door will give none", protocol)
    return expressed
