"""Programs that only read, write or print what is on this machine."""

import os
import re

from doorsign.commands import names
from doorsign.commands.context import Context
from doorsign.commands.options import Options

# The options that take a value, where they would otherwise be read as a file.
_SHORT = {"head": "nc", "tail": "nc", "cut": "dfcb", "sort": "ktoS", "sed": "ef", "awk": "Fvf"}
_GREP = "efABCmgt"


def run(name: str, arguments: list[str], context: Context) -> str | None:
    """Returns the output, where it can be known."""
    reach = context.reach
    if name in ("echo", "printf"):
        context.spend(len("".join(arguments[:1])) * len(arguments))  # a format is used many times
        reach.echoed.append(_printed(name, arguments))
        return reach.echoed[-1]
    options = Options(arguments, _SHORT.get(name, _GREP if name in names.SEARCHERS else ""))
    if name in names.MOVERS:
        _move(name, options, context)
    if name in names.INERT:
        return context.cwd if name == "pwd" else None

    has_pattern = name in names.SEARCHERS and not options.has("e", "f")
    operands = [] if name == "tr" else options.operands[has_pattern:]
    paths = [context.path(operand) for operand in operands if operand != "-"]
    if name == "tee" or (name in ("sed", "yq") and options.has("i", "in-place")):
        text = context.stdin if name == "tee" and not options.has("a") else None
        reach.changed.update(dict.fromkeys(paths, text))
        return text
    if name == "find" and "-delete" in arguments:
        reach.handed += paths
    reach.filtered |= name in names.FILTERS
    searches_here = not paths and (name in ("rg", "ag", "ack") or options.has("r", "R"))
    if name in names.BROWSERS or searches_here or not all(map(os.path.isfile, paths)):
        reach.quotes |= not all(path in reach.changed for path in paths) or not paths
    reach.shown += [path for path in paths if path not in reach.changed]

    if name == "cat" or (name == "grep" and options.has("v") and "#" in options.operand(0)):
        texts = [context.read(path) for path in paths] if paths else [context.stdin]
        if None not in texts:
            text = "".join(text or "" for text in texts)
            reach.echoed += [] if paths else [text]
            return text if name == "cat" else re.sub(r"(?m)^[ \t]*#.*", "", text)
    return None


def _printed(name: str, arguments: list[str]) -> str:
    if name == "echo":
        flags = arguments[0] if arguments and re.fullmatch(r"-[neE]+", arguments[0]) else ""
        text = " ".join(arguments[bool(flags) :]) + "\n"
        return text.replace("\\n", "\n") if "e" in flags else text
    form, *values = arguments or [""]
    literals = re.split(r"%[sdb]", form.replace("\\n", "\n"))
    slots, text = len(literals) - 1, ""
    for start in range(0, len(values) or 1, slots or len(values) or 1):
        filling = [*values[start : start + slots], *[""] * slots][:slots]
        text += "".join(map("".join, zip(literals, [*filling, ""], strict=True)))
    return text


def _move(name: str, options: Options, context: Context) -> None:
    reach = context.reach
    paths = [context.path(operand) for operand in options.operands]
    if name in ("mv", "cp", "ln", "install") and paths:
        *sources, destination = paths
        text = context.read(sources[0]) if len(sources) == 1 else None
        reach.changed[destination] = text
        for source in sources:
            reach.changed[os.path.join(destination, os.path.basename(source))] = None
        reach.removed += sources if name == "mv" else []
        reach.handed += sources if name == "ln" else []
    elif name in ("rm", "rmdir"):
        reach.removed += paths
    elif name in ("truncate", "shred", "unlink"):
        reach.changed.update(dict.fromkeys(paths))
    else:
        reach.handed += paths
