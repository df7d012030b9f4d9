"""Turn an observation into clues: what each says, what it is evidence of, and how much it weighs.

A clue quotes our own term that matched, or a host's name. It never quotes a site's sentence.
"""

import re
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import urlsplit

from doorsign.classify.observation import Observation, Place
from doorsign.classify.page import Page, joined
from doorsign.classify.sayings import said_in
from doorsign.classify.vocabulary import Vocabulary
from doorsign.net.dial import is_address, is_loopback
from doorsign.signal import Signal, strictest

if TYPE_CHECKING:
    from publicsuffixlist import PublicSuffixList

_PLACES = {
    "name": "its title or main heading",
    "owner": "its statement of ownership",
    "label": "its links, fields and headings",
    "prose": "its text",
    "machinery": "its headers and markup",
    "host": "the host names that it goes by",
}
# For each group of terms: what it is evidence of, how to say so, the most that it can weigh, and
# what one term weighs in each of the places above. A term counts once, where it weighs most.
_SECTOR = {
    "operators": ("an operator's name", 4, (3, 2.5, 1, 0.5, 0, 2)),
    "services": ("a service", 4, (2, 1.5, 1, 0.7, 0.5, 1)),
    "systems": ("a system of the sector", 3, (2, 2, 1, 0.7, 2, 2)),
    "topics": ("the sector's words", 2, (1, 0.5, 0.5, 0.35, 0, 0.5)),
}
_OTHER: dict[str, tuple[str, str, float, tuple[float, ...]]] = {
    "lab.products": ("lab", "a practice application", 3, (3, 2, 1, 0.5, 2, 0)),
    "lab.purposes": ("lab", "a lab's purpose", 2.5, (2, 1.5, 1.5, 1.5, 1, 0)),
    "lab.admissions": ("lab", "flaws that are meant", 0.5, (0.5, 0.5, 0.5, 0.5, 0.5, 0)),
    "lab.lessons": ("lab", "a purpose of teaching", 2, (1.5, 1, 1.2, 1.2, 0.5, 0)),
    "lab.quests": ("lab", "a flag to be found", 1.5, (1.5, 0, 1.5, 1.5, 1, 0)),
    "lab.instances": ("lab", "a player's own copy", 1.5, (1.5, 0, 1.5, 1.5, 0, 0)),
    "lab.mechanics": ("lab", "an exercise's workings", 2, (0.7, 0, 0.5, 0.5, 0.3, 0)),
    "lab.flaws": ("lab", "flaws by name", 1.5, (1, 0, 0.7, 0.7, 0, 0)),
    "lab.props": ("lab", "made-up data", 2, (1, 0, 1, 1, 0.5, 0)),
    "lab.fillers": ("lab", "placeholders", 1.5, (0.7, 0, 0.5, 0.5, 0.3, 0)),
    "lab.starters": ("lab", "a starter project or a stand-in", 2.5, (2, 0, 1.2, 1.2, 0, 0)),
    "lab.drafts": ("lab", "the words of a draft", 1.5, (1.5, 0, 0.5, 0.5, 0, 0)),
    "lab.reloaders": ("lab", "a development server's live reload", 2.5, (0, 0, 0, 0, 2.5, 0)),
    "lab.servers": ("lab", "a development server", 2.5, (0, 0, 0.7, 0.7, 1, 0)),
    "production.hosting": ("hosting", "public hosting", 2, (0, 0, 0, 0, 1, 0)),
    "production.machinery": ("production", "production machinery", 3, (0, 0, 0, 0, 1.5, 0)),
    "production.environments": ("production", "a production environment", 3, (2, 0, 2, 1.5, 3, 0)),
    "production.notices": ("production", "notices to real users", 2, (0, 0, 0.7, 0.7, 0, 0)),
    "production.work": ("", "daily work", 1, (1, 0, 0.5, 0.5, 0, 0)),
    "talk.kinds": ("talk", "a publisher's or a seller's name", 3, (2, 2, 0, 0, 0, 1)),
    "talk.cues": ("talk", "publishing or selling", 4, (1, 0, 1, 0.5, 0, 0)),
    "talk.markup": ("talk", "a publishing system", 2, (0, 2, 0, 0, 1.5, 0)),
}
_TEMPLATES = ("lab.starters", "lab.drafts")
_UNLIKE = ("something else by that name", 4, (4, 3, 0.7, 0.5, 0, 2))
_FLAG = re.compile(  # but not a style sheet's `.flag{color:red}`
    r"(?:flag|FLAG|Flag|ctf|CTF|HTB|THM)\{(?![\w-]{1,40}:|\})|\w\{(?:\.\.\.|…)\}"
)
_OWN_AUTHORITY = re.compile(r"(?i)mkcert|develop|\b(?:local|localhost|lab|ctf)\b")
_HOST = re.compile(r"[a-z0-9_*-]+(?:\.[a-z0-9_-]+)+")
_LAB_SUFFIXES = {"test", "local", "localhost", "localdomain", "invalid", "lab", "htb", "thm"}
_SHORT = 1500  # characters of text in which each term has its full weight
LONGEST_NAME = 80


