"""What a site is, by evidence: Red for a critical system, Green for a lab, and otherwise Yellow.

`place`, `tunnels` and `transport` touch the machine and the network, and `visit` says what to ask
for. From their `Observation` on, all is pure: `page` and `sayings` read it, `clues` weighs it,
and `decision` rules. Only the names in `__all__` are public.
"""

import os
from collections.abc import Sequence

from doorsign.classify.classification import Classification, Evidence

__all__ = ["Classification", "Evidence", "classify"]

SECONDS = 10


def classify(
    url: str,
    *,
    resolve: Sequence[str] = (),
    sectors: Sequence[str | os.PathLike[str]] = (),
    timeout: float = SECONDS,
) -> Classification:
    """Look at a site, and decide. Only a bad argument raises, with DoorsignError.

    `resolve` has entries as curl's `HOST:PORT:ADDRESS`. `sectors` names files with more terms.
    """
    # Imported here, since a hook that needs only `place` imports this file too.
    from doorsign.classify import decision, place, visit, vocabulary
    from doorsign.net.dial import Deadline

    Deadline(timeout)  # refuses a bad one
    paths = [sectors] if isinstance(sectors, str | os.PathLike) else sectors
    target, known = visit.site(url), vocabulary.load(*paths)
    where = place.locate(target, place.Resolve(resolve), timeout / 2)
    return decision.decide(visit.observe(target, where, timeout), known)
