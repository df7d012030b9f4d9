"""Programs that run another."""

import re
import shlex
from itertools import takewhile

from doorsign.commands import names, security
from doorsign.commands.context import Context
from doorsign.commands.options import Options
from doorsign.commands.reach import UNKNOWN

Commands = list[list[str]]

_UV = "with python project directory package extra group from env-file with-requirements"
# The options that take a value, short and long, and how many operands come before the command.
_WRAPPERS = {
    "sudo": ("ughpCDRTUrt", "user group host prompt chdir", 0),
    "doas": ("uC", "", 0),
    "env": ("uCS", "unset chdir split-string", 0),
    "timeout": ("sk", "signal kill-after", 1),
    "gtimeout": ("sk", "signal kill-after", 1),
    "nice": ("n", "adjustment", 0),
    "ionice": ("cn", "class classdata", 0),
    "time": ("fo", "format output", 0),
    "exec": ("a", "", 0),
    "stdbuf": ("ioe", "", 0),
    "flock": ("wE", "timeout wait", 1),
    "taskset": ("", "", 1),
    "chrt": ("", "", 1),
    "strace": ("eospPuE", "", 0),
    "sshpass": ("pfdP", "", 0),
    "watch": ("n", "interval", 0),
    "xargs": ("InPLdaEs", "max-args max-procs delimiter arg-file", 0),
    "npx": ("p", "package", 0),
    "uvx": ("p", _UV, 0),
    "uv run": ("p", _UV, 0),
    "conda run": ("np", "name prefix", 0),
    "dotenv": ("efcv", "file", 0),
    "dotenvx run": ("fe", "env-file env", 0),
    "env-cmd": ("f", "file", 0),
    "direnv exec": ("", "", 1),
} | dict.fromkeys(
    (
        *("nohup", "setsid", "command", "builtin", "chronic", "unbuffer", "caffeinate", "busybox"),
        *("cross-env", "bunx", "pnpx", "bun x"),
        *("poetry run", "pipenv run", "pdm run", "pipx run", "bundle exec"),
    ),
    ("", "", 0),
)
_DOCKER = (
    "env env-file user workdir volume publish name network net entrypoint mount platform file label"
    " project-name profile memory cpus add-host hostname context host cap-add dns"
)


def unwrap(name: str, arguments: list[str], context: Context) -> Commands | None:
    """The commands that it runs, with `context` changed to theirs. None if it is no wrapper."""
    if (pair := f"{name} {''.join(arguments[:1])}") in _WRAPPERS:
        name, arguments = pair, arguments[1:]
    if name in _WRAPPERS:
        return _wrapped(name, arguments, context)
    if name in ("su", "runuser", "script"):
        options = Options(arguments, "cugGs", "command")
        script = options.last("c", "command")
        return [["sh", "-c", script] if script else options.passed_on or ["sh"]]
    if name == "find" and (at := _index(arguments, "-exec", "-execdir", "-ok")):
        command = takewhile(lambda word: word not in (";", "+"), arguments[at:])
        return [["find", *arguments[: at - 1]], [word.replace("{}", UNKNOWN) for word in command]]
    if name in ("docker", "podman", "docker-compose"):
        if "logs" in arguments[:4]:
            context.reach.quotes = True
            return []
        _container(arguments, context)
    if name in names.PACKAGE_MANAGERS:
        from doorsign.commands import packages

        return packages.unwrap(name, arguments, context)
    return None


def _index(words: list[str], *wanted: str) -> int:
    """The index that follows the first of `wanted`, or 0."""
    return next((at for at, word in enumerate(words, 1) if word in wanted), 0)


def _wrapped(name: str, arguments: list[str], context: Context) -> Commands:
    short, long, skipped = _WRAPPERS[name]
    options = Options(arguments, short, long, leading=True)
    command = options.operands[skipped:]
    if name == "command" and options.has("v", "V"):
        return []
    if name == "env":
        if options.has("i", "ignore-environment"):
            context.env = {"HOME": context.env.get("HOME", UNKNOWN)}  # as found in /etc/passwd
        for variable in options.all("u", "unset"):
            context.env.pop(variable, None)
        command = shlex.split(options.last("S", "split-string")) + command
    if folder := options.last("chdir", "directory", "C" if name == "env" else "D"):
        context.cwd = context.path(folder)
    loads_dotenv = name in ("dotenv", "dotenvx run", "env-cmd", "pipenv run", "direnv exec")
    env_files = options.all("env-file", *("e", "f", "file") * loads_dotenv)
    for file in env_files or [".env"] * loads_dotenv:
        context.env = context.dotenv(file) | context.env
    command = command[command[:1] == ["run"] and name == "dotenv" :]
    while command and re.match(r"\w+=|--$", command[0]):
        variable, _, value = command.pop(0).partition("=")
        context.export({variable: value})

    if name == "watch" or (name == "flock" and command[:1] == ["-c"]):
        return [["sh", "-c", " ".join(command[name == "flock" :])]]
    if name == "xargs":
        return _xargs(options, context)
    if name == "uv run" and (options.has("m", "module") or "".join(command[:1]).endswith(".py")):
        return [["python", *["-m"] * options.has("m", "module"), *command]]
    return [command or ["sh"] * (name == "sudo" and options.has("i", "s"))]


def _xargs(options: Options, context: Context) -> Commands:
    file, command = options.last("a", "arg-file"), options.operands or ["echo"]
    text, context.stdin = context.read(file) if file else context.stdin, None
    context.spend(len((text or "").split()) * len("".join(command)))
    if mark := options.last("I"):
        lines = (text or UNKNOWN).strip().splitlines()
        return [[word.replace(mark, line.strip()) for word in command] for line in lines]
    words = (text or UNKNOWN).split()
    if options.last("n", "L", "max-args") == "1":
        return [[*command, word] for word in words]
    return [command + words]


def _container(arguments: list[str], context: Context) -> None:
    """A container's command may name a server. What else it reaches stays unknown."""
    if at := _index(arguments, "run", "exec"):
        options = Options(arguments[at:], "euwvpmlhf", _DOCKER, leading=True)
        pairs = (pair.partition("=") for pair in options.all("e", "env"))
        env = {name: value or context.env.get(name, "") for name, _, value in pairs}
        for file in options.all("env-file"):
            env = context.dotenv(file) | env
        command = options.operands[1:]
        if entry := options.last("entrypoint"):
            command = [entry, *command]
        elif "run" in arguments[:at] and not security.name_of(options.operand(1)):
            command = [*filter(None, [security.name_of(options.operand(0))]), *command]
        is_here = at == 1 and "DOCKER_HOST" not in context.env
        same_network = is_here and options.last("network", "net") == "host"
        context.reach.quotes |= context.elsewhere(shlex.join(command), env, same_network)