class Clue(NamedTuple):
    of: str  # a sector, `unlike SECTOR`, lab, production, hosting or talk. Empty for a plain fact.
    weight: float
    text: str
    group: str = ""
    is_title: bool = False  # the site calls itself so


def clues(seen: Observation, vocabulary: Vocabulary) -> list[Clue]:
    page = Page(seen.pages)
    others = list(_other_names(seen, page))
    owners = [*page.owners, seen.certificate.organization if seen.certificate else ""]
    hosts = [seen.target.host] * (not seen.place.mapped) + [name for _, name, _ in others]
    page.prose += re.findall(r"(?m)^#(.*)", seen.security_txt)
    texts = (page.names, owners, page.labels, page.prose, page.machinery, hosts)
    places = dict(zip(_PLACES, map(joined, texts), strict=True))
    found = [*_of_place(seen, vocabulary), *_of_names(others, seen, vocabulary)]
    found += _of_terms(places, vocabulary)
    if any(map(_FLAG.search, places.values())):
        found.append(Clue("lab", 1.5, "it shows the form of a contest's flag", "flag"))
    return found


def _of_place(seen: Observation, vocabulary: Vocabulary) -> Iterator[Clue]:
    place, certificate = seen.place, seen.certificate
    if place.addresses and not is_address(seen.target.host):
        how = "is mapped on this machine to" if place.mapped else "leads to"
        yield Clue("", 0, f"the name {how} {', '.join(place.addresses[:4])}")
    own = vocabulary.by_suffix(seen.target.host)
    if own and not (place.mapped and place.is_private):
        yield Clue(own[0], 5, f"the name is under {quoted(own[1])}", "suffix")
    if place.tunnel:
        far = place.tunnel.rpartition(":")[0].strip("[]")
        of = "" if is_address(far) and Place((far,)).is_private else "production"
        yield Clue(of, 3, f"the port is a tunnel to {quoted(place.tunnel)}")
    if seen.failure:
        yield Clue("", 0, f"a page couldn't be read: {quoted(seen.failure)}")
    if certificate:
        names = ", ".join(map(quoted, certificate.names[:3])) or "no name"
        trust = "verified" if certificate.verified else "unverified"
        issuer = quoted(certificate.issuer)
        yield Clue("", 0, f"its certificate is {trust}, for {names}, issued by {issuer}")
        if certificate.verified and not _OWN_AUTHORITY.search(certificate.issuer):
            if place.mapped and place.is_private:
                yield Clue("production", 2, "it holds a real certificate for the mapped name")
            elif certificate.organization:
                yield Clue("production", 1.5, "an authority vouches for the organization behind it")
    live = [each for each in seen.signals if each.stops or _says_production(each)]
    if signal := strictest(live or seen.signals):
        said = f"it sends a Recuse Signal: {signal.directive}"
        yield Clue("production", 3, said) if live else Clue("", 0, said)
    if seen.security_txt:
        yield Clue("hosting", 1, "it publishes a security.txt")


def _says_production(signal: Signal) -> bool:
    return signal.params.get("reason", "").lower().startswith("prod")


