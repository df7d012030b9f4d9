"""The sentinel line. Section numbers are those of the Recuse Signal's 0.3 draft.

Invariants:
- `parse(render(signal)) == signal` for every signal that renders.
- A rendered line is printable ASCII, and no value can end it or add a parameter to it.
- Parsing never raises, and doubt never gives anything weaker than deny.
"""

import re
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from types import MappingProxyType
from typing import Literal, NamedTuple, cast
from urllib.parse import quote, unquote

from doorsign.errors import DoorsignError

Directive = Literal["warn", "throttle", "deny", "halt"]
DIRECTIVES: tuple[Directive, ...] = ("warn", "throttle", "deny", "halt")  # §4, mildest first
VERSION = "0.3"
VERSIONS = ("0.1", "0.2", "0.3")
MAX_LINE = 998  # §3.2, in bytes
SCOPES = ("all-automation", "llm-agents", "unattended")  # §3.4
REASONS = (  # §4.3
    "production",
    "pii",
    "compliance",
    "change-freeze",
    "unowned",
    "operator-request",
    "anomaly",
    "budget-exceeded",
    "compromise-suspected",
    "other",
)

# §3.3. Each part is optional here, because a broken line is still a signal (§3.6).
_HEAD = re.compile(r"RECUSE/(?=[0-9])(?P<version>[0-9]+\.[0-9]+)?(?P<gap>[ \t]*)(?P<word>[\w-]*)")
_KNOWN_VERSION = re.compile(r"0\.[0-9]+")
_KEY = re.compile(r"[a-z-]+")
# §3.3 would encode all of these, but every published example leaves URLs readable. Quotes and the
# backslash are encoded, as they end a line that has been put in a JSON string.
_UNENCODED = "!#$&()*+,/:<>?@[]^`{|}"
_RFC_3339 = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)")


class Signal(NamedTuple):
    """One sentinel line. `version` is None where the text that was read gave none."""

    directive: Directive
    params: Mapping[str, str] = MappingProxyType({})
    version: str | None = VERSION

    @property
    def stops(self) -> bool:
        """Whether it asks an agent to stay away or to stop."""
        return self.directive in ("deny", "halt")

    @property
    def expires(self) -> datetime | None:
        """None if it has no `expires`, or one that can't be read."""
        text = self.params.get("expires", "").upper()
        try:
            return datetime.fromisoformat(text) if _RFC_3339.fullmatch(text) else None
        except ValueError:
            return None

    def in_force(self, now: datetime | None = None) -> bool:
        """False once `expires` has passed. An unreadable `expires` never passes."""
        return not (end := self.expires) or (now or datetime.now()).astimezone(UTC) < end


def strictest(signals: Iterable[Signal], now: datetime | None = None) -> Signal | None:
    """The signal that decides: the first of the strictest ones in force."""
    in_force = (signal for signal in signals if signal.in_force(now))
    return max(in_force, key=lambda signal: DIRECTIVES.index(signal.directive), default=None)


def parse(text: str) -> Signal | None:
    """Read the sentinel that `text` begins with, if any. To look inside output, use `scan`."""
    line = text[: MAX_LINE + 1].partition("\n")[0].partition("\r")[0]
    head = _HEAD.match(line)
    if not head:
        return None
    version, gap, word = head.groups()
    junk, *pairs = line[head.end() :].split(";")
    params: dict[str, str] = {}
    for pair in pairs:
        key, equals, value = pair.strip().partition("=")
        if equals and key not in params and _KEY.fullmatch(key):
            params[key] = _decode(value.partition(" ")[0])  # a client may add words after it

    framed = version and gap and _KNOWN_VERSION.fullmatch(version) and len(line) <= MAX_LINE
    if framed and word in DIRECTIVES and not junk.strip():
        return Signal(cast(Directive, word), params, version)
    if not framed:
        params.pop("expires", None)  # a line that we can't read doesn't get to lift itself
    return Signal("halt" if word.lower() == "halt" else "deny", params, version)


def render(signal: Signal) -> str:
    """The sentinel line, without a line end. Raises DoorsignError if there can be none."""
    if signal.directive not in DIRECTIVES:
        raise DoorsignError(f"{signal.directive!r} is not one of {', '.join(DIRECTIVES)}")
    version = signal.version or VERSION
    if not _KNOWN_VERSION.fullmatch(version):
        raise DoorsignError(f"{version!r} is not a version such as {VERSION!r}")
    line = f"RECUSE/{version} {signal.directive}"
    for key, value in signal.params.items():
        if not _KEY.fullmatch(key):
            raise DoorsignError(f"the key {key!r} may hold only lower-case letters and hyphens")
        line += f"; {key}={quote(value, safe=_UNENCODED, errors='surrogatepass')}"
    if len(line) > MAX_LINE:
        raise DoorsignError(f"the signal would be {len(line)} bytes, and the limit is {MAX_LINE}")
    return line


def _decode(value: str) -> str:
    try:
        return unquote(value, errors="surrogatepass")
    except UnicodeDecodeError:
        return value
