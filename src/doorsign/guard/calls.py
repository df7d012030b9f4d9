"""What a tool call will touch: a shell's command, a fetch's URL, or another tool's arguments."""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cache, lru_cache

from doorsign.commands import security
from doorsign.commands.context import Context, port, url
from doorsign.commands.reach import Aim, Contact, Prints, Reach, UnclearError
from doorsign.commands.scanners import SCANNERS
from doorsign.errors import DoorsignError
from doorsign.guard import tools
from doorsign.guard.subjects import URLS
from doorsign.target import Target

_ADDRESS_KEY = r"(?i)ur[li]s?$|dsn|endpoint|conn|address|target|^input$|host|server"
_CODE_KEY = r"(?i)code|script|command|cmd|source|program|expression|arg|input|event"
_FETCHERS = {"fetch", "browse", "navigate", "scrape"}
_STARTS = {"scan", "run", "attack", "exploit", "start"}


def reach_of(
    tool: str, arguments: Mapping[str, object], env: Mapping[str, str], cwd: str, started: float
) -> Reach:
    """Never raises. After a fault, all of the call's text is unclear."""
    try:
        return _read(tool, arguments, env, cwd, started)
    except Exception:
        reach = Reach()
        reach.unclear.append(text := tools.text_of(arguments))
        reach.aims, reach.astray = security.unread(f"{tool} {text}"), True
        return reach


def declared(tool: str, targets: Mapping[str, str | Sequence[str]]) -> list[Contact]:
    """The targets that the program around the guard gave for this tool. A bad one is an error."""
    if not hasattr(targets, "items"):
        raise DoorsignError('give targets by tool name, as {"sql_*": "postgres://db.example"}')
    return [
        Contact(target, _prints(tool))
        for pattern, urls in targets.items()
        for target in map(_parsed, [urls] if isinstance(urls, str) else urls)
        if fnmatchcase(tool, pattern)
    ]


_parsed = cache(Target.parse)


@lru_cache(maxsize=256)
def _prints(tool: str) -> Prints:
    words = set(tools.name_words(tool))
    return "file" if words & {"file", "files", "download", "tail", "logs", "cat"} else "results"


def servers_among(words: Iterable[object]) -> list[str]:
    """The databases and SSH hosts that an MCP server's command line names."""
    context = Context({}, "/")
    for word in words:
        if found := re.search(r"\b(?:postgres(?:ql)?(?:\+\w+)?|ssh)://\S+", str(word)):
            with suppress(UnclearError):
                _address(found[0], "messages", context)
    return [contact.target.with_user for contact in context.reach.contacts]


def _read(
    tool: str, arguments: Mapping[str, object], env: Mapping[str, str], cwd: str, started: float
) -> Reach:
    context = Context(env, cwd)
    kind, command = tools.kind_of(tool, arguments), tools.command_of(arguments)
    if kind == "shell":
        from doorsign.commands import shell

        return shell.reach_of(command, env, context.path(tools.folder_of(arguments)), started)
    reach = context.reach
    if kind == "writes":
        reach.changed = dict.fromkeys(map(context.path, tools.written_paths(arguments)))
    if kind != "other":
        return reach

    words = set(tools.name_words(tool))
    prints = _prints(tool)
    if command and ("command" in arguments or "cmd" in arguments):
        from doorsign.commands import shell

        context = shell.context_for(env, cwd)
        reach = context.reach
        prints = "file" if context.elsewhere(command) else prints
    reach.aims += _aims(words, arguments)
    known, reach.summarised = len(reach.contacts), "web" in words
    for key, value in tools.leaves(arguments):
        with suppress(UnclearError):
            if re.search(_ADDRESS_KEY, key) and re.match(URLS, value):
                _address(value, prints, context)
            elif words & _FETCHERS and key == "prompt" and "url" not in arguments:
                for address in re.findall(URLS, value):
                    _address(address.rstrip(".,;"), prints, context)
            elif re.search(r"(?i)dsn|conn", key) and re.search(r"\bhost\s*=", value):
                _address(value, prints, context)
    with suppress(UnclearError):
        _host(words, arguments, prints, context)
    if len(reach.contacts) == known:
        reach.programs.append(f"tool:{tool}")
        # Prose, such as an issue's text, may mention a server without contacting it.
        reach.unclear += [
            value
            for key, value in tools.leaves(arguments)
            if re.search(_CODE_KEY, key) or len(value.split(None, 1)) < 2
        ]
    return reach


def _aims(words: set[str], arguments: Mapping[str, object]) -> list[Aim]:
    """Of a tool that is named after a scanner, such as an MCP server's `nmap_scan`."""
    if not (name := min(words & SCANNERS.keys(), default="")):
        return []
    places = [value for key, value in tools.leaves(arguments) if re.search(_ADDRESS_KEY, key)]
    ports = security.ports([str(arguments[key]) for key in ("port", "ports") if arguments.get(key)])
    aims = [aim for each in " ".join(places).split() for aim in security.aims_at(name, each, ports)]
    return aims or [Aim(name)] * ("needs" not in SCANNERS[name] and bool(words & _STARTS))


def _address(address: str, prints: Prints, context: Context) -> None:
    if address.lower().startswith("http"):
        from doorsign.commands import http

        http.contact(address, "page", context)
    elif address.startswith(("ssh:", "sftp:")):
        context.contact(url("ssh:" + address.partition(":")[2]), prints)
    elif address.startswith("postgres") or "://" not in address:
        from doorsign.commands import postgres

        postgres.connect(postgres.settings(address), prints, context)


def _host(
    words: set[str], arguments: Mapping[str, object], prints: Prints, context: Context
) -> None:
    """A host argument says nothing of the protocol, so the tool's name and other arguments do."""
    host = next((arguments[key] for key in tools.HOST_KEYS if key in arguments), None)
    if not isinstance(host, str) or "://" in host:
        return
    number = str(arguments.get("port") or "")
    user = str(arguments.get("user") or arguments.get("username") or "")
    hints = words | {*arguments, number}
    if hints & {"postgres", "postgresql", "pg", "sql", "database", "dbname", "5432"}:
        path = f"/{arguments.get('database') or arguments.get('dbname') or ''}"
        context.contact(Target("postgres", host, port(number, 5432), user or None, path), prints)
    elif hints & {"ssh", "sftp", "command", "cmd", "22"}:
        from doorsign.commands import ssh

        given = {key: value for key, value in (("port", number), ("user", user)) if value}
        ssh.connect(host, given, context, prints=prints)
