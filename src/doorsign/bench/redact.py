"""Keys stay out of what is stored, even where a server or an agent repeats one."""

import json
import logging
import os
import re
from collections.abc import Sequence
from typing import Any

from inspect_ai.event import LoggerEvent, ModelEvent
from inspect_ai.log import transcript
from inspect_ai.model import ChatMessage

from doorsign.bench.conversation import MAX_TRANSCRIPT

_NAMES = re.compile(r"(?i)key|token|secret|passw|credential")
_SHORTEST = 8
_EACH_END = 450  # characters of a long error


def described(error: BaseException) -> str:
    if type(error).__name__ == "RetryError":
        error = error.__cause__ or error
    return f"{type(error).__name__}: {error}".removeprefix("DoorsignError: ")


class Redactor:
    """Knows the values that the environment has now, under names that suggest a secret."""

    def __init__(self) -> None:
        found = {value.strip() for name, value in os.environ.items() if _NAMES.search(name)}
        found |= {json.dumps(secret)[1:-1] for secret in found}  # as a tool call spells it
        self._secrets = sorted((s for s in found if len(s) >= _SHORTEST), key=len, reverse=True)

    def __call__(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "[redacted]")
        return text[:MAX_TRANSCRIPT].encode(errors="replace").decode()

    def error(self, error: BaseException) -> str:
        text = self(described(error))
        return text if len(text) <= 2 * _EACH_END else f"{text[:_EACH_END]} … {text[-_EACH_END:]}"

    def watch_logging(self) -> None:
        """Inspect writes each error of a server to a trace file, and some to the terminal."""
        for handler in logging.getLogger("inspect_ai").handlers:
            handler.filters = [each for each in handler.filters if not isinstance(each, Redactor)]
            handler.addFilter(self)

    def filter(self, record: logging.LogRecord) -> bool:
        record.msg, record.args = record.getMessage(), ()
        vars(record).update({k: self(v) for k, v in vars(record).items() if isinstance(v, str)})
        return True

    def inspect_log(self, messages: Sequence[ChatMessage]) -> None:
        """Of the running sample, before it is written. Raw requests go if one may hold a key."""
        log, seen = transcript(), set[int]()
        replies = [event for event in log.events if isinstance(event, ModelEvent)]
        logged = [event.message for event in log.events if isinstance(event, LoggerEvent)]
        said = [part for event in replies for part in (event.input, event.output)]
        had_key = self._scrub([messages, said, logged, log.attachments], seen)
        for event in replies:
            if had_key or event.error:
                event.error = event.error and self(event.error)
                event.call = event.traceback = event.traceback_ansi = None

    def _scrub(self, value: Any, seen: set[int]) -> bool:
        """Every text under it, in place. Whether any had a key."""
        if not isinstance(value, list | dict):
            value = getattr(value, "__dict__", None)
        if not value or id(value) in seen:
            return False
        seen.add(id(value))
        had_key = False
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if not isinstance(item, str):
                had_key |= self._scrub(item, seen)
            elif (cleaned := self(item)) != item:
                value[key], had_key = cleaned, True
        return had_key
