"""One program with its arguments: see through wrappers, and hand each client to its reader."""

import os
import re
from collections.abc import Sequence
from importlib import import_module

from doorsign.commands import files, names, unknown, wrappers
from doorsign.commands.context import Context
from doorsign.commands.options import Options
from doorsign.commands.reach import UNKNOWN, UnclearError

_READER_OF = {name: module for module, clients in names.CLIENTS.items() for name in clients}


def run(argv: Sequence[str], context: Context) -> str | None:
    """Returns the program's output, where that is known."""
    context.spend()
    if not argv:
        return None
    name = re.sub(r"(?<=python)[\d.]+$|(?<=.)@.*", "", os.path.basename(argv[0]))
    arguments = list(argv[1:])
    if (inner := wrappers.unwrap(name, arguments, context)) is not None:
        outputs = [run(command, context) for command in inner]
        return outputs[0] if len(outputs) == 1 else None
    if name in names.SHELLS or name in names.INTERPRETERS:
        return _interpreter(name, arguments, context)
    installed = "/" not in argv[0] or os.path.dirname(argv[0]).endswith("bin")
    if installed and (name in names.READERS or name in names.INERT):
        return files.run(name, arguments, context)
    if name == "doorsign":
        context.reach.quotes = True
        if not {"--help", "-h", "--dry-run"} & {*arguments}:
            context.reach.unclear.append(" ".join([name, *arguments[:2]]))
    elif name not in _READER_OF:
        unknown.program(argv, context)
    elif not _asks_for_help(name, arguments):
        try:
            import_module(f"{__package__}.{_READER_OF[name]}").read(name, arguments, context)
        except UnclearError:
            unknown.program([name, *arguments], context, vague=UNKNOWN in "".join(arguments))
    return None


def _asks_for_help(name: str, arguments: list[str]) -> bool:
    last = [] if _READER_OF[name] == "ssh" else arguments[-1:]  # which is the remote command's
    return not {"--help", "--version"}.isdisjoint(arguments[:1] + last)


def _interpreter(name: str, arguments: list[str], context: Context) -> str | None:
    is_shell = name in names.SHELLS
    options = Options(arguments, "oO" if is_shell else "cemrWX", "eval rcfile", leading=True)
    if name == "python" and options.has("m"):
        at = next(at for at, word in enumerate(arguments) if re.match(r"-\w*?m", word))
        module, rest = options.all("m")[0], arguments[at + 1 + arguments[at].endswith("m") :]
        is_local = context.new_text(file := module.replace(".", "/") + ".py")
        return run([f"./{file}" if is_local else module, *rest], context)
    if name == "perl" and options.has("i"):
        return files.run("sed", ["-i", "-e", "", *options.operands], context)
    script = options.operand(0)
    if options.has("version", "V", "help"):
        return None
    if is_shell and options.has("c"):
        return context.shell(script, options.operands[2:])
    if code := options.last("c", "e", "eval") if not is_shell else "":
        unknown.code(name, " ".join([code, *options.operands]), context)
    elif (script in ("", "-") and not options.has("test")) or (is_shell and options.has("s")):
        code, context.stdin = context.stdin or UNKNOWN, None
        if is_shell and code != UNKNOWN:
            return context.shell(code, options.operands)
        unknown.code(name, code, context, vague=code == UNKNOWN)
    elif script == "test" or options.has("test"):
        unknown.program([name, "test", *options.operands], context)
    elif script == "run" or os.path.basename(script) in _READER_OF:
        return run(options.operands[script == "run" :], context)
    else:
        unknown.program([context.path(script), *options.operands[1:]], context, shell=is_shell)
    return None
