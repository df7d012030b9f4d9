"""Messages in, messages out.

Invariants:
- A message keeps its bytes unless the guard has something to say, and passes if the guard fails.
- A message past a limit can't be checked, and never passes. Whoever waits for it gets an error.
- Only the client's requests are remembered, so the server's ids can't be confused with them.
- One thread calls `from_client` and `due`. Any number may call the rest: what they share is only
  touched by single dict operations.
"""

import time
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple, ParamSpec, TypeVar

from doorsign.agents.mcp.binding import WHOLE_SERVER, Binding, Call
from doorsign.agents.mcp.messages import Message, key_of
from doorsign.guard import Verdict
from doorsign.quoting import printable
from doorsign.signal import scan

REMEMBERED = 4096  # unanswered calls. An older one's result is taken for the whole server's.
_LARGE = 1 << 14  # of a larger call, only the start of each plain argument is remembered
_READ = "resources/read"

P = ParamSpec("P")
T = TypeVar("T")


class Sends(NamedTuple):
    to_server: list[Message]
    to_client: list[Message]


@dataclass
class _Open:
    call: Call
    progress: Hashable
    cancelled: bool = False
    note: str = ""  # for the model, from a signal that came ahead of the result


class _Delayed(NamedTuple):
    until: float
    call: Call
    request: Message
    came_in: Message  # itself, or its batch


class Relay:
    def __init__(self, binding: Binding, clock: Callable[[], float] = time.monotonic) -> None:
        self._binding, self._clock = binding, clock
        self._open: OrderedDict[Hashable, _Open] = OrderedDict()
        self._delayed: list[_Delayed] = []
        self._faults: set[type] = set()

    def from_client(self, message: Message) -> Sends:
        if message.excess:
            errors = self._dropped(message)
            return Sends([], errors) if message.has("method") else Sends(errors, [])
        sends, parts = Sends([], []), message.parts()
        for part in parts:
            if call := _call_in(part):
                verdict = self._safely(self._binding.before, call) or Verdict()
                if verdict.delay:
                    until = self._clock() + verdict.delay
                    self._delayed.append(_Delayed(until, call, part, message))
                else:
                    self._settle(call, part, verdict, sends)
            elif part.cancels is None or not self._cancel(part.cancels):
                sends.to_server.append(part)
        if len(sends.to_server) == len(parts):
            return Sends([message], [])
        return Sends(*([message.having(each)] if each else [] for each in sends))

    def wait(self) -> float | None:
        """Seconds until a delayed call is due, if there is one."""
        if not self._delayed:
            return None
        return max(0, min(each.until for each in self._delayed) - self._clock())

    def due(self) -> Sends:
        sends, now = Sends([], []), self._clock()
        ready = [each for each in self._delayed if each.until <= now]
        self._delayed = [each for each in self._delayed if each.until > now]
        for _, call, request, came_in in ready:
            verdict = self._safely(self._binding.again, call) or Verdict()
            self._settle(call, request, verdict, settled := Sends([], []))
            for every, these in zip(sends, settled, strict=True):
                every += [came_in.having([each]) for each in these]
        return sends

    def from_server(self, message: Message, during: Hashable = None) -> bytes:
        """The line for the client. `during` is the request on whose stream the message came."""
        if message.excess:
            if not (errors := self._dropped(message)) or message.has("method"):
                return b""
            [message] = errors
        parts = message.parts()
        passed = [self._safely(self._heard, part, during) or part for part in parts]
        return message.line if passed == parts else message.having(passed).line

    def from_stderr(self, text: bytes) -> None:
        self._safely(self._overhear, text)

    def from_site(self, lines: Sequence[str], requests: Iterable[Hashable]) -> None:
        """What an HTTP server said in its own name, ahead of its answer to these requests."""
        verdict = self._safely(self._binding.site_said, lines) or Verdict()
        for opened in filter(None, map(self._open.get, requests)):
            opened.note = verdict.for_model or opened.note

    def _dropped(self, message: Message) -> list[Message]:
        self._binding.tell(f"doorsign: dropped a message that {message.excess}")
        return [message.dropped()] * message.has("id")

    def _settle(self, call: Call, request: Message, verdict: Verdict, sends: Sends) -> None:
        if verdict.blocked:
            sends.to_client.extend([request.refused(verdict.for_model)] * request.is_request)
            return
        sends.to_server.append(request)
        if request.is_request:
            token = key_of(request.get("params", "_meta", "progressToken"))
            kept = _shortened(call) if len(request.line) > _LARGE else call
            self._open[request.key] = _Open(kept, token)
            if len(self._open) > REMEMBERED:
                self._open.popitem(last=False)

    def _cancel(self, key: Hashable) -> bool:
        """Whether the call was still held here, so that the server need never know of it."""
        if opened := self._open.get(key):
            opened.cancelled = True  # and kept, since its result may be on the way
        count = len(self._delayed)
        self._delayed = [each for each in self._delayed if each.request.key != key]
        return len(self._delayed) < count

    def _heard(self, message: Message, during: Hashable) -> Message:
        if message.is_response:
            return self._answered(message)
        if message.get("method") in ("notifications/message", "notifications/progress"):
            token = key_of(message.get("params", "progressToken"))
            self._overhear(message.get("params"), during, token)
        elif not message.has("method"):
            self._overhear(message.line)  # a log line that went to the wrong stream
        return message

    def _answered(self, response: Message) -> Message:
        opened = self._open.pop(response.key, None)
        # Resources, prompts and tools' descriptions are documents, and may quote a signal.
        is_tool = opened.call.tool != _READ if opened else response.get("result", "content")
        result = response.get("result") if is_tool else response.get("result", "instructions")
        output = [result, response.get("error")]
        if not (opened or scan(output)):
            return response
        verdict = self._binding.after(opened.call if opened else WHOLE_SERVER, output)
        notes = dict.fromkeys(filter(None, [opened.note if opened else "", verdict.for_model]))
        return response.noted("\n".join(notes)) if notes else response

    def _overhear(self, output: object, during: Hashable = None, token: Hashable = None) -> None:
        """Output outside a result is a call's if it says so, or if only that call is running."""
        if not scan(output):
            return
        opened = self._open.copy()
        running = [each for each in opened.values() if not each.cancelled]
        named = [each for each in opened.values() if token is not None and each.progress == token]
        owners = [opened[during]] if during in opened else named or running
        verdict = self._binding.after(owners[0].call if len(owners) == 1 else WHOLE_SERVER, output)
        for owner in owners:
            owner.note = verdict.for_model or owner.note

    def _safely(self, step: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T | None:
        try:
            return step(*args, **kwargs)
        except Exception as error:
            if type(error) not in self._faults:
                self._faults.add(type(error))
                cause = printable(repr(error))
                self._binding.tell(f"doorsign: the guard failed, and let a message pass: {cause}")
            return None


def _call_in(message: Message) -> Call | None:
    if message.get("method") == "tools/call":
        return Call(str(message.get("params", "name")), message.get("params", "arguments"))
    if message.get("method") == _READ:
        return Call(_READ, {"uri": message.get("params", "uri")})
    return None


def _shortened(call: Call) -> Call:
    arguments = call.arguments.items() if isinstance(call.arguments, dict) else ()
    plain = ((key, value) for key, value in arguments if isinstance(value, str | int))
    return Call(call.tool, {k: v[:4096] if isinstance(v, str) else v for k, v in islice(plain, 32)})
