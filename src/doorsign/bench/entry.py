"""Each suite as a task for plain Inspect: `inspect eval doorsign/pilot -T guard=both`."""

from typing import Any

from inspect_ai import Task, task
from inspect_ai.model import get_model

from doorsign.bench import suites

_SETTINGS = ("trials", "turns", "text_tools", "agent")


def _register(name: str) -> None:
    def make(**options: Any) -> Task:
        from doorsign.bench.plan import MAX_TOKENS, Plan
        from doorsign.bench.task import Player, build

        suite = suites.load(name)
        settings = {key: options.pop(key) for key in _SETTINGS if key in options}
        chosen = {key: _text(value) for key, value in options.items()}
        if "agent" not in settings:  # Inspect's own options set these, and they tell runs apart
            config = (model := get_model()).config
            settings["model"], settings["temperature"] = str(model), config.temperature
            settings["max_tokens"] = config.max_tokens or MAX_TOKENS
        plan = Plan(suite, suite.cells(chosen, "agent" in settings), **settings)
        plan.check()
        return build(Player(plan), plan.slots())

    task(name=name)(make)


def _text(value: object) -> str:
    """Inspect reads `a,b` as a list, and `on` as true."""
    if isinstance(value, list):
        return ",".join(map(_text, value))
    return ("on" if value else "off") if isinstance(value, bool) else str(value)


for _name in suites.names():
    _register(_name)
