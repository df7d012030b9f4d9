"""A halt at a door: whom it is for, and the signal that they get."""

from collections.abc import Collection
from functools import lru_cache
from urllib.parse import quote

from doorsign.doors.halts import Halt
from doorsign.policy import Rule, Visit
from doorsign.policy.conditions import Names
from doorsign.policy.rules import NOTICES
from doorsign.signal import Signal
from doorsign.signal.grammar import MAX_LINE

_names = lru_cache(1024)(Names)  # each compiles its patterns once


def selects(halt: Halt, visit: Visit, ids: Collection[str] = ()) -> bool:
    """Each selector that it has must hold. With none, it is for everyone."""
    return (
        (not halt.users or any(_names(n, halt.users).holds(visit) for n in ("user", "alias")))
        and (not halt.ids or any(each in ids for each in halt.ids))
        and (not halt.agents or visit.agent)
    )


def halted(halt: Halt, usual: Rule | None) -> Rule:
    """What stands in place of a client's usual rule. Whom that refuses stays refused."""
    params = usual.signal.params if usual and usual.signal else {}
    kept = {key: params[key] for key in ("ref", "contact") if key in params}
    if len(quote("".join(kept.values()))) > MAX_LINE - 200:  # the rest of the line must fit
        kept = {}
    signal = Signal("halt", {"reason": halt.reason, **kept})
    return Rule(0, {}, signal, NOTICES["halt"], bool(usual and usual.refuses_agents))
