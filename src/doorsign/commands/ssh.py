"""OpenSSH's clients, and the programs that run them."""

import re
import shlex

from doorsign.commands import sshconfig
from doorsign.commands.context import Context, port
from doorsign.commands.options import Options
from doorsign.commands.reach import UNKNOWN, Prints, UnclearError
from doorsign.target import Target

MAX_JUMPS = 8

_LONGEST = 512  # longer than any user, host and port
_SSH = "BbcDEeFIiJLlmOoPpQRSWw"
_SHORT = {"scp": "cDFiJloPSX", "sftp": "BbcDFiJloPRSsX", "ssh-copy-id": "iFopt", "sshfs": "opF"}
_RSYNC = (
    "rsh exclude include filter exclude-from include-from files-from rsync-path chown chmod port"
    " log-file out-format link-dest backup-dir bwlimit timeout usermap groupmap"
)
# [user@]host:path. A slash before the colon makes it a local path.
_REMOTE_PATH = r"((?:[^/:]*@)?(?:\[[^\]]+\]|[^/:\[]+)):(?!:|//)"
_DESTINATION = re.compile(r"(?:(.*)@)?(?:\[(.+)\]|([^:]+|.*:.*:.*))(?::(\d+))?")


def read(name: str, arguments: list[str], context: Context) -> None:
    if name in ("ssh", "autossh"):
        _ssh(arguments, context, _SSH + "M" * (name == "autossh"))
    elif name == "mosh":
        options = Options(arguments, "p", "ssh port server")
        through(options.last("ssh"), options.operand(0), context)
    elif name == "rsync":
        options = Options(arguments, "efBTM", _RSYNC)
        shell = options.last("e", "rsh") or context.env.get("RSYNC_RSH", "")
        for destination in _remote_ends(options.operands, context):
            through(shell, destination, context)
    else:
        options = Options(arguments, _SHORT[name])
        flag = "P" if name in ("scp", "sftp") else "p"
        given = _given(options, port=options.last(flag))
        if name in ("scp", "sshfs"):
            destinations = _remote_ends(options.operands, context)
        else:
            destinations = [remote_end(each) or each for each in options.operands[:1]]
        for destination in destinations:
            connect(destination, given, context, options.last("F"))


def remote_end(operand: str) -> str | None:
    """The destination in `host:path` or in a URL, if it is either."""
    if found := re.match(r"(?:ssh|scp|sftp|git\+ssh)://([^/]*)", operand):
        return f"ssh://{found[1]}"
    return found[1] if (found := re.match(_REMOTE_PATH, operand[:_LONGEST])) else None


def _remote_ends(operands: list[str], context: Context) -> list[str]:
    ends = [end for operand in operands if (end := remote_end(operand))]
    if not ends and any(operand.startswith(UNKNOWN) for operand in operands):
        raise UnclearError
    if operands and not remote_end(operands[-1]):
        context.reach.handed.append(context.path(operands[-1]))
    return ends


def through(command: str, destination: str, context: Context, prints: Prints = "messages") -> None:
    """A connection made by a given ssh command, as in `rsync -e` and GIT_SSH_COMMAND."""
    try:
        options = Options(shlex.split(command)[1:], _SSH)
    except ValueError:
        raise UnclearError from None
    given = _given(options, port=options.last("p"), user=options.last("l"))
    connect(destination, given, context, options.last("F"), prints)


def _ssh(arguments: list[str], context: Context, short: str) -> None:
    options = Options(arguments, short, leading=True)
    after = Options(options.operands[1:], short, leading=True)  # ssh reads options here too
    options.pairs += after.pairs
    if options.has("G", "V", "Q", "O") or not options.operands:
        return
    script = " ".join(after.operands)
    if not script:
        script, context.stdin = context.stdin or "", None
    context.reach.unclear += options.all("L", "R", "W")
    prints: Prints = "file" if context.elsewhere(script) else "messages"
    given = _given(options, port=options.last("p"), user=options.last("l"))
    connect(options.operands[0], given, context, options.last("F"), prints)


def _given(options: Options, **flags: str) -> dict[str, str]:
    settings = [sshconfig.setting(line) for line in options.all("o")]
    found = {keyword: " ".join(words) for keyword, words in reversed(settings)}
    return found | {
        k: value for k, value in (flags | {"proxyjump": options.last("J")}).items() if value
    }


def connect(
    destination: str,
    given: dict[str, str],
    context: Context,
    file: str = "",
    prints: Prints = "messages",
    depth: int = 0,
) -> None:
    """Adds each jump host, and then the destination."""
    parts = _DESTINATION.fullmatch(destination[:_LONGEST].removeprefix("ssh://").removesuffix("/"))
    if not parts or depth > MAX_JUMPS:
        raise UnclearError
    alias = parts[2] or parts[3]
    named = {key: value for key, value in (("user", parts[1]), ("port", parts[4])) if value}
    found = sshconfig.resolve(alias, named | given, context, file)
    host, number = found["hostname"], port(found.get("port", ""), 22)
    jumps, command = (found.get(key, "none") for key in ("proxyjump", "proxycommand"))
    if jumps != "none":
        before, _, last = jumps.rpartition(",")
        connect(last, {"proxyjump": before} if before else {}, context, file, prints, depth + 1)
    elif command != "none" and not context.given.get("ProxyCommand"):
        command = command.replace("%h", host).replace("%p", str(number))
        if command.split()[0].endswith("ssh"):  # any other is a pipe, and says nothing itself
            context.child({"ProxyCommand": "1"}).shell(command)
    target = Target("ssh", host, number, found.get("user"))
    context.contact(target, prints, direct=jumps == command == "none", alias=alias)
