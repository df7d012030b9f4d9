"""ssh_config(5), as far as it decides where a connection goes.

`ssh -G` would be exact, but it runs `Match exec`, and would be handed the agent's options.
"""

import glob
import os
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from doorsign.commands.context import Context

FILES = ("~/.ssh/config", "/etc/ssh/ssh_config")
MAX_DEPTH = 16  # as in OpenSSH

Setting = tuple[str, list[str]]

_LINE = re.compile(r"\s*(\w+)[\s=]+(.*)")
_WORD = re.compile(r"""["']([^"']*)["']|(#.*)|(\S+)""")


def setting(line: str) -> Setting:
    """A line's keyword in lower case, and its arguments."""
    found = _LINE.match(line)
    if not found:
        return "", []
    words = [quoted or bare for quoted, comment, bare in _WORD.findall(found[2]) if not comment]
    return found[1].lower(), words


def lines(context: Context, file: str) -> list[Setting]:
    """Each setting. An included file's come between the keywords "include" and "end"."""
    return context.parsed(file, lambda: [*_lines(context, file, 0)])


def _lines(context: Context, file: str, depth: int) -> Iterator[Setting]:
    for line in (context.read(file) or "").splitlines():
        context.spend()
        keyword, words = setting(line)
        if keyword == "include" and depth < MAX_DEPTH:
            base = "/etc/ssh" if file.startswith("/etc/ssh/") else "~/.ssh"
            for word in words:
                pattern = context.path(word if word.startswith("~") else os.path.join(base, word))
                for included in sorted(glob.glob(pattern)):
                    yield "include", []
                    yield from _lines(context, included, depth + 1)
                    yield "end", []
        elif words and keyword not in ("include", "end"):
            yield keyword, words


def resolve(alias: str, given: dict[str, str], context: Context, file: str = "") -> dict[str, str]:
    """The settings for a host. The first value of each wins, so `given` comes first."""
    found = dict(given)

    def hostname() -> str:
        return found.get("hostname", "%h").replace("%h", alias).replace("%%", "%")

    for name in [file] if file else FILES:
        active, enclosing = True, [True]
        for keyword, words in lines(context, name):
            if keyword == "include":
                enclosing.append(active)
            elif keyword == "end":
                active = enclosing.pop()
            elif keyword == "host":
                active = enclosing[-1] and _matches(alias, words)
            elif keyword == "match":
                facts = {"host": hostname(), "originalhost": alias, "user": found.get("user", "")}
                active = enclosing[-1] and _holds(words, facts)
            elif active and not (keyword in _ROUTES and _ROUTES & found.keys()):
                found.setdefault(keyword, " ".join(words))
    return found | {"hostname": hostname()}


_ROUTES = {"proxyjump", "proxycommand"}  # whichever comes first shuts out the other


def _matches(name: str, patterns: list[str]) -> bool:
    def hit(pattern: str) -> bool:
        if pattern == "*" or not ("*" in pattern or "?" in pattern):  # fnmatch compiles each one
            return pattern.lower() in ("*", name.lower())
        return fnmatchcase(name.lower(), pattern.lower().replace("[", "[[]"))

    refused = any(hit(pattern[1:]) for pattern in patterns if pattern.startswith("!"))
    return not refused and any(map(hit, patterns))


def _holds(criteria: list[str], facts: dict[str, str]) -> bool:
    """A criterion that we can't evaluate, such as exec, doesn't hold."""
    rest = iter(criteria)
    for word in rest:
        name = word.lower().removeprefix("!")
        if name in ("all", "final", "canonical"):
            continue
        if name not in facts or _matches(facts[name], next(rest, "").split(",")) == (
            word[0] == "!"
        ):
            return False
    return True
