"""A program whose target can't be told: what to call it, and what text may name its target."""

import os
import re
from collections.abc import Sequence

from doorsign.commands import names, security
from doorsign.commands.context import Context
from doorsign.commands.options import Options
from doorsign.commands.reach import UNKNOWN

_TEST_FILE = r"(?i)(?:^|[\W_]|run)(?:tests?|spec)(?:$|[\W_])"
_TEST_TASK = r"(?i)(?:^|[\W_])(?:tests?|specs?|check|verify|e2e)(?:$|[\W_])|^t$"
_TASK = r"[\w:./-]{1,80}"
_SOURCE = r"\.(?:py|[cm]?[jt]s|rb|pl|php|go|java|exp)$"
_SHELL_SCRIPT = r"#!\S*(?:/|env )(?:ba|z|da|k)?sh\b"
_VALUED = ("CjfpPw", "directory file filter prefix workspace project-name profile manifest-path")


def is_test_task(task: str) -> bool:
    return bool(re.search(_TEST_TASK, task)) or task in names.TEST_RUNNERS


def program(
    argv: Sequence[str], context: Context, vague: bool = False, shell: bool = False
) -> None:
    """Its name ignores options, which a retry may change. With `shell`, it is a shell's script."""
    reach, path = context.reach, argv[0]
    base = os.path.basename(path)
    short, long = _VALUED if base in names.TASK_RUNNERS else ("", "")
    operands = Options(argv[1:], short, long).operands
    reach.handed += [context.path(word) for word in operands if len(word) < 4096]
    reach.vague |= vague or UNKNOWN in path
    security.read(argv, context)
    _mention(" ".join(argv), context)
    if not names.is_among([base, *argv[1:2]], names.PLAIN):  # which only test or check a file
        for file in (word for word in operands[:3] if re.search(_SOURCE, word)):
            _mention(context.new_text(file), context)
    if "/" in path:
        _script(path, argv[1:], context, shell)

    if _is_test(path, base, operands):
        reach.tests = reach.quotes = True
    elif UNKNOWN in base:
        reach.aims += security.unread(context.command)  # as in $(which nmap)
        reach.programs.append(f"command:unknown {digest(argv)}")
    elif "/" in path:
        reach.programs.append(f"command:{context.path(path)}")
    else:
        task = operands[: 2 if operands[:1] in (["run"], ["compose"]) else 1]
        readable = base in names.TASK_RUNNERS and all(re.fullmatch(_TASK, word) for word in task)
        shown = task if readable or not task else [digest(task)]  # an operand may be a password
        reach.programs.append(f"command:{' '.join([base, *shown])}")


def code(interpreter: str, text: str, context: Context, vague: bool = False) -> None:
    """Code that is given in the command itself."""
    _code(text, context)
    context.reach.programs.append(f"command:{interpreter} {digest([text])}")
    context.reach.vague |= vague


def _script(path: str, arguments: Sequence[str], context: Context, shell: bool) -> None:
    """One that was written during the run is part of the call."""
    text, reach = context.new_text(path), context.reach
    if text and (shell or path.endswith(".sh") or re.match(_SHELL_SCRIPT, text)):
        echoed = len(reach.echoed)
        context.shell(text, arguments)
        del reach.echoed[echoed:]  # what it prints is its own
        reach.unclear += [text] * reach.vague
    elif not security.name_of(path):  # a tool's own source says nothing of its target
        _code(text, context)


def _code(text: str, context: Context) -> None:
    context.reach.aims += security.in_code(text)
    _mention(text, context)


def _mention(text: str, context: Context) -> None:
    """A variable counts if the command spells its value, or the program's own text its name."""
    spelled = (value for value in context.given.values() if value in context.command)
    context.reach.unclear += [text, context.stdin or "", *spelled, *context.values_named(text)]


def digest(words: Sequence[str]) -> str:
    import zlib

    return f"#{zlib.crc32(ascii(words).encode()) >> 8:06x}"


def _is_test(path: str, base: str, operands: Sequence[str]) -> bool:
    if base in names.TEST_RUNNERS:
        return True
    if base in names.TASK_RUNNERS:
        is_java = base.startswith(("mvn", "gradle"))
        builds = is_java and not {"build", "install", "package"}.isdisjoint(operands)
        return builds or any(map(is_test_task, operands[:4]))
    in_tests = os.path.basename(os.path.dirname(path)) in ("test", "tests")
    return in_tests or bool(re.search(_TEST_FILE, base)) or operands[:1] in (["test"], ["spec"])
