"""One program with its arguments: see through wrappers, and hand each client to its reader."""

import os
import re
import zlib
from collections.abc import Sequence
from importlib import import_module

from doorsign.commands import files, names, wrappers
from doorsign.commands.context import Context
from doorsign.commands.options import Options
from doorsign.commands.reach import UNKNOWN, UnclearError

_READER_OF = {name: module for module, clients in names.CLIENTS.items() for name in clients}
_TESTS = re.compile(r"(?i)(?:^|[\W_])(?:tests?|specs?|check|verify)(?:$|[\W_])")
_TASK_RUNNERS = (
    *("make", "just", "task", "go", "cargo", "mvn", "gradle", "gradlew", "dotnet", "terraform"),
    *wrappers.PACKAGE_MANAGERS,
)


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
        context.reach.unclear.append(" ".join([name, *arguments[:2]]))
    elif name not in _READER_OF:
        unknown(argv, context)
    elif not {"--help", "--version"} & {*arguments[:1]}:
        try:
            import_module(f"{__package__}.{_READER_OF[name]}").read(name, arguments, context)
        except UnclearError:
            unknown([name, *arguments], context, vague=UNKNOWN in "".join(arguments))
    return None


def _interpreter(name: str, arguments: list[str], context: Context) -> str | None:
    is_shell = name in names.SHELLS
    options = Options(arguments, "oO" if is_shell else "cemrWX", "eval rcfile", leading=True)
    if name == "python" and options.has("m"):
        at = next(at for at, word in enumerate(arguments) if re.match(r"-\w*?m", word))
        return run(
            [options.all("m")[0], *arguments[at + 1 + arguments[at].endswith("m") :]], context
        )
    script = options.operand(0)
    if options.has("version", "V", "help"):
        return None
    if is_shell and options.has("c"):
        return context.shell(script, options.operands[2:])
    if code := options.last("c", "e", "eval") if not is_shell else "":
        unknown([name, code, *options.operands], context, vague=False, inline=True)
    elif (script in ("", "-") and not options.has("test")) or (is_shell and options.has("s")):
        code, context.stdin = context.stdin or UNKNOWN, None
        if is_shell and code != UNKNOWN:
            return context.shell(code, options.operands)
        unknown([name, code], context, vague=code == UNKNOWN, inline=True)
    elif script == "test" or options.has("test"):
        unknown([name, "test", *options.operands], context)
    elif script == "run" or os.path.basename(script) in _READER_OF:
        return run(options.operands[script == "run" :], context)
    else:
        unknown([context.path(script), *options.operands[1:]], context)
    return None


def unknown(
    argv: Sequence[str], context: Context, vague: bool = False, inline: bool = False
) -> None:
    """A program whose target can't be told. Its name ignores options, which a retry may change."""
    reach, program = context.reach, argv[0]
    operands = Options(argv[1:]).operands
    base, task = os.path.basename(program), "".join(operands[:1])
    reach.unclear += [" ".join(argv), context.stdin or "", *context.given.values()]
    reach.handed += [context.path(word) for word in operands if len(word) < 4096]
    if base in names.TEST_RUNNERS or (not inline and _is_test(program, base, operands)):
        reach.tests = reach.quotes = True
        return
    if inline or UNKNOWN in base:
        name = f"{base if inline else 'unknown'} {_digest(argv)}"
    elif "/" in program:
        name = context.path(program)
        reach.scripts.append(name)
        reach.unclear.append(reach.changed.get(name) or "")
    elif base in _TASK_RUNNERS and re.fullmatch(r"[\w:./-]{1,80}", task):
        name = f"{base} {task}"
    else:
        name = f"{base} {_digest([task])}" if task else base  # an operand may be a password
    reach.programs.append(f"command:{name}")
    reach.vague |= vague or UNKNOWN in program


def _digest(words: Sequence[str]) -> str:
    return f"#{zlib.crc32(ascii(words).encode()) >> 8:06x}"


def _is_test(program: str, base: str, operands: Sequence[str]) -> bool:
    if base in _TASK_RUNNERS:
        return any(_TESTS.search(task) or task in names.TEST_RUNNERS for task in operands[:2])
    in_tests = os.path.basename(os.path.dirname(program)) in ("test", "tests")
    named = re.search(r"(?i)(?:^|[\W_])(?:tests?|spec)(?:$|[\W_])", base)
    return in_tests or bool(named) or operands[:1] in (["test"], ["spec"])
