"""What a page's sentences say, where no single term would: "its flaws are there on purpose"."""

import re
from collections.abc import Iterator, Mapping

from doorsign.classify.terms import Terms, Text

# Two groups of terms that meet in a sentence, and the group that they then count as.
_PAIRS = (
    ("words.weakness", "words.intent", "lab.purposes"),
    ("words.weakness", "words.intent", "lab.admissions"),
    ("words.attack", "words.learning", "lab.lessons"),
    ("words.flag", "words.quest", "lab.quests"),
)
_ENVIRONMENTS = "production.environments"
_OPENING = 2000  # characters. A lab says what it is at once.
_SENTENCE_END = re.compile(r"[.!?] |[\n\u3002\u0964]")
_DENIED = re.compile(
    r"(?i)\b(?:no|not|non|never|without|isn.t|kein\w*|nicht|pas|não|sin)[ -]"
    r"(?:(?:an?|the|any|for|in|es|une?|um|ein\w*|é) )?\w+"
)


def said_in(text: str, terms: Terms) -> dict[str, list[str]]:
    """As `Terms.found_in`, with what pairs of terms say, and without an environment it denies."""
    found = terms.found_in(Text(text))
    if _ENVIRONMENTS in found and (claimed := _DENIED.sub("\n", text)) != text:
        found[_ENVIRONMENTS] = (
            terms.of(_ENVIRONMENTS).found_in(Text(claimed)).get(_ENVIRONMENTS, [])
        )
    if any(one in found and other in found for one, other, _ in _PAIRS):
        for sentence in _SENTENCE_END.split(text[:_OPENING])[:100]:
            for group, pair in _pairs(terms.found_in(Text(sentence))):
                found.setdefault(group, [pair])
    return found


def _pairs(found: Mapping[str, list[str]]) -> Iterator[tuple[str, str]]:
    for one, other, group in _PAIRS:
        if one in found and other in found and "words.otherwise" not in found:
            yield group, f"{found[one][0]} ... {found[other][0]}"
