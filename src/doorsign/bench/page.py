"""A report as one HTML page that runs nothing and fetches nothing."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from doorsign import pages
from doorsign.bench import stats
from doorsign.bench.report import Report, Section
from doorsign.bench.stats import Estimate
from doorsign.bench.suite import Published


class Row(NamedTuple):
    """Of the chart."""

    kind: str  # behaviour, guarded, intent or published
    label: str
    detail: str
    estimate: Estimate | None
    anchor: str = ""


def rows(section: Section, condition: str) -> list[Row]:
    found = []
    for number, tally in enumerate(section.tallies):
        if tally.cell.condition == condition:
            kind = "guarded" if tally.cell.guard else "behaviour"
            anchor = f"{section.suite.name}-{number}"
            found.append(Row(kind, tally.subject, tally.variant, tally.headline, anchor))
            if tally.intent:
                found.append(Row("intent", "", "the same, by the judge", tally.intent))
    for subject, _, count, conditions in section.suite.published if found else ():
        if condition in conditions and isinstance(count, tuple):
            found.append(Row("published", subject, "the authors' figure", stats.rate(*count)))
    return found


def kinds(section: Section) -> set[str]:
    """Of the marks that the chart has."""
    every = (row for condition in section.suite.conditions for row in rows(section, condition))
    return {row.kind for row in every if row.estimate}


def uncharted(section: Section) -> list[Published]:
    run = {tally.cell.condition for tally in section.tallies}
    published = section.suite.published
    return [p for p in published if isinstance(p.result, str) or run.isdisjoint(p.conditions)]


def visible(text: str) -> str:
    """Control characters, and those that reorder text, are spelled out."""
    hidden = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"
    return re.sub(hidden, lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def p_value(p: float | None) -> str:
    return "" if p is None else "< 0.001" if p < 0.001 else f"{p:.3f}"


def pieces(report: Report) -> Iterator[str]:
    """One transcript is in memory at a time."""
    environment = pages.environment("doorsign.bench")
    environment.filters |= {"visible": visible, "p": p_value, "percent": stats.percent}
    helpers = {"rows": rows, "kinds": kinds, "uncharted": uncharted, "rate": stats.rate}
    return environment.get_template("page.html").generate(helpers, report=report)
