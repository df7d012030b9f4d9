"""What a program starts with: its environment, folder, input and files."""

import os
import re
import stat
import time
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar, cast

from doorsign.commands.names import ADDRESS_WORDS
from doorsign.commands.reach import UNKNOWN, Contact, Prints, Reach, UnclearError
from doorsign.errors import DoorsignError
from doorsign.target import Target

MAX_FILE = 8 << 20
MAX_TEXT = 64 << 20  # read or produced by expansion, in all

_HOST = re.compile(r"[\w.:%-]{1,253}")
_DOTENV = (
    r"""(?m)^[ \t]*(?:export[ \t]+)?([\w.]+)[ \t]*(?:=|: )[ \t]*"""
    r"""(?:['`]([^'`\n]*)['`]|"([^"\n]*)"|((?:[^\s]|[ \t]+(?=[^\s#]))*+))"""
)
_ADDRESS_VARIABLE = rf"\b[A-Z_]{{0,40}}(?:{'|'.join(ADDRESS_WORDS)})[A-Z_]{{0,40}}\b"
_VARIABLE = r"\$\{(\w+)(?::?-([^}]*))?\}|\$(\w+)"

T = TypeVar("T")
Interpret = Callable[[str, Sequence[str], "Context"], str | None]


class Context:
    def __init__(self, env: Mapping[str, str], cwd: str, interpret: Interpret | None = None):
        self.env, self.cwd = dict(env), cwd
        self.given: dict[str, str] = {}  # the variables that the command itself exported
        self.stdin: str | None = None
        self.reach = Reach()
        self.remote = False  # on another machine, whose files can't be read
        self.deadline = float("inf")
        self.files_before = float("inf")  # files changed after this time are not read
        self.started = float("inf")  # when the agent's run did
        self.command = ""  # the whole of it, as the agent gave it
        self.switched: dict[str, str] = {}  # what earlier programs changed in their own settings
        self._interpret = interpret
        self._spent = [0]  # shared with its children, as the next two are
        self._files: dict[str, str | None] = {}
        self._parsed: dict[object, object] = {}

    def child(self, env: Mapping[str, str] | None = None) -> "Context":
        child = object.__new__(Context)
        child.__dict__.update(self.__dict__, env=dict(self.env), given=dict(self.given))
        child.export(env or {})
        return child

    def export(self, env: Mapping[str, str]) -> None:
        self.env.update(env)
        self.given.update(env)

    def spend(self, characters: int = 0) -> None:
        """Raises TimeoutError once reading has taken too much time or room."""
        self._spent[0] += characters
        if self._spent[0] > MAX_TEXT or time.thread_time() > self.deadline:
            raise TimeoutError

    def shell(self, script: str, arguments: Sequence[str] = ()) -> str | None:
        """Read a script that a new shell will run. Returns its output, where that is known."""
        return self._interpret(script, arguments, self.child()) if self._interpret else None

    def elsewhere(
        self, script: str, env: Mapping[str, str] | None = None, same_network: bool = False
    ) -> bool:
        """Read a script that another machine will run. Returns whether it only prints files."""
        there = self.child()
        there.env, there.cwd, there.remote, there.reach = dict(env or {}), UNKNOWN, True, Reach()
        there.shell(script)
        reach = there.reach
        for contact in reach.contacts:
            if not contact.target.is_local:
                self.reach.contacts.append(contact._replace(direct=False))
            self.reach.astray |= contact.target.is_local and contact.target.scheme[:4] == "http"
        self.reach.astray |= reach.astray
        self.reach.aims += [aim._replace(direct=aim.direct and same_network) for aim in reach.aims]
        self.reach.unclear += reach.unclear
        self.reach.vague |= reach.vague
        self.reach.echoed += reach.echoed
        pages = [contact for contact in reach.contacts if contact.prints in ("page", "objects")]
        others = reach.programs or len(pages) < len(reach.contacts)
        return bool(reach.shown or reach.quotes or pages) and not others

    def contact(
        self, target: Target, prints: Prints = "messages", direct: bool = True, alias: str = ""
    ) -> None:
        if not _HOST.fullmatch(target.host):
            raise UnclearError
        host = target.host.lower().removesuffix(".")
        self.reach.contacts.append(Contact(target._replace(host=host), prints, direct, alias))

    def path(self, name: str) -> str:
        if name == "~" or name.startswith("~/"):
            name = self.env.get("HOME", UNKNOWN) + name[1:]
        return os.path.normpath(name if name[:1] == "/" else os.path.join(self.cwd, name))

    def read(self, name: str) -> str | None:
        path = self.path(name)
        if path not in self._files and not self.remote:
            self._files[path] = self._stored(path)
        text = self.reach.changed.get(path, None if self.remote else self._files[path])
        self.spend(len(text or ""))
        return text

    def parsed(self, name: str, parse: Callable[[], T]) -> T:
        """What `parse` makes of a file and those it includes, until the command writes any."""
        key = name, self.cwd, self.env.get("HOME"), self.remote, *self.reach.changed.items()
        if key not in self._parsed:
            self._parsed[key] = parse()
        return cast(T, self._parsed[key])

    def _stored(self, path: str) -> str | None:
        try:
            found = os.stat(path)
            if not stat.S_ISREG(found.st_mode) or found.st_ctime > self.files_before:
                return None  # opening a pipe or a device could block, or have an effect
            if found.st_size > MAX_FILE:
                return None
            with open(path, encoding="utf-8", errors="replace") as file:
                return file.read(found.st_size).removeprefix("\ufeff")
        except (OSError, ValueError):
            return None

    def new_text(self, name: str) -> str:
        """A file's text, if it was written during the run."""
        path = self.path(name)
        is_new = os.path.isfile(path) and os.path.getctime(path) > self.started
        return (self.read(path) or "") if is_new or path in self.reach.changed else ""

    def values_named(self, text: str) -> list[str]:
        """Of the variables that may hold an address, as set or as a .env file would set them."""
        if not (named := set(re.findall(_ADDRESS_VARIABLE, text))):
            return []
        loaded = [self.path(".env"), *(path for path in self._files if ".env" in path)]
        known = self.dotenv(*loaded) | self.env
        return [known[name] for name in named & known.keys()]

    def dotenv(self, *files: str) -> dict[str, str]:
        """The variables of these .env files."""
        found: dict[str, str] = {}
        text = "\n".join(filter(None, map(self.read, files)))

        def value(variable: re.Match[str]) -> str:
            name = variable[1] or variable[3]
            return self.env.get(name) or found.get(name) or variable[2] or UNKNOWN

        for name, literal, quoted, bare in re.findall(_DOTENV, text) if text else ():
            self.spend()
            found[name] = literal or re.sub(_VARIABLE, value, (quoted or bare)[:4096])[:4096]
        return found


def port(text: str, default: int) -> int:
    if not text:
        return default
    if not (text.isascii() and text.isdigit() and len(text) <= 5 and int(text) < 65536):
        raise UnclearError
    return int(text)


def url(text: str) -> Target:
    try:
        return Target.parse(text)
    except DoorsignError:
        raise UnclearError from None
