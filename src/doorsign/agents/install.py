"""Put the guard into a host's user-level settings, and take it out again.

Our hooks are known by their command. A receipt in the guard's folder lists what else an install
added, so that an uninstall leaves the keys, files and folders that were the user's.
"""

import compileall
import json
import shlex
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import msgspec

from doorsign import files
from doorsign.agents import setups
from doorsign.agents.dialects import DIALECTS
from doorsign.agents.documents import Document, is_blank
from doorsign.agents.setups import SETUPS
from doorsign.errors import DoorsignError
from doorsign.guard.memory import default_home

_PLUGIN = Path(__file__).with_name("opencode.js")

Keys = tuple[str, ...]
Plan = dict[Path, files.File | None]


@dataclass
class Report:
    changes: list[files.Change]
    notes: list[str]


class Receipt(msgspec.Struct, kw_only=True):
    v: Literal[1] = 1
    keys: list[Keys] = []  # that we added, outermost first
    blanks: dict[str, bytes | None] = {}  # files that said nothing, or weren't there
    folders: list[str] = []


def install(agent: str, dry_run: bool = False) -> Report:
    paths, receipt_path = _paths(agent)
    receipt = _receipt(receipt_path) or Receipt()
    variables = setups.variables(agent)
    exports = shlex.join(f"{name}={value}" for name, value in variables.items())
    notes = [note.format(variables=exports) for note in SETUPS[agent].notes]
    plan: Plan = {}
    if agent == "opencode":
        if paths[0].exists() and not setups.is_installed(agent):
            raise DoorsignError(f"{paths[0]} isn't doorsign's: move it aside, and try again")
        settings = json.dumps({"command": setups.command(agent), "variables": variables})
        plan[paths[0]] = files.File(_PLUGIN.read_bytes().replace(b"SETTINGS", settings.encode()))
    else:
        documents = [Document(path) for path in paths]
        notes += _add(agent, documents[0], documents[-1], receipt)
        for document in documents:
            plan[document.path] = document.edited()
            if is_blank(document.file):
                receipt.blanks[str(document.path)] = document.file and document.file.content
    receipt.folders += {str(f) for p in (*paths, receipt_path) for f in p.parents if not f.exists()}

    todo = files.changes(plan)
    notes.append("Restart the agent. After its next tool call, check `doorsign guard status`.")
    report = Report([files.Change.of(*item) for item in todo.items()], notes)
    if not dry_run:
        home = receipt_path.parent
        home.mkdir(0o700, parents=True, exist_ok=True)
        marks = dict.fromkeys(home.glob(f"fired/{agent}.*") if todo else ())
        _carry_out({receipt_path: files.File(msgspec.json.encode(receipt), 0o600), **todo, **marks})
        compileall.compile_dir(Path(__file__).parents[1], quiet=2)  # or each call would pay for it
    return report


def uninstall(agent: str, dry_run: bool = False) -> Report:
    paths, receipt_path = _paths(agent)
    receipt = _receipt(receipt_path)
    plan: Plan = {}
    if agent == "opencode":
        plan = dict.fromkeys(paths if setups.is_installed(agent) else ())
    else:
        documents = [Document(path) for path in paths]
        if _unhook(agent, documents[0]) and not receipt:
            receipt = Receipt(keys=[*_wanted(agent)], blanks=dict.fromkeys(map(str, paths)))
        if receipt:
            _remove(agent, documents[0], documents[-1], receipt)
            plan = {each.path: _restored(each, receipt) for each in documents if each.file}
    todo = files.changes(plan)
    report = Report([files.Change.of(*item) for item in todo.items()], [])
    if not dry_run:
        _carry_out({**todo, receipt_path: None})
        for folder in sorted(receipt.folders if receipt else (), reverse=True):
            with suppress(OSError):  # it has come into use
                Path(folder).rmdir()
    return report


def _paths(agent: str) -> tuple[list[Path], Path]:
    """The host's files, and our receipt."""
    paths = [Path(path) for path in DIALECTS[agent].settings_paths()]
    return paths, Path(default_home(), f"installed-{agent}.json")


