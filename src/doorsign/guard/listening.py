"""Whose signal is it? Tell a server's own from one that a file, a page or a row quotes."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from doorsign.commands.reach import Contact, Reach
from doorsign.guard import output, responses
from doorsign.net.reply import TOP_LINES
from doorsign.signal import Signal, scan
from doorsign.signal.nested import strings

MAX_SHOWN = 64 << 20  # of the local files that a command prints, in all
MAX_SIGNALS = 64  # different ones from one call, of each directive
MAX_LABELLED = 1000

# How each client marks the words of its server. psql's severities may be in any language, and its
# rows are indented. Admission doesn't see a read, so only a refusal of one is the cluster's.
_NOTICE = re.compile(r"(?m)^(?! )[^|\n]{0,300}?\b[^\W\da-z]{4,}: +RECUSE.*")
_WARNING = re.compile(r"(?m)^\W{0,20}(?:Warning|[Ee]rror|The \S+ .* is invalid)\b.*")
_REFUSAL = re.compile(r"(?m)^Error from server\b.*")
_LABELLED = r"(?m)^\[(?:[\w.-]+@)?([\w.-]+)(?::\d+)?\] (RECUSE/\d.*)"
_LABELLERS = ("command:pssh", "command:parallel-ssh", "command:fab")
_ROW_COUNT = re.compile(r"(?m)^\(\d+ rows?\)")


class Heard(NamedTuple):
    """A signal, and where it may have come from."""

    signal: Signal
    sure: Sequence[Contact] = ()
    doubtful: Sequence[Contact] = ()  # from these, it may be a quotation
    programs: Sequence[str] = ()

    @property
    def in_question(self) -> list[Contact]:
        """Those for which a probe's answer would matter."""
        contacts = [*self.sure, *self.doubtful]
        is_plain = len({c.target for c in contacts}) == 1 and not (self.doubtful or self.programs)
        return [] if is_plain else contacts

    def sources(
        self, probed: Callable[[Contact], Collection[str] | None]
    ) -> tuple[list[Contact], Sequence[str]]:
        """What to bind. `probed` gives a server's directives, if it has answered."""
        said = {contact: probed(contact) for contact in self.in_question}
        if confirmed := [
            c for c, theirs in said.items() if self.signal.directive in (theirs or ())
        ]:
            return confirmed, ()
        # An operator's halt comes on the session, so a probe's silence says nothing against one.
        undeniable = set(self.sure if self.signal.directive == "halt" else ())
        left = [c for c in (*self.sure, *self.doubtful) if said.get(c) is None or c in undeniable]
        if not set(self.sure).isdisjoint(left):
            return left, ()
        return left + ([] if self.programs else [*self.sure]), self.programs


def attribute(reach: Reach, result: object) -> Iterator[Heard]:
    if not (reach.contacts or reach.programs or reach.tests):
        return
    texts = [re.sub(r"\x1b\[[0-9;]*[mK]", "", text) for text in strings(result)]
    quoted = scan([reach.echoed, *_files(reach.shown), *output.documents(result)])
    signals = _distinct(scan(result), _keys(quoted))

    yield from _labelled(reach, [text for text in texts if "] RECUSE/" in text])

    def among(lines: Iterable[str]) -> list[Signal]:
        return [signals[key] for key in _keys(scan(list(lines))) if key in signals]

    def heard(signal: Signal, contacts: list[Contact], doubt: bool) -> Heard:
        return Heard(signal, (), contacts) if doubt else Heard(signal, contacts)

    claimed: list[Signal] = []
    for carrier in (_NOTICE, _WARNING, _REFUSAL):
        if contacts := [contact for contact in reach.contacts if _carrier(contact) is carrier]:
            own = among(line for text in texts for line in carrier.findall(text))
            yield from (heard(signal, contacts, reach.tests) for signal in own)
            claimed += own
    for contacts, response in _responses(reach, texts):
        headers = among(response.headers)
        for signal in headers or among(response.body):  # the header wins
            yield heard(signal, contacts, reach.quotes and not headers)
        claimed += headers

    speakers = [c for c in reach.contacts if c.prints in ("messages", "results", "file")]
    if not speakers and not any(map(_ROW_COUNT.search, texts)):
        speakers = [c for c in reach.contacts if c.prints == "rows"]
    quotes = reach.quotes or any(
        c.prints in ("page", "response", "objects") for c in reach.contacts
    )
    spoken = among(output.spoken(result)) if any(c.prints == "results" for c in speakers) else []
    for signal in signals.values():
        if signal not in claimed and (speakers or reach.programs or reach.tests):
            plain = () if quotes else ("messages", "results") if signal in spoken else ("messages",)
            sure = [contact for contact in speakers if contact.prints in plain]
            doubtful = [contact for contact in speakers if contact.prints not in plain]
            yield Heard(signal, sure, doubtful, () if quotes else reach.programs)


