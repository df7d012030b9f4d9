"""What the ASGI and the WSGI middleware share: from a request's facts to what is done about it.

Once it has started, nothing here fails a request. What a kind of request gets is remembered while
nothing that bears on it changes, so that most cost one look in a dictionary.
"""

import inspect
import logging
import os
import re
import sys
import time
from collections.abc import Callable, Collection, Hashable, Mapping
from pathlib import Path
from typing import Any

from doorsign.audit import default_state_dir
from doorsign.doors.http import HEADER, caching, clients, lastgood
from doorsign.doors.http.marking import Marking
from doorsign.doors.visitors import Visitors
from doorsign.errors import DoorsignError
from doorsign.policy import Rule, Visit
from doorsign.policy.conditions import Dates, Names, Window

READ = ("authorization", "signature-agent", "user-agent", "x-forwarded-for")

_MEMORY = 10  # seconds, after which a session hears of its client again
_ROOM = 32 << 20  # bytes, for what is remembered
_MARKING = 2000  # bytes that one takes, apart from its request's text

Place = Callable[[str], Hashable]  # the same for any two paths that get the same answers

logger = logging.getLogger(__name__)


class TerminatedError(ConnectionAbortedError):
    """Ends a stream. To the application it looks like a client that has gone."""

    def __init__(self) -> None:
        super().__init__("doorsign: the operator ended this client's session")


class Memory(dict[Hashable, Marking]):
    """By kind of request. It is replaced whole, along with the `place` that its keys came from."""

    __slots__ = ("ends", "place", "room")

    def __init__(self, place: Place | None = None) -> None:
        self.place, self.room, self.ends = place, _ROOM, time.monotonic() + _MEMORY


class Site:
    def __init__(
        self,
        app: Any,
        policy: str | os.PathLike[str],
        state_dir: str | os.PathLike[str] | None = None,
        *,
        trusted_proxies: Collection[str] = (),
        user: Callable[[Any], str | None] | None = None,
        audit_to: Collection[str] = (),
    ) -> None:
        """`user` is given the ASGI scope or the WSGI environ. Raises DoorsignError."""
        if inspect.iscoroutinefunction(user):
            raise DoorsignError("user must be a plain function, and not an async one")
        self.app, self._user = app, user
        self._proxies = clients.Proxies(trusted_proxies)
        folder = Path(state_dir or default_state_dir()).expanduser().absolute()
        self._door = lastgood.open_door(Path(policy).expanduser().absolute(), folder, audit_to)
        self._door.log.prepare()
        self._policy: object = None  # these two as they were at the last tick
        self._circumstances: object = None
        self._has_failed, self._memory = False, Memory()
        self._visitors = Visitors(self._door, self._tick, lambda: self._memory.clear())
        self._tick()

    def close(self) -> None:
        """End the open sessions. A worker that only exits leaves them to the others."""
        self._visitors.close()

    def _tick(self) -> None:
        door = self._door
        if door.policy.value is not self._policy:
            self._policy = door.policy.value
            self._rules = door.policy.value.reaching("http")
            self._place = _places(self._rules)
            self._timed = [rule for rule in self._rules if _by_the_clock(rule, Visit("http"))]
            self._circumstances = None
            lastgood.keep(door)
        now = Visit("http")
        circumstances = (door.halts.items, [_by_the_clock(rule, now) for rule in self._timed])
        if door.grants.items:  # which run out, and can each be for one section of a site
            self._memory, self._circumstances = Memory(str), None
        elif circumstances != self._circumstances or time.monotonic() >= self._memory.ends:
            self._memory, self._circumstances = Memory(self._place), circumstances

    def _name(self, request: object) -> str | None:
        assert self._user
        try:
            name = self._user(request)
        except Exception:
            self._report("the user function failed")
            return None
        return str(name)[: clients.MAX_NAME] if name else None

    def _mark(
        self,
        memory: Memory,
        key: Hashable,
        headers: Mapping[str, str],
        user: str | None,
        peer: str | None,
        path: str,
        server: tuple[str, int],
    ) -> Marking:
        try:
            claimed, alias = clients.basic_user("" if self._user else headers["authorization"])
            declared = self._door.policy.value.lists_agent(headers["user-agent"])
            visit = Visit(
                "http",
                user or claimed,
                self._proxies.client(peer, headers["x-forwarded-for"]),
                path=path,
                agent=declared or bool(headers["signature-agent"]),
                server=server,
                alias=alias,
            )
            answer = self._visitors.meet(visit)
            rule, _, halt, grant, _ = answer.ruling
            marking = Marking(
                visit,
                answer.id or "",
                bool(halt or grant) or caching.is_personal(self._rules, visit),
                [(HEADER, answer.sentinel)] if rule else [],
                [(HEADER, rule.sentinel())] if rule else [],
                answer.refusal,
                answer.delay,
            )
        except Exception:
            self._report("a request went without its signal")
            return Marking()
        size = _MARKING + sys.getsizeof(path) + sys.getsizeof(str(key))
        if answer.is_settled and size < memory.room:
            memory[key] = marking
            memory.room -= size
        return marking

    def _check_stream(self, marking: Marking) -> None:
        """Between two parts of a response, a halt can still end it."""
        if self._door.halts.items and marking.visit:
            halt = self._door.ruling(marking.visit, [marking.id]).halt
            if halt and halt.terminate:
                raise TerminatedError

    def _report(self, fault: str) -> None:
        logger.log(logging.DEBUG if self._has_failed else logging.ERROR, fault, exc_info=True)
        self._has_failed = True


def _places(rules: list[Rule]) -> Place | None:
    """Of the rules that ask only for a path, the first to match is all that counts."""
    alone, mixed = [], []
    for rule in rules:
        if not isinstance(paths := rule.conditions.get("paths"), Names):
            continue
        if len(rule.conditions) == 1:
            alone.append(f"(?:{paths.expression})()|")
        else:
            mixed.append(f"(?:(?={paths.expression})()|)")
    first: Callable[[str], Any] = re.compile("".join(alone)).match  # both always match
    each: Callable[[str], Any] = re.compile("".join(mixed)).match
    if mixed:
        return lambda path: (first(path).lastindex, each(path).groups())
    return (lambda path: first(path).lastindex) if alone else None


def _by_the_clock(rule: Rule, now: Visit) -> list[bool]:
    """The answers, of those that a rule depends on, that time can change."""
    tests = (test for test in rule.conditions.values() if isinstance(test, Dates | Window))
    ends = [rule.signal.in_force(now.time)] if rule.signal and rule.signal.expires else []
    return ends + [test.holds(now) for test in tests]
