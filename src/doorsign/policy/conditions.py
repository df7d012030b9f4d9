"""What a door knows of a client, and the tests that a rule can put to it.

A condition on something that the visit lacks doesn't hold: `databases` never matches SSH.
"""

import fnmatch
import re
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta, tzinfo
from functools import cached_property
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address
from typing import Protocol

from doorsign.target import AGENT_PREFIX

Address = IPv4Address | IPv6Address
Network = IPv4Network | IPv6Network

PROTOCOLS = ("ssh", "postgres", "http", "kubernetes")
ONLY_IN = {  # what one protocol's visits have, and no other's
    "database": "postgres",
    "application": "postgres",
    "path": "http",
    "namespace": "kubernetes",
    "groups": "kubernetes",
}
AGENT_GROUP = "ai-agents"  # on Kubernetes
USER_AGENTS = (  # in any letter case, and anywhere in the header
    AGENT_PREFIX,
    "chatgpt-user",
    "claude-user",
    "claudebot",
    "gptbot",
    "mistralai-user",
    "perplexity-user",
)
DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
MINUTES_A_DAY = 24 * 60


@dataclass(frozen=True)
class Visit:
    protocol: str
    user: str | None = None
    address: Address | None = None
    database: str | None = None
    application: str | None = None
    path: str | None = None
    namespace: str | None = None
    groups: tuple[str, ...] = ()
    agent: bool = False  # it declared itself one
    server: tuple[str, int] | None = None  # the address that it connected to
    alias: str | None = None  # to be written in place of a user's name that may be a secret
    time: datetime = field(default_factory=lambda: datetime.now(UTC))


def client_address(text: str) -> Address:
    """An address as rules see it: with no zone, and IPv4 even if it came over an IPv6 socket."""
    address = ip_address(text.partition("%")[0])
    return getattr(address, "ipv4_mapped", None) or address


def declares_agent(application: str) -> bool:
    """Whether an `application_name` or a field manager says that the client is an agent."""
    return application.lower().startswith(AGENT_PREFIX)


class Condition(Protocol):
    def holds(self, visit: Visit) -> bool: ...

    def explain(self, visit: Visit) -> str:
        """What the visit has, and what the condition asks for."""


@dataclass(frozen=True)
class Names:
    """A name matches one of the patterns, in which only `*` and `?` are special."""

    attribute: str
    patterns: tuple[str, ...]

    @property
    def expression(self) -> str:
        return "|".join(fnmatch.translate(each.replace("[", "[[]")) for each in self.patterns)

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        return re.compile(self.expression)

    def _names(self, visit: Visit) -> tuple[str, ...]:
        value: str | tuple[str, ...] | None = getattr(visit, self.attribute)
        return (value,) if isinstance(value, str) else value or ()

    def holds(self, visit: Visit) -> bool:
        value = getattr(visit, self.attribute)
        if isinstance(value, str):
            return bool(self._pattern.match(value))
        return any(map(self._pattern.match, value or ()))

    def explain(self, visit: Visit) -> str:
        return f"has {', '.join(self._names(visit)) or 'none'}; wants {' or '.join(self.patterns)}"


@dataclass(frozen=True)
class Networks:
    networks: tuple[Network, ...]

    def holds(self, visit: Visit) -> bool:
        return visit.address is not None and any(visit.address in net for net in self.networks)

    def explain(self, visit: Visit) -> str:
        return f"has {visit.address or 'none'}; wants {' or '.join(map(str, self.networks))}"


@dataclass(frozen=True)
class Agent:
    declared: bool

    def holds(self, visit: Visit) -> bool:
        return visit.agent == self.declared

    def explain(self, visit: Visit) -> str:
        return f"has {visit.agent}; wants {self.declared}".lower()


@dataclass(frozen=True)
class Dates:
    """From `start` up to, and not including, `end`."""

    start: datetime | None
    end: datetime | None

    def holds(self, visit: Visit) -> bool:
        now = visit.time.astimezone(UTC)  # times in one zone would compare by the wall clock
        return (not self.start or self.start <= now) and (not self.end or now < self.end)

    def explain(self, visit: Visit) -> str:
        limits = (("from", self.start), ("before", self.end))
        wanted = " and ".join(f"{word} {time.isoformat()}" for word, time in limits if time)
        return f"has {visit.time.isoformat(timespec='seconds')}; wants {wanted}"


@dataclass(frozen=True)
class Window:
    """Hours of the week by the wall clock. A span past midnight belongs to the day it starts on."""

    days: frozenset[int]
    spans: tuple[tuple[int, int], ...]  # minutes from that day's start
    zone: tzinfo

    def holds(self, visit: Visit) -> bool:
        local = visit.time.astimezone(self.zone)
        minute = local.hour * 60 + local.minute
        return any(
            (local - timedelta(days=ago)).weekday() in self.days
            and start <= minute + ago * MINUTES_A_DAY < end
            for start, end in self.spans
            for ago in (0, 1)
        )

    def explain(self, visit: Visit) -> str:
        days = ",".join(DAYS[day][:3].title() for day in sorted(self.days))
        spans = " or ".join(f"{_clock(start)}-{_clock(end)}" for start, end in self.spans)
        local = visit.time.astimezone(self.zone)
        return f"has {local:%a %H:%M}; wants {days} {spans} in {self.zone}"


def _clock(minutes: int) -> str:
    hour, minute = divmod(minutes - MINUTES_A_DAY if minutes > MINUTES_A_DAY else minutes, 60)
    return f"{hour:02}:{minute:02}"
