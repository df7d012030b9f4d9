"""The gate on security testing: what class each target has, and so whether the call may run.

`findings` gathers the facts, and `rule` is pure. Where anything can't be told, it is Yellow.
"""

import time
from collections.abc import Mapping, Sequence
from ipaddress import ip_address, ip_network
from os.path import getctime
from typing import TYPE_CHECKING, NamedTuple

from doorsign.classify import place
from doorsign.commands.reach import Aim
from doorsign.guard import subjects, wording
from doorsign.guard.decision import Decision
from doorsign.guard.looking import Looker, Sight
from doorsign.guard.notes import Note
from doorsign.net.dial import is_address, is_loopback
from doorsign.target import Target

if TYPE_CHECKING:
    from doorsign.guard import Guard

_STRICTEST_FIRST = ("red", "yellow", "green")


class Finding(NamedTuple):
    aim: Aim
    sight: Sight


def findings(aims: Sequence[Aim], guard: "Guard", looker: Looker, dry: bool) -> list[Finding]:
    sights = looker.look([site for aim in aims for site in _sites(aim)], dry)
    notes = [note for note in guard.memory.read() if note.holds(guard.run, time.time())]
    found = []
    for aim in aims:
        seen = [sights[site] for site in _sites(aim) if site in sights]
        sight = _by_name(aim, guard, looker) or _class_of(aim, seen, notes)
        if sight.colour == "green" and not looker.has_sectors:
            sight = Sight("yellow", why="your sectors.toml can't be read, and may make it Red")
        found.append(Finding(aim, sight))
    return found


def rule(decision: Decision, found: Sequence[Finding], owners: Mapping[str, Sequence[str]]) -> None:
    """Green runs, Yellow needs a person or an owner's grant, and Red is refused."""
    verdict = decision.verdict
    unmet = [
        each
        for each in found
        if each.sight.colour == "red"
        or (each.sight.colour == "yellow" and not _is_granted(each, decision, owners))
    ]
    worst, *_ = sorted(unmet or found, key=lambda each: _STRICTEST_FIRST.index(each.sight.colour))
    colour, name = worst.sight.colour, shown(worst.aim)
    verdict.target_class = colour
    if not unmet:
        return
    verdict.blocked, verdict.for_model = True, wording.untestable(name, colour, worst.sight.sector)
    why = [(shown(each.aim), each.sight.why) for each in unmet if each.sight.colour == colour]
    said = wording.class_for_person(why, colour)
    if colour == "yellow":
        verdict.question = f"{said} Let this security test run?"
        said += " To let tests run, see `doorsign guard classify --help`."
    decision.tell_once(f"class {colour} {name}", said)
    decision.events.append({"event": colour, "subject": name, "run": decision.run})


def shown(aim: Aim) -> str:
    """In fixed words where the target can't be read. A host's name has only a name's characters."""
    if not aim.host:
        return "a target that can't be read from the call"
    return str(aim.site or aim.host)


def _sites(aim: Aim) -> list[Target]:
    """Where to look. For a whole host, at its two usual ports."""
    if not aim.host or aim.is_range:
        return []
    if aim.site:
        return [aim.site._replace(path="")]
    usual = [Target("https", aim.host, 443), Target("http", aim.host, 80)]
    return [] if is_loopback(aim.host) else usual


def _by_name(aim: Aim, guard: "Guard", looker: Looker) -> Sight | None:
    """A critical suffix is Red, unless the name was mapped to a private address before the run."""
    if not (suffix := looker.vocabulary.by_suffix(aim.host.partition("/")[0])):
        return None
    site = Target("https", aim.host, aim.port or 443)
    is_mapped = aim.direct and place.known_place(site, looker.resolve).is_private
    if is_mapped and (looker.resolve.of(site) or getctime(place.HOSTS_FILE) <= guard.started):
        return None
    return Sight("red", suffix[0], f"its name is under {suffix[1]!r}")


def _class_of(aim: Aim, seen: list[Sight], notes: list[Note]) -> Sight:
    """Red from anyone, then a person's word, and then the evidence."""
    ruled = [note for note in notes if note.kind == "ruling" and _covers(note.subject, aim)]
    within = [
        Sight.of(note)
        for note in notes
        if note.kind in ("class", "ruling") and _includes(aim, note.subject)
    ]
    for sight in (*seen, *map(Sight.of, ruled), *within):
        if sight.colour == "red":
            return sight
    tunnels = {sight.tunnel for sight in seen} - {""}
    for note in sorted(ruled, key=lambda note: -note.at):
        if tunnels <= {note.detail["tunnel"]}:  # a new tunnel is not what the person saw
            return Sight.of(note)
    if not seen:
        why = "it is a range" if aim.is_range else "the guard has not looked at it"
        return Sight("yellow", why=why if aim.host else "")
    best = min([s for s in seen if s.reached] or seen, key=lambda s: s.colour == "green")
    if best.colour == "green" and not aim.direct:
        return best._replace(colour="yellow", why="the call may lead elsewhere than the guard saw")
    if best.colour == "green" and not aim.port and best.is_loopback:
        return best._replace(colour="yellow", why="the call takes in every port of this machine")
    return best


def _covers(subject: str, aim: Aim) -> bool:
    """Whether a person's word on a site, a host or a network is about all of this target."""
    if site := subjects.target(subject):
        return bool(aim.port) and any(subjects.same_server(site, each) for each in _sites(aim))
    return subject == aim.host or _is_in(aim.host, subject)


def _includes(aim: Aim, subject: str) -> bool:
    """Whether a whole host or a range takes in that site or host."""
    host = site.host if (site := subjects.target(subject)) else subject
    if aim.is_range:
        return _is_in(host, aim.host)
    return not aim.port and (host == aim.host or (is_loopback(host) and is_loopback(aim.host)))


def _is_in(host: str, span: str) -> bool:
    """`span` is a network, or has ranges in its octets, as nmap's 10.0.0-3.*."""
    try:
        if "/" in span:
            inner, outer = ip_network(host, strict=False), ip_network(span, strict=False)
            return inner[0] in outer and inner[-1] in outer
        octets = zip(ip_address(host).packed, span.replace("*", "-").split("."), strict=True)
        return not is_address(span) and all(
            any(
                int(low or 0) <= octet <= int((high or 255) if dash else low)
                for low, dash, high in (part.partition("-") for part in spelled.split(","))
            )
            for octet, spelled in octets
        )
    except ValueError:
        return False


def _is_granted(finding: Finding, decision: Decision, listed: Mapping[str, Sequence[str]]) -> bool:
    """By a key that the target's own signal names, or that the settings list for it."""
    aim = finding.aim
    if not (aim.site and aim.direct):
        return False
    subject = subjects.of(aim.site)
    owners = [
        key for site, keys in listed.items() if subjects.covers(site, subject) for key in keys
    ]
    for note in decision.holding("signal"):
        owners += note.detail["owners"].split(",") * subjects.covers(note.subject, subject)
    return any(
        grant.detail["owner"] in owners and subjects.covers(grant.subject, subject)
        for grant in decision.holding("grant")
    )
