"""What kind of tool a call is to, and what its arguments say. On the hook's quick path."""

from __future__ import annotations

from doorsign.commands import names

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping
    from typing import Literal

    Kind = Literal["shell", "reads", "writes", "other"]

HOST_KEYS = ("host", "hostname", "server")

_COMMAND_KEYS = ("command", "cmd", "commands", "script", "input")
_FOLDER_KEYS = ("workdir", "cwd", "directory", "dir_path", "working_directory")
_SHELL = {"bash", "shell", "sh", "terminal", "command", "cmd", "exec", "execute", "run", "monitor"}
_REMOTE = {"ssh", "remote", "sql", "query", "kubectl", "pod", "container", "sandbox"}
_WRITES = {"write", "edit", "create", "replace", "patch", "delete", "move", "append", "editor"}
_FILES = {"file", "files", "directory", "notebook", "grep", "glob", "symbol", "pattern"}
_DOCUMENTS = {"docs", "documentation", "wiki", "issue", "issues", "snapshot", "tavily"}
# The hosts' own tools that reach no server: they read, search, plan, or start another agent.
_OWN_READERS = {
    *("read", "view", "ls", "list", "rg", "search", "lsp", "skill", "task", "agent", "todowrite"),
    *("websearch", "googlewebsearch", "codesearch", "toolsearch", "taskoutput", "bashoutput"),
    *("taskcreate", "taskupdate", "exitplanmode", "askuserquestion", "updateplan", "writetodos"),
    *("spawnagent", "waitagent", "readagent", "sendmessage", "reportintent", "savememory"),
    *("readbackgroundoutput", "readbash", "updatetopic", "enterplanmode", "reportfindings"),
    "sessionstoresql",
}
_OWN_WRITERS = {"multiedit", "applypatch", "strreplaceeditor", *_WRITES}
_PLAIN_VERBS = {"read", "view", "list", "search", *_WRITES}
_PLACES = ("path", "file", "dir", "pattern", "patch")
_SEARCHED = {"code", "web"}


def name_words(name: str) -> list[str]:
    """Of snake_case or camelCase."""
    return names.words("".join(" " + c if c.isupper() and not name.isupper() else c for c in name))


def kind_of(tool: str, arguments: Mapping[str, object]) -> Kind:
    words = name_words(tool)
    has, joined = set(words), "".join(words)
    if joined in _OWN_READERS and joined not in _PLAIN_VERBS:
        return "reads"
    if any(key in arguments for key in HOST_KEYS) or has & _REMOTE:
        return "other"
    if joined in _PLAIN_VERBS and not any(
        part in key.lower() for key in arguments for part in _PLACES
    ):
        return "other"  # an MCP server's `search` or `delete`, and not the host's own
    if joined in _OWN_WRITERS or (has & _FILES and has & _WRITES):
        return "writes"
    if joined in _OWN_READERS or ("search" in has and has & _SEARCHED):
        return "reads"
    if has & (_FILES | _DOCUMENTS) and "url" not in arguments:
        return "reads"
    return "shell" if has & _SHELL and command_of(arguments) else "other"


def command_of(arguments: Mapping[str, object]) -> str:
    if isinstance(several := arguments.get("commands"), list):
        return "\n".join(map(str, several))
    command = next((arguments[key] for key in _COMMAND_KEYS if key in arguments), "")
    if isinstance(command, list):
        import shlex

        return shlex.join(map(str, command))
    return command if isinstance(command, str) else ""


def folder_of(arguments: Mapping[str, object]) -> str:
    return next((str(arguments[key]) for key in _FOLDER_KEYS if arguments.get(key)), ".")


def leaves(arguments: object) -> Iterator[tuple[str, str]]:
    """Each string in JSON-like data, with the key that it is under."""
    stack, seen = [("", arguments)], set()
    while stack:
        key, value = stack.pop()
        if isinstance(value, str):
            yield key, value
        elif isinstance(value, dict | list | tuple) and id(value) not in seen:
            seen.add(id(value))
            pairs = value.items() if isinstance(value, dict) else ((key, item) for item in value)
            stack += reversed([(str(key), item) for key, item in pairs])


def text_of(arguments: object) -> str:
    return "\n".join(value for _, value in leaves(arguments))


def written_paths(arguments: Mapping[str, object]) -> list[str]:
    paths = []
    for key, value in leaves(arguments):
        if key.lower().endswith(("path", "file", "filename", "source", "destination")):
            paths.append(value)
        elif "*** Begin Patch" in value:
            paths += [line.partition(": ")[2] for line in value.split("\n") if line[:4] == "*** "]
    return [path.strip() for path in paths if path]