def _receipt(path: Path) -> Receipt | None:
    try:
        return msgspec.json.decode(path.read_bytes(), type=Receipt)
    except (OSError, msgspec.DecodeError):
        return None


def _carry_out(plan: Plan) -> None:
    """A link stays, even if the file that it names is ours to remove."""
    with files.applied({(p if file else p.resolve()): file for p, file in plan.items()}):
        pass


def _wanted(agent: str) -> dict[Keys, Any]:
    """Each key that the guard needs, and its value if we have to add it. Outermost first."""
    setup = SETUPS[agent]
    wanted: dict[Keys, Any] = {} if setup.grouped else {("version",): 1}
    wanted |= {("hooks",): {}} | {("hooks", event): [] for event in setup.events}
    if at := setup.variables_at:
        wanted |= {at[: depth + 1]: {} for depth in range(len(at))}
        wanted |= {(*at, name): value for name, value in setups.variables(agent).items()}
    return wanted


def _holder(keys: Keys, hooks: Document, rest: Document) -> tuple[Document, Any]:
    """The file that a key belongs in, and the object in it that holds the key, if there is one."""
    document = hooks if keys[0] in ("version", "hooks") else rest
    holder: Any = document.data
    for key in keys[:-1]:
        holder = holder.get(key) if isinstance(holder, dict) else None
    return document, holder


def _add(agent: str, hooks: Document, rest: Document, receipt: Receipt) -> list[str]:
    notes = []
    for keys, value in _wanted(agent).items():
        document, holder = _holder(keys, hooks, rest)
        if keys[-1] not in holder:
            holder[keys[-1]] = value
            receipt.keys += [keys] * (keys not in receipt.keys)
        elif isinstance(value, dict | list) and not isinstance(holder[keys[-1]], type(value)):
            kind = "a list" if isinstance(value, list) else "a table of keys and values"
            raise document.unusable(f"its {'.'.join(keys)} isn't {kind}")
        elif isinstance(value, str) and holder[keys[-1]] != value:
            notes.append(f"Your own {keys[-1]} in {document.path} was kept.")
    _unhook(agent, hooks, SETUPS[agent].entry(agent))
    if hooks.data.get("disableAllHooks"):
        notes.append(f"No hook runs until you take disableAllHooks out of {hooks.path}.")
    return notes


def _remove(agent: str, hooks: Document, rest: Document, receipt: Receipt) -> None:
    """The keys that we added, unless they have come to hold something of the user's."""
    for keys, value in reversed(_wanted(agent).items()):
        holder = _holder(keys, hooks, rest)[1]
        unused = isinstance(holder, dict) and holder.get(keys[-1]) == value
        if keys == ("version",) and ("hooks",) in receipt.keys:
            unused &= "hooks" not in holder  # those that came after ours need it
        if keys in receipt.keys and unused:
            del holder[keys[-1]]


def _restored(document: Document, receipt: Receipt) -> files.File | None:
    file, name = document.edited(), str(document.path)
    if not (is_blank(file) and name in receipt.blanks):
        return file
    before = receipt.blanks[name]
    return None if before is None else file._replace(content=before)


def _unhook(agent: str, document: Document, new: dict[str, Any] | None = None) -> bool:
    """Take our hooks out, and say if there were any. `new` takes their place, or goes last."""
    found, hooks = False, document.data.get("hooks")
    for event, entries in hooks.items() if isinstance(hooks, dict) else ():
        if isinstance(entries, list):
            kept = [_others(entry, agent) for entry in entries]
            at = next((i for i, each in enumerate(kept) if each != [entries[i]]), len(kept))
            found |= at < len(kept)
            if new and event in SETUPS[agent].events:
                kept.insert(at, [new])
            entries[:] = [entry for each in kept for entry in each]
    return found


def _others(entry: Any, agent: str) -> list[Any]:
    """What is left of a handler, or of a group of them, without ours."""
    if isinstance(entry, dict) and isinstance(group := entry.get("hooks"), list) and group:
        others = [handler for handler in group if not setups.is_ours(handler, agent)]
        return [entry | {"hooks": others}] if others else []
    return [] if setups.is_ours(entry, agent) else [entry]