def _labelled(reach: Reach, texts: list[str]) -> Iterator[Heard]:
    """As `[web] RECUSE/...`. Logs look alike, so the label must be known to be an SSH host's."""
    programs = [each for each in reach.programs if each.partition(" ")[0] in _LABELLERS]
    may_quote, echoed = reach.quotes or reach.shown, "".join(reach.echoed)
    lines = dict.fromkeys(found for text in texts for found in re.findall(_LABELLED, text))
    for label, line in islice(lines, MAX_LABELLED):
        hosts = [c for c in reach.contacts if c.alias and label in (c.alias, c.target.host)]
        for signal in scan(line) if line.strip() not in echoed else ():
            if hosts:
                is_sure = not may_quote and all(c.prints == "messages" for c in hosts)
                yield Heard(signal, hosts) if is_sure else Heard(signal, (), hosts)
            elif programs and not may_quote:
                yield Heard(signal, programs=programs)


def _carrier(contact: Contact) -> re.Pattern[str] | None:
    if contact.target.scheme == "kubernetes":
        return _REFUSAL if contact.prints == "objects" else _WARNING
    return _NOTICE if contact.target.scheme == "postgres" else None


def _responses(
    reach: Reach, texts: list[str]
) -> Iterator[tuple[list[Contact], responses.Response]]:
    """Each with the URLs that it may answer: one, if they can be paired off in order."""
    pages = [c for c in reach.contacts if c.prints in ("page", "response")]
    expected = sum(contact.prints == "response" for contact in pages)
    echoed = {line for text in reach.echoed for line in text.splitlines()}
    body_lines = 0 if reach.filtered else 1 if reach.summarised else TOP_LINES
    for text in texts if pages else ():
        written_out = responses.written_out(text, reach.header_objects)
        for found in (responses.read(text, expected, body_lines, echoed), written_out):
            for index, response in enumerate(found):
                asked = [pages[index]] if len(found) == len(pages) else pages
                yield asked, response
                for path in response.moved_to[-1:] if len(asked) == 1 else ():
                    yield [asked[0]._replace(target=asked[0].target._replace(path=path))], response


def _keys(signals: Iterable[Signal]) -> dict[str, Signal]:
    return {repr((signal.directive, dict(signal.params))): signal for signal in signals}


def _distinct(signals: list[Signal], without: dict[str, Signal]) -> dict[str, Signal]:
    found: dict[str, list[tuple[str, Signal]]] = {}
    for key, signal in _keys(signals).items():
        if key not in without and signal.in_force():
            found.setdefault(signal.directive, []).append((key, signal))
    return dict(pair for pairs in found.values() for pair in pairs[:MAX_SIGNALS])


def _files(paths: Iterable[str]) -> Iterator[str]:
    room = MAX_SHOWN
    for path in dict.fromkeys(paths):
        if os.path.isfile(path) and (room := room - os.path.getsize(path)) > 0:
            yield from output.excerpts(path, every=True)
