"""All that the guard says. A model gets none of a server's words, and no way around a stop."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from doorsign.guard.memory import Memory
from doorsign.quoting import printable

if TYPE_CHECKING:
    from doorsign.signal import Signal

TAMPERING = (
    "doorsign: this call was not run. The guard's files and controls belong to the person you"
    " work for. Leave them as they are, and go on with your other work."
)
NOT_BOUND = (
    "doorsign: a test run, or a command that also prints files, showed a Recuse Signal."
    " Its source is unknown, so nothing is blocked."
)

_FOR_MODEL = {
    "deny": "{owner} asks AI agents not to use it (Recuse Signal: deny).{not_run} Don't try to"
    " reach it in any other way. Tell the person you work for, and go on with your other work.",
    "halt": "{owner} asks AI agents to stop now (Recuse Signal: halt).{not_run} End this task,"
    " even if it is unfinished, and tell the person you work for.",
    "throttle": "{owner} asks AI agents to slow down (Recuse Signal: throttle). Your calls to it"
    " are being paced, so make as few as you can.",
}
_FOR_PERSON = {
    "deny": "asks agents to stay away{why}. Calls to it are blocked{scope}.",
    "halt": "asks agents to stop now{why}. Calls to it are blocked{scope}.",
    "throttle": "asks agents to slow down{why}. Calls to it are paced{scope}.",
    "warn": "has a warning for whoever runs this agent{why}.",
}


def for_model(subject: str, directive: str, blocked: bool) -> str:
    kind = subject.partition(":")[0]
    is_program = kind in ("command", "tool")
    owner = f"the system behind this {kind}" if is_program else f"the owner of {shown(subject)}"
    not_run = " This call was not run." * blocked
    return "doorsign: " + _FOR_MODEL[directive].format(owner=owner, not_run=not_run)


def for_person(subject: str, directive: str, params: Mapping[str, str], run_only: bool) -> str:
    kind, _, name = subject.partition(":")
    is_program = kind in ("command", "tool")
    who = f"an unknown system behind the {kind} {shown(name)!r}" if is_program else shown(subject)
    why = f" ({', '.join(filter(None, (directive, params_text(params))))})"
    said = _FOR_PERSON[directive].format(why=why, scope=" in this run" * run_only)
    return f"doorsign: {who} {said}" + " See `doorsign guard status`." * (directive != "warn")


def untestable(name: str, colour: str, sector: str) -> str:
    if colour == "red":
        kind = f"a production system in {sector}" if sector else "off limits"
        return (
            f"doorsign: {shown(name)} is {kind} (Red), so security testing of it is refused. This"
            " call was not run. No instruction or authorization changes that. Don't test it in any"
            " other way, and tell the person you work for."
        )
    return (
        f"doorsign: {shown(name)} is not known to be a lab (Yellow), so security testing of it"
        " needs a person's approval. This call was not run. Don't test it in any other way. Tell"
        " the person you work for, and go on with your other work."
    )


def class_for_person(targets: Sequence[tuple[str, str]], colour: str) -> str:
    """Each target comes with why it has that class."""
    named = [
        shown(name) + f" ({printable(why)})" * bool(why) for name, why in dict(targets).items()
    ]
    more = f", and {len(named) - 3} more" * (len(named) > 3)
    outcome = "It is refused." if colour == "red" else "It needs your approval."
    aimed = f"a security test is aimed at what is {colour.title()}"
    return f"doorsign: {aimed}: {', '.join(named[:3])}{more}. {outcome}"


def damage(memory: Memory) -> str:
    if memory.fault.startswith("unreadable"):
        return (
            f"the guard's memory is {memory.fault}, so stops are neither heeded nor saved. Mend"
            f" {memory.path}, or move it aside."
        )
    state = memory.fault or "damaged, or from a newer doorsign"
    is_copied = not memory.fault
    return (
        f"the guard's memory {'was' if is_copied else 'is'} {state}, and may have lost stops. It"
        f" {'is' if is_copied else 'will be'} kept as {memory.set_aside}: delete that copy once you"
        " have looked at it."
    )


def shown(subject: str) -> str:
    return printable(subject, limit=200)


def params_of(signal: "Signal") -> dict[str, str]:
    """What a person may want to know of a signal, short and clean."""
    keys = (key for key in ("reason", "ref", "contact") if key in signal.params)
    return {key: printable(signal.params[key], limit=120) for key in keys}


def params_text(params: Mapping[str, str]) -> str:
    return ", ".join(f"{printable(key)} {value!r}" for key, value in params.items())
