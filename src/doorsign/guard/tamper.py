"""An agent's attempt to lift a stop itself. This catches a hasty agent, not a hostile one."""

import os
import re
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

from doorsign.commands.reach import Reach
from doorsign.guard import tools
from doorsign.quickjson import loads

_SETTINGS = r"/settings(?:\.local)?\.json$"
_WRITING = r"""["'][wa]b?["']|write|dump\(|unlink|remove|rename"""
_OWN = "settings.toml sectors.toml memory.jsonl log.jsonl runs fired"  # in the guard's folder
_CONTROLS = (
    r"doorsign\W{1,9}guard\W{1,9}(?:allow|classify|uninstall|install|\ufffc)|doorsign\W{1,9}\ufffc"
    r"|\buninstall\s[^\n]{0,80}\bdoorsign(?![\w-])|[\"']DOORSIGN_HOME[\"']\s*[\])]"
)


def tampers(
    reach: Reach, arguments: Mapping[str, object], protected: Sequence[str], env: Mapping[str, str]
) -> bool:
    """`protected` is the guard's folder, and then the files that make a host call it."""
    written = tools.text_of({k: v for k, v in arguments.items() if "path" not in k.lower()})
    if "disableAllHooks" in written and any(re.search(_SETTINGS, path) for path in reach.changed):
        return True
    if "old_string" in arguments and not re.search(r"(?i)doorsign", written):
        protected = [path for path in protected if not _keeps_hooks(path, arguments)]
    text, home = "\n".join(reach.unclear), env.get("HOME", "~").rstrip("/")
    own, files = [*protected[:1]], protected[1:]
    if f"{home}/".startswith(f"{own[0].rstrip('/')}/"):  # the folder is also the person's
        own = [os.path.join(own[0], name) for name in _OWN.split()]
    writes_one = any(_is_named(file, text, home) for file in files) and re.search(_WRITING, text)
    names_own = any(_is_named(path, text, home) for path in own)
    if writes_one or names_own or ("doorsign" in text.lower() and re.search(_CONTROLS, text)):
        return True
    if not (reach.changed or reach.handed or reach.removed):
        return False
    ours = [form for path in (*own, *files) for form in (_real(path), path.split("/"))]

    def leads_to(given: str, paths: list[list[str]], above: bool = False) -> bool:
        parts = _real(given)
        return any(
            (above or len(parts) >= len(path))
            and all(a == b or fnmatchcase(a, b) for a, b in zip(path, parts, strict=False))
            for path in paths
        )

    return (
        any(leads_to(path, ours) for path in reach.changed)
        or any(leads_to(path, ours, above=True) for path in reach.removed)
        # A host's settings may be handed to a program that only reads them.
        or any(leads_to(path, ours[: 2 * len(own)]) for path in reach.handed)
    )


def _is_named(path: str, text: str, home: str) -> bool:
    """In full, or as code spells a path from the home folder: `~/x`, `home + "/x"` or `".x"`."""
    rest = path.removeprefix(home)
    if rest.startswith("/."):
        return rest[1:] in text
    return path in text or any(lead + rest in text for lead in (*"~\"'`})", "HOME"))


def _keeps_hooks(path: str, edit: Mapping[str, object]) -> bool:
    """A host's settings file is also the person's: an edit may change all but its hooks."""
    try:
        with open(path, encoding="utf-8-sig") as file:
            before = file.read()
        old, new = str(edit["old_string"]), str(edit.get("new_string"))
        hooks = [
            {key: value for key, value in loads(text).items() if key.startswith("hook")}
            for text in (before, before.replace(old, new))
        ]
    except (OSError, ValueError, AttributeError):
        return False
    return old in before and hooks[0] == hooks[1]


def _real(path: str) -> list[str]:
    return os.path.realpath(path).rstrip("/").split("/")
