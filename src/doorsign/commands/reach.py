"""What a call will touch."""

from typing import Literal, NamedTuple

from doorsign.target import Target

UNKNOWN = "\ufffc"  # stands in a word for whatever only running the command would tell

# What a client prints, besides what the server says of itself.
Prints = Literal[
    "messages",  # nothing that is likely to quote a signal
    "file",  # a file on the server
    "rows",  # query results
    "results",  # a tool's own words, and data that it fetched
    "objects",  # a cluster's objects or logs
    "page",  # a response's body
    "response",  # its headers too
]


class Contact(NamedTuple):
    target: Target
    prints: Prints = "messages"
    direct: bool = True  # this machine connects to that address itself
    alias: str = ""  # what the command called it


class Aim(NamedTuple):
    """What a security test is pointed at."""

    tool: str
    host: str = ""  # empty if it can't be read
    port: int = 0  # 0 for the whole host
    scheme: str = ""
    direct: bool = True  # no proxy, other machine or other name comes between
    is_range: bool = False  # `host` spells many addresses
    path: str = ""  # if the test keeps to it

    @property
    def site(self) -> Target | None:
        """If it is one port. Where no scheme is given, the port suggests one."""
        scheme = self.scheme or ("https" if self.port % 1000 == 443 else "http")
        return Target(scheme, self.host, self.port, path=self.path) if self.port else None


class UnclearError(Exception):
    """The arguments don't say what a client will contact."""


class Reach:
    def __init__(self) -> None:
        self.contacts: list[Contact] = []
        self.aims: list[Aim] = []
        self.astray = False  # an HTTP client may reach a site that `contacts` doesn't name
        self.programs: list[str] = []  # a name for each program whose target is unknown
        self.unclear: list[str] = []  # text that may name a server
        self.vague = False  # a client's target is unknown, and may be spelled anywhere
        self.shown: list[str] = []  # local files that may be printed
        self.echoed: list[str] = []  # text that the command prints of its own
        self.quotes = False  # it also prints files that can't be listed, or runs tests
        self.tests = False
        self.filtered = False  # the first lines of its output may not be the server's first
        self.header_objects = 0  # how many responses have their headers printed as JSON
        self.summarised = False  # a fetch tool may have put the page in words of its own
        self.changed: dict[str, str | None] = {}  # paths that it may write, with the text if known
        self.removed: list[str] = []
        self.handed: list[str] = []  # paths given to unknown programs

    @property
    def targets(self) -> list[str]:
        return list(dict.fromkeys(str(contact.target) for contact in self.contacts))