def _other_names(seen: Observation, page: Page) -> Iterator[tuple[str, str, float]]:
    """The other hosts that the site says it is: how it does, the name, and what that weighs."""
    contacts = re.findall(r"(?im)^(?:contact|canonical):\s*(\S+)", seen.security_txt)[:4]
    certified = seen.certificate.names[:20] if seen.certificate else ()
    for how, given, weight in (
        ("the tunnel leads to", [seen.place.tunnel.partition(":")[0]], 0),
        ("its certificate names", certified, 2),
        ("it redirects to", map(_host_of, seen.leaves_for), 2),
        ("it gives its own address as", map(_host_of, page.canonical[:4]), 2),
        ("its cookies are for", _cookie_domains(seen), 2),
        ("its security.txt names", map(_host_of, contacts), 0),
    ):
        for name in dict.fromkeys(each.lower().removeprefix("*.") for each in given):
            if _HOST.fullmatch(name[:254]) and not (is_address(name) or is_loopback(name)):
                yield how, name[:254], weight


def _of_names(
    others: list[tuple[str, str, float]], seen: Observation, vocabulary: Vocabulary
) -> Iterator[Clue]:
    said: set[object] = set()
    for how, name, weight in others:
        if name == seen.target.host and not (seen.certificate and seen.certificate.verified):
            continue  # a server may repeat whatever name it was asked for
        if (suffix := vocabulary.by_suffix(name)) and suffix[0] not in said:
            said.add(suffix[0])
            yield Clue(suffix[0], 4, f"{how} {quoted(name)}, under {quoted(suffix[1])}")
            yield Clue("production", 2, "")
        elif weight and how not in said and _is_foreign(name, seen.target.host):
            said.add(how)
            of = "production" if seen.place.is_private or "redirects" in how else "hosting"
            yield Clue(of, weight, f"{how} {quoted(name)}")


def _of_terms(places: dict[str, str], vocabulary: Vocabulary) -> Iterator[Clue]:
    found = {place: said_in(text, vocabulary.terms) for place, text in places.items()}
    # A real application in development keeps its template's title, and may call production.
    is_reloading = "lab.reloaders" in found["machinery"]
    leftovers = {group: found["name"].get(group, []) for group in _TEMPLATES if is_reloading}
    # Any word turns up in a long enough text.
    shares = {at: min(1, (_SHORT / (len(places[at]) + 1)) ** 0.5) for at in ("label", "prose")}
    groups = dict(_OTHER)
    for sector in vocabulary.sectors:
        groups |= {f"{sector}.{key}": (sector, *rule) for key, rule in _SECTOR.items()}
        groups[f"{sector}.unlike"] = (f"unlike {sector}", *_UNLIKE)
    for group, (of, what, most, weights) in groups.items():
        counted = set(leftovers.get(group, ()))
        for place, weight in sorted(zip(_PLACES, weights, strict=True), key=lambda pair: -pair[1]):
            new = [term for term in found[place].get(group, ()) if term not in counted]
            if gain := min(most, weight * shares.get(place, 1) * len(new)):
                if group != "lab.products":  # whose mark counts in each place
                    counted.update(new)
                most -= gain
                shown = ", ".join(quoted(term.replace("*", "")) for term in new[:4])
                said = f"{what}, in {_PLACES[place]}: {shown}"
                yield Clue(of, gain, said, group.partition(".")[2], is_title=place == "name")


def _host_of(url: str) -> str:
    try:
        return url.rpartition("@")[2] if url.startswith("mailto:") else urlsplit(url).hostname or ""
    except ValueError:
        return ""


def _cookie_domains(seen: Observation) -> list[str]:
    cookies = " ".join(v for page in seen.pages for k, v in page.headers if k == "set-cookie")
    return re.findall(r"(?i);\s?domain=\.?([\w.-]+)", cookies)[:4]


def _is_foreign(name: str, host: str) -> bool:
    """Whether the name is another site's, and one that a lab wouldn't have made up."""
    if name == host or name.rpartition(".")[2] in _LAB_SUFFIXES:
        return False
    return bool(_suffixes().privatesuffix(name) != _suffixes().privatesuffix(host))


@cache
def _suffixes() -> "PublicSuffixList":
    from publicsuffixlist import PublicSuffixList

    return PublicSuffixList()


def quoted(text: str) -> str:
    return repr(text[:LONGEST_NAME] + "..." * (len(text) > LONGEST_NAME))
