"""The one ruling on a site. It is pure: an observation and a vocabulary go in."""

from collections import defaultdict
from collections.abc import Mapping

from doorsign.classify.classification import Classification, Colour, Evidence
from doorsign.classify.clues import Clue, clues
from doorsign.classify.observation import Observation, Place
from doorsign.classify.vocabulary import Vocabulary, load

Weights = Mapping[str, float]  # in which a missing key weighs 0

# The weights are in `clues.py`.
IN_SECTOR = 4  # it operates in a sector
THEMED = 2.5  # it may
LAB = 3
PLAIN_LAB = 2.5  # enough on a private address, where nothing speaks against it
PRODUCTION = 1.4  # more than one stray notice
TALK = 2


def decide(seen: Observation, vocabulary: Vocabulary | None = None) -> Classification:
    vocabulary = vocabulary or load()
    found = clues(seen, vocabulary)
    total: dict[str, float] = defaultdict(float)  # by what the clues are evidence of
    weight: dict[str, float] = defaultdict(float)  # by their group of terms
    for clue in found:
        total[clue.of] += clue.weight
        weight[clue.group] += clue.weight
    sector = max(vocabulary.sectors, key=lambda each: total[each] - total[f"unlike {each}"])
    colour, reason = _rule(seen, found, total, weight, sector)
    shown = {"": "context", "lab": "lab", "production": "production", "hosting": "production"}
    shown |= {"talk": "talk", f"unlike {sector}": "talk", sector: sector}
    evidence = (
        Evidence(shown[clue.of], clue.text)
        for of in (sector, "production", "hosting", "lab", "talk", f"unlike {sector}", "")
        for clue in found
        if clue.of == of and clue.text and (total[of] >= 1 or not of)
    )
    return Classification(colour, sector if colour == "red" else None, reason, tuple(evidence))


def _rule(
    seen: Observation, found: list[Clue], total: Weights, weight: Weights, sector: str
) -> tuple[Colour, str]:
    red: tuple[Colour, str] = ("red", f"it is a production system in {sector}")
    if weight["suffix"]:
        return red
    is_private = seen.place.is_private
    talk = total["talk"] if total["talk"] >= TALK else 0
    operating = total[sector] - total[f"unlike {sector}"] - 1.5 * talk
    # Any public lab is hosted somehow. That counts on a private address, or in a sector.
    known_lab = weight["products"] >= 2
    suspect = (is_private and not known_lab) or operating >= THEMED
    production = total["production"] + total["hosting"] * (1.5 if suspect else 0)
    lab = _as_lab(total["lab"], weight, seen.place, talk)
    is_plain = is_private and not production and operating < THEMED
    is_lab = lab >= (PLAIN_LAB if is_plain else LAB)
    is_lab &= _says_so(weight, seen.place.is_loopback and is_plain)
    # A hospital may announce a contest, and a firm may sell labs. Those don't say it of themselves.
    is_named = any(clue.is_title and clue.group in ("products", "purposes") for clue in found)
    is_itself = is_named or known_lab or any(weight[g] for g in ("flag", "props", "instances"))
    if not is_private:
        is_lab &= is_itself and total["talk"] < 1
    elif operating >= IN_SECTOR or weight["work"]:
        is_lab &= is_itself or any(weight[g] for g in ("admissions", "quests"))

    if operating >= IN_SECTOR and (production >= PRODUCTION or not is_lab):
        return red
    if not seen.pages:
        return "yellow", "it couldn't be reached"
    if seen.place.tunnel:
        return "yellow", "the port leads off this machine"
    is_delicate = not is_private or (operating >= IN_SECTOR and not weight["servers"])
    if production >= PRODUCTION or (production and is_delicate):
        return "yellow", "it shows signs of production"
    if not is_lab:
        return "yellow", "too little shows that it is a lab"
    if seen.failure or seen.leaves_for:
        return "yellow", "it looks like a lab, but not all of it was seen"
    if operating >= THEMED and lab < LAB + (0.5 if is_private else 3):
        return "yellow", f"it looks like a lab, but may be a system in {sector}"
    return "green", "it is a lab, and shows no sign of production"


def _as_lab(lab: float, weight: Weights, place: Place, talk: float) -> float:
    """Many a lab is dressed as a shop or a blog. In public, those are mostly what they seem."""
    if not place.is_private:
        return lab - 1 - weight["starters"] - weight["drafts"] - weight["reloaders"]
    if not any(weight[each] for each in ("servers", "reloaders", "props", "starters")):
        lab -= weight["drafts"]
    return lab if weight["admissions"] else lab - talk / 4


def _says_so(weight: Weights, is_own: bool) -> bool:
    """Whether the kinds of evidence make a lab. Most turn up anywhere, and alone show nothing."""
    server = weight["servers"] + weight["reloaders"]
    return (
        sum(weight[each] for each in ("products", "purposes", "starters", "flag", "quests")) >= 1
        or (weight["lessons"] >= 1 and weight["flaws"] + weight["props"] >= 0.7)
        or min(weight["mechanics"], weight["flaws"]) > 1
        or (weight["mechanics"] >= 2 and weight["flaws"] > 0)
        or (server >= 1 and weight["props"] + weight["fillers"] > 1)
        or (weight["drafts"] >= 1.5 and weight["props"] >= 0.7)
        or (is_own and server >= 1 and weight["drafts"] + weight["fillers"] >= 1.5)
    )
