"""git, and the remotes in its configuration."""

import os
import re

from doorsign.commands import http, names, ssh
from doorsign.commands.context import Context
from doorsign.commands.options import Options
from doorsign.commands.reach import UNKNOWN, Prints, UnclearError

_LONG = "branch depth origin reference filter config upload-pack jobs push-option remote"
_SECTION = re.compile(r'\s*\[\s*([\w.-]+)(?:\s+"(.*)")?\s*\]')
_SETTING = re.compile(r'\s*([\w-]+)\s*=\s*"?(.*?)"?\s*$')
_GROUPS = ("remote", "submodule")
_PRINT_FILES = ("show", "diff", "log", "grep", "blame", "cat-file", "stash", "commit", "tag")

Config = dict[str, list[str]]


def read(name: str, arguments: list[str], context: Context) -> None:
    front = Options(arguments, "Cc", "git-dir work-tree", leading=True)
    verb, options = front.operand(0), Options(front.operands[1:], "bocj", _LONG)
    if verb == "lfs":
        verb, options = options.operand(0), Options(options.operands[1:])
    action = options.operand(0)
    if verb == "remote" and action in ("add", "set-url"):
        context.switched[f"remote.{options.operand(1)}.url"] = options.operand(2)
    if verb == "remote" and action in ("show", "prune") and options.operand(1):
        verb, options = "fetch", Options(options.operands[1:])
    elif verb == "archive" and options.has("remote"):
        verb, options = "fetch", Options(options.all("remote"))
    elif (
        verb not in names.GIT_ONLINE
        or verb == "archive"
        or (verb in _GROUPS and action != "update")
    ):
        context.reach.quotes |= verb in _PRINT_FILES
        return
    for folder in front.all("C"):
        context.cwd = context.path(folder)
    config, branch = _config(context)
    config |= {key: [value] for key, value in context.switched.items()}
    for pair in front.all("c"):
        key, _, value = pair.partition("=")
        config.setdefault(key.lower(), []).append(value)

    def last(*keys: str) -> str:
        return next((config[key][-1] for key in keys if key in config), "")

    if verb in _GROUPS or (verb != "push" and options.has("all")):
        kind = "submodule." if verb == "submodule" else "remote."
        places = [last(key) for key in config if key.startswith(kind) and key.endswith(".url")]
    else:
        pushing = (f"branch.{branch}.pushremote", "remote.pushdefault") * (verb == "push")
        remote = options.operand(0) or last(*pushing, f"branch.{branch}.remote") or "origin"
        keys = (f"remote.{remote}.pushurl",) * (verb == "push") + (f"remote.{remote}.url",)
        places = [remote if verb == "clone" else last(*keys) or remote]
        others = options.operands[1:] if options.has("multiple") else ()
        places += [last(f"remote.{other}.url") for other in others]
    shell = context.env.get("GIT_SSH_COMMAND") or last("core.sshcommand")
    prints: Prints = "file" if verb in ("push", "pull") else "messages"  # which run hooks
    for place in places:
        pushed = _rewritten(place, config, ".pushinsteadof") if verb == "push" else place
        place = pushed if pushed != place else _rewritten(place, config, ".insteadof")
        if place.startswith(("http://", "https://")):
            http.contact(place, prints, context)
        elif destination := ssh.remote_end(place):
            ssh.through(shell, destination, context, prints)
        elif UNKNOWN in place + context.cwd:
            raise UnclearError


def _rewritten(place: str, config: Config, setting: str) -> str:
    rules = [
        (prefix, key.removeprefix("url.").removesuffix(setting))
        for key, prefixes in config.items()
        if key.endswith(setting)
        for prefix in prefixes
        if place.startswith(prefix)
    ]
    prefix, base = max(rules, key=lambda rule: len(rule[0]), default=("", ""))
    return base + place.removeprefix(prefix)


def _config(context: Context) -> tuple[Config, str]:
    """The user's and the repository's settings, and the current branch."""
    folder, head = context.cwd, None
    while True:
        link = context.read(f"{folder}/.git") or ""  # a file, in a worktree or a submodule
        own = os.path.join(folder, link.removeprefix("gitdir:").strip() or ".git")
        if (head := context.read(f"{own}/HEAD")) or folder == os.path.dirname(folder):
            break
        folder = os.path.dirname(folder)
    common = os.path.join(own, (context.read(f"{own}/commondir") or "").strip())
    config: Config = {}
    section = ""
    for file in ("~/.config/git/config", "~/.gitconfig", f"{common}/config"):
        for line in (context.read(file) or "").splitlines():
            if found := _SECTION.match(line):
                section = ".".join(filter(None, (found[1].lower(), found[2])))
            elif found := _SETTING.match(line):
                config.setdefault(f"{section}.{found[1].lower()}", []).append(found[2])
    return config, (head or "").strip().removeprefix("ref: refs/heads/")
