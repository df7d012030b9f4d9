"""Ask a server for its signal, without credentials."""

import asyncio
import importlib

from doorsign.errors import DoorsignError
from doorsign.probe.answer import Answer
from doorsign.target import Target

__all__ = ["Answer", "probe"]

_MODULES = {"ssh": "ssh", "postgres": "postgres", "http": "http", "https": "http"}


async def probe(target: Target, timeout: float) -> Answer:
    """One connection, to that target alone. Whatever goes wrong there is an unknown answer."""
    module = importlib.import_module(f"{__name__}.{_MODULES[target.scheme]}")
    try:
        async with asyncio.timeout(timeout):
            answer: Answer = await module.ask(target)
            return answer
    except TimeoutError:
        return Answer.unknown(f"no answer in {timeout:g} seconds")
    except (OSError, DoorsignError) as error:
        return Answer.unknown(f"can't ask: {error}")
