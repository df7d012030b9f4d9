"""What a security-testing tool is aimed at. A target that can't be read is said to be so."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

from doorsign.commands import names
from doorsign.commands.context import Context
from doorsign.commands.reach import UNKNOWN, Aim
from doorsign.commands.scanners import DETOURS, LAUNCHERS, MODES, SCANNERS
from doorsign.target import Target

MAX_PORTS = 8  # more of them stand for the whole host

_HELP = {"-h", "-hh", "-H", "-help", "--help", "-V", "-version", "--version", "help", "version"}
_UPKEEP = {"-update", "--update", "-update-templates", "-ut", "--script-updatedb", "--iflist"}
_PLACE = (
    r"(?s)(?:([a-z][\w+-]*)://)?(?:[^/@]*@)?(\[[\da-f:.]+\]|[\w.*,-]+|[\da-f]*:[\da-f]*:[\da-f:.]*)"
    r"(?::(\d{1,5}))?([/?#].*)?"
)
_RANGE = r"[\d.]+[*,-][\d.*,-]*|[\da-f.:]+/\d{1,3}|[\w.-]+/\d{1,2}"
_PLAIN = r"[\w+-]+://|[\w-]+(?:(?:\.[\w-]+)+|:\d+)(?:$|[:/?])"  # plainly a target
_FILE = r"[^:/]*\.(?:txt|lst|list|json|xml|html|csv|log|out|pem|crt|key|ya?ml|conf)"
_RUNS = r"(?i)subprocess|system|popen|spawn|exec"
# A launcher's options for a session's name, or a package's.
_NAMING = ("-s", "-S", "-t", "-n", "-r", "-p", "-dmS", "--name")
_FIELDS = ("target", "file", "request", "port", "blind")
_UNMISTAKABLE = "|".join(name for name, how in SCANNERS.items() if "needs" not in how)
_NAMES = rf"(?<![\w-])({_UNMISTAKABLE})(?![\w-])"
_STARTS = rf"""["'`](?:sudo |/[\w/]{{1,40}}/)?(?:{_UNMISTAKABLE})[ "'`]"""


def name_of(path: str) -> str:
    """Of a program, or of an image that is named after one. Empty if it is no such tool."""
    name = re.sub(r"\.(?:py|pl|rb|sh|exe|jar)$|[:@].*", "", os.path.basename(path).lower())
    return name if name in SCANNERS else ""


def read(argv: Sequence[str], context: Context) -> None:
    """For any program that has no reader of its own."""
    if name := name_of(argv[0]):
        context.reach.aims += _aims(name, argv[1:], context)
    elif launched := _launched(argv):
        aims = _aims(name_of(launched[0]), launched[1:], context)
        context.reach.aims += [aim._replace(direct=False) for aim in aims]


def _launched(argv: Sequence[str]) -> list[str]:
    """The tool that a launcher starts, and its arguments."""
    verbs = LAUNCHERS.get(os.path.basename(argv[0]))
    if verbs is None or (verbs and {*verbs.split()}.isdisjoint(argv)):
        return []
    words = [part for word in argv for part in word.split()]
    starts = [
        at
        for at, (before, word) in enumerate(pairwise(words), 1)
        if name_of(word) and before not in _NAMING and before not in ("man", "vim", "which")
    ]
    starts = [at for at in starts if words[at + 1 :]] or starts  # the last word may name a report
    return words[starts[-1] :] if starts else []


def in_code(text: str) -> list[Aim]:
    """For code that starts programs, and has a string that starts with such a tool."""
    return unread(text) if re.search(_RUNS, text) and re.search(_STARTS, text) else []


def unread(text: str) -> list[Aim]:
    """For text that may run such a tool, and can't be followed. Its URLs may be the targets."""
    if not (found := re.search(_NAMES, text)):
        return []
    urls = re.findall(r"https?://[^\s\"'<>`\\)]+", text)[:16]
    return [Aim(found[1]), *(aim for url in urls for aim in aims_at(found[1], url))]


def aims_at(tool: str, place: str, listed: Sequence[int] = ()) -> list[Aim]:
    """`place` is a URL, a host with or without a port, or a range of addresses."""
    place = place.strip().lower()
    if re.fullmatch(_RANGE, place):
        return [Aim(tool, place, is_range=True)]
    found = re.fullmatch(_PLACE, place)
    if not found or int(found[3] or 0) > 65535 or re.search(r"[*,]|\bfuzz\b", found[2]):
        return [Aim(tool)]
    scheme, host = found[1] or "", found[2].strip("[]").removesuffix(".")
    try:
        host = host.encode("idna").decode()
    except ValueError:
        return [Aim(tool)]
    if scheme and scheme not in ("http", "https"):
        return [Aim(tool, host)]
    usual = {"http": 80, "https": 443}.get(scheme, 0)
    numbers = [int(found[3]), *listed] if found[3] else listed or [usual]
    return [Aim(tool, host, number, scheme) for number in dict.fromkeys(numbers)]


def _aims(name: str, arguments: Sequence[str], context: Context) -> list[Aim]:
    how = SCANNERS[name]
    spelled = {*arguments, *(each[:2] for each in arguments)}  # -lme has -l
    if "needs" in how and spelled.isdisjoint(how["needs"].split()):
        return []
    if (words := {*arguments} - {*MODES.split()}) and words <= _HELP | _UPKEEP:
        return []
    given, operands = _split(arguments, how)

    def values(field: str) -> list[str]:
        return [value for option, value in given if option in _options(how.get(field, ""))]

    places = [each for value in values("target") for each in _listed(value, context)]
    for file in values("file"):
        places += _lines(context.stdin if file == "-" else context.read(file))
    places += [_host_header(context.read(file)) for file in values("request")]
    chosen = _chosen(operands, arguments, how.get("operands", ""), has_one=bool(places))
    places += [each for word in chosen for each in _listed(word, context)]
    listed, detours = values("port"), _options(f"{DETOURS} {how.get('detour', '')}")
    direct = detours.isdisjoint([*(option for option, _ in given), *operands[:1]])
    direct &= not any(map(names.sets_host, arguments))
    if name == "msfconsole":
        script = ";".join(arguments)
        places += " ".join(re.findall(r"(?i)\bsetg? rhosts? ([^;\n]+)", script)).split()
        listed = re.findall(r"(?i)\bsetg? rport ([^;\n]+)", script)
        direct &= not re.search(r"(?i)\bsetg? (?:proxies|vhost) ", script)
    if not places and values("offline") and not values("blind"):
        return []
    if not places:
        places = _lines(context.stdin if "stdin" in how else None)
    places += [UNKNOWN] * bool(values("blind"))
    found = [aim for place in places for aim in aims_at(name, place, ports(listed))]
    return [aim._replace(direct=direct and not _is_proxied(aim, context)) for aim in found]


def _options(spelled: str) -> set[str]:
    return {option.lstrip("-") for option in spelled.split()}


def _split(
    arguments: Sequence[str], how: Mapping[str, str]
) -> tuple[list[tuple[str, str]], list[str]]:
    """Options with their values, and operands. These tools don't keep to getopt's rules."""
    spelled = " ".join(how.get(field, "") for field in _FIELDS)
    valued = _options(f"{spelled} {how.get('valued', '')} {DETOURS}") - {"tor"}
    flags = _options(how["flags"]) if "flags" in how else None
    given, operands, rest = [], [], iter(arguments)
    for word in rest:
        option, equals, value = word.lstrip("-").partition("=")
        if not word.startswith("-") or word == "-":
            operands.append(word)
        elif equals and option.replace("-", "_").isidentifier():
            given.append((option, value))
        elif option in valued or (flags is not None and option not in flags and len(option) == 1):
            given.append((option, next(rest, "")))
        elif word[:2] in spelled.split() and re.match(r"[\d-]|[TU]:|https?:", word[2:]):
            given.append((word[1], word[2:]))  # as -p80
        else:
            given.append((option, ""))
    return given, operands


def _chosen(operands: list[str], arguments: Sequence[str], which: str, has_one: bool) -> list[str]:
    """An operand after an unknown option may be its value, unless it is plainly a target."""
    words = [word for word in operands if which and word not in MODES.split()]
    if which == "all":
        return words
    if which == "first":
        urls = [word for word in words if re.match(r"[\w+-]+://", word)]
        return urls or ([] if has_one else words[:1])
    doubtful = {b for a, b in pairwise(arguments) if a.startswith("-") and "=" not in a}
    sure = [
        w
        for w in words
        if w not in doubtful or (re.match(_PLAIN, w) and not re.fullmatch(_FILE, w))
    ]
    return sure or ([] if has_one else words[-1:])


def _listed(value: str, context: Context) -> list[str]:
    """Several tools take a file's name where a target goes."""
    text = None if "://" in value or len(value) > 4096 else context.read(value)
    if re.fullmatch(_RANGE, value) and value.count(".") == 3:
        return [value]
    several = re.split(r",(?=https?://)" if "://" in value else ",", value)
    if text is None:
        return several
    return _lines(text) + several * (not value.endswith((".txt", ".lst", ".list")))


def _lines(text: str | None) -> list[str]:
    return re.sub(r"(?m)(?:^|\s)#.*", "", text or "").split() or [UNKNOWN]


def _host_header(request: str | None) -> str:
    found = re.search(r"(?im)^host:[ \t]*(\S+)", request or "")
    return found[1] if found else UNKNOWN


def ports(values: Sequence[str]) -> list[int]:
    """From lists and ranges. Too many, or any that can't be read, give 0: the whole host."""

    def each() -> Iterator[int]:
        for part in ",".join(values).split(","):
            found = re.fullmatch(r"(?:T:)?(\d{1,5})(?:-(\d{1,5}))?", part.strip())
            first, last = (int(found[1]), int(found[2] or found[1])) if found else (0, 0)
            yield from range(first, min(last, first + MAX_PORTS) + 1)

    numbers = list(each()) if values else []
    return numbers if len(numbers) <= MAX_PORTS and all(0 < n < 65536 for n in numbers) else [0]


def _is_proxied(aim: Aim, context: Context) -> bool:
    """As for curl, but a proxy that the command itself sets counts on this machine too."""
    env = context.given if Target("http", aim.host, aim.port).is_local else context.env
    return any(env[k] for k in env if k.lower() in ("http_proxy", "https_proxy", "all_proxy"))
