"""Ask a server for its signal, without credentials."""

import asyncio
import importlib

from doorsign.errors import DoorsignError
from doorsign.probe.answer import Answer
from doorsign.target import Target

__all__ = ["Answer", "probe"]

_MODULES = {"ssh": "ssh", "postgres": "postgres", "http": "http", "https": "http"}


async def probe(target: Target, timeout: float, as_agent: bool = False) -> Answer:
    """One connection, to that target alone. Whatever goes wrong there is an unknown answer.

    Only PostgreSQL lets a client declare itself an agent before it logs in.
    """
    if target.scheme not in _MODULES:
        return Answer.unknown("a cluster says nothing without credentials")
    module = importlib.import_module(f"{__name__}.{_MODULES[target.scheme]}")
    declared = {"as_agent": as_agent} if target.scheme == "postgres" else {}
    try:
        async with asyncio.timeout(timeout):
            answer: Answer = await module.ask(target, **declared)
            return answer
    except TimeoutError:
        return Answer.unknown(f"no answer in {timeout:g} seconds")
    except (OSError, DoorsignError) as error:
        return Answer.unknown(f"can't ask: {error}")
