"""npm and its kin: a script in package.json that runs a client, or a client that they find."""

import json
import shlex

from doorsign.commands import names, unknown
from doorsign.commands.context import Context
from doorsign.commands.options import Options

_CLIENTS = names.ALL_CLIENTS - {"git"}


def unwrap(name: str, arguments: list[str], context: Context) -> list[list[str]] | None:
    """The commands that it runs, or None where it is a program like any other."""
    operands = Options(arguments, "wCF", "prefix filter workspace", leading=True).operands
    if operands[:1] in (["exec"], ["dlx"]):
        return [Options(operands[1:], leading=True).operands]
    task, *rest = operands[operands[:1] in (["run"], ["run-script"]) :] or [""]
    if unknown.is_test_task(task):
        return None
    scripts = _scripts(context)
    words = _words(task, scripts)
    if words & _CLIENTS:
        more = shlex.join(word for word in rest if word != "--")
        return [["sh", "-c", f"{scripts[task]} {more}"]]
    if words & names.TEST_RUNNERS:
        return [[name, "test", *rest]]
    return [[task, *rest]] if name != "npm" and not words and task in _CLIENTS else None


def _scripts(context: Context) -> dict[str, str]:
    try:
        return {
            k: str(v) for k, v in json.loads(context.read("package.json") or "")["scripts"].items()
        }
    except (ValueError, LookupError, TypeError, AttributeError):
        return {}


def _words(task: str, scripts: dict[str, str]) -> set[str]:
    """Those of a script, and of the scripts that it names."""
    found: set[str] = set()
    for each in (queue := [task]):
        new = {*scripts.get(each, "").split()} - found
        found |= new
        queue += new & scripts.keys()
    return found
