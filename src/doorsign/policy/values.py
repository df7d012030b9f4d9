"""Read one value of the policy file, or say what is wrong with it and how to fix it.

What few policies need is imported where it is used, as `policy check` is a light command.
"""

import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from datetime import date, datetime
from ipaddress import ip_interface
from typing import TypeVar
from zoneinfo import ZoneInfo, available_timezones

from doorsign.policy.conditions import DAYS, MINUTES_A_DAY, Network
from doorsign.signal import scan

T = TypeVar("T")

MAX_TEXT = 2000
MAX_NOTICE = 1000
_LOGIN_PROMPTS = re.compile("permission denied|password:", re.IGNORECASE)
_DASH = r"\s*[-\u2013]\s*"
_CLOCK = r"([01]?[0-9]|2[0-3]|24(?=:00)):([0-5][0-9])"


class BadValueError(ValueError):
    def __init__(self, cause: str, fix: str) -> None:
        super().__init__(f"{cause}: {fix}")
        self.cause, self.fix = cause, fix


def suggest(word: str, known: Collection[str], otherwise: str = "") -> str:
    import difflib

    close = difflib.get_close_matches(word.lower(), known, n=1)
    close += [each for each in known if len(word) > 2 and each.startswith(word.lower())]
    return f'did you mean "{close[0]}"?' if close else otherwise or f"use {', '.join(known)}"


def text(value: object) -> str:
    if not isinstance(value, str):
        raise BadValueError(f"{value!r} is not text", "write it in double quotes")
    if len(value) > MAX_TEXT:
        raise BadValueError(f"it is over {MAX_TEXT} characters", "shorten it")
    if not value.strip():
        raise BadValueError("it is empty", "give it a value, or remove it")
    return value.strip()


def flag(value: object) -> bool:
    if not isinstance(value, bool):
        raise BadValueError(f"{value!r} is not true or false", "write either, without quotes")
    return value


def one_of(*choices: str) -> Callable[[object], str]:
    def read(value: object) -> str:
        word = str(value).strip().lower()
        if word not in choices:
            raise BadValueError(f"{value!r} is not known", suggest(word, choices))
        return word

    return read


def several(read: Callable[[object], T], commas: bool = False) -> Callable[[object], tuple[T, ...]]:
    """A list of values, or one standing alone. Raises a group, with an error for each bad one."""

    def read_all(value: object) -> tuple[T, ...]:
        if value == []:
            raise BadValueError("an empty list matches nobody", "remove the key to match everybody")
        good, bad = [], []
        for item in value if isinstance(value, list) else [value]:
            try:
                if isinstance(item, str) and "," in item and not commas:
                    fix = 'write ["a", "b"], or ? for a comma in a name'
                    raise BadValueError(f"{item!r} is one value with a comma in it", fix)
                good.append(read(item))
            except BadValueError as error:
                bad.append(error)
        if bad:
            raise ExceptionGroup("bad values", bad)
        return tuple(good)

    return read_all


def pattern(value: object) -> str:
    name = text(value)
    if name.startswith("!"):
        raise BadValueError(f"{name!r} can't be negated", "match it in an earlier rule instead")
    if re.search(r"\[\w-\w", name):
        raise BadValueError(f"{name!r} has a range, but only * and ? are special", "use those")
    if not name.isprintable():
        raise BadValueError(f"{name!r} holds a control character", "remove that character")
    return name


def path(value: object) -> str:
    if not (name := pattern(value)).startswith(("/", "*")):
        raise BadValueError(f"{name!r} matches no path", f'write "/{name}"')
    return name


def network(value: object) -> Network:
    written = text(value)
    try:
        interface = ip_interface(written)
    except ValueError:
        fix = 'write an address or a range, such as "192.0.2.0/24"'
        raise BadValueError(f"{written!r} is not a network", fix) from None
    if interface.ip != interface.network.network_address:
        fix = f'write "{interface.network}" for the range, or "{interface.ip}" for the one address'
        raise BadValueError(f"{written!r} is part address and part range", fix)
    if mapped := getattr(interface.ip, "ipv4_mapped", None):
        return network(f"{mapped}/{interface.network.prefixlen - 96}")
    return interface.network


def parameter(value: object) -> str:
    written = text(value)
    if prompt := _LOGIN_PROMPTS.search(written):
        cause = f"tools that drive SSH take {prompt[0]!r} for a failed login"
        raise BadValueError(cause, "use other words")
    return written


def url(value: object) -> str:
    if not re.fullmatch(r"(?i)[a-z][a-z0-9+.-]*:\S+", written := parameter(value)):
        raise BadValueError(f"{written!r} is not a URL", "write it in full, from https://")
    return written


def owner(value: object) -> str:
    """The fingerprint of a line from a .pub file. A fingerprint stands for itself."""
    words = text(value).split()
    if sum(word.startswith(("AAAAC3Nz", "SHA256:")) for word in words) > 1:
        raise BadValueError("it holds several keys", 'write ["ssh-ed25519 …", "ssh-ed25519 …"]')
    if words and re.fullmatch(r"SHA256:[A-Za-z0-9+/]{43}", words[0]):
        return words[0]
    import base64

    from doorsign import grants

    with suppress(ValueError):
        kind, encoded, *_ = words
        blob = base64.b64decode(encoded, validate=True)
        if kind == "ssh-ed25519" and blob[:-32] == grants.KEY_PREFIX:
            return grants.fingerprint(blob[-32:])
    # The value is not repeated: it may be a private key.
    fix = 'paste the line from its .pub file, which starts "ssh-ed25519 AAAA"'
    raise BadValueError("it is not an Ed25519 public key or a fingerprint", fix)


def host(value: object) -> str:
    name = text(value).lower()
    if not re.fullmatch(r"(?:[a-z0-9_.-]+|\[[0-9a-f:]+\])(?::[0-9]{1,5})?", name):
        raise BadValueError(f"{value!r} is not a host", 'write "db.example" or "db.example:6432"')
    return name.strip("[]") if name.endswith("]") else name


def user_agent(value: object) -> str:
    if not re.fullmatch(r"[ -)+->@-~]+", name := text(value)):
        fix = 'write a part of the header, in ASCII and with no wildcard, such as "ExampleBot"'
        raise BadValueError(f"{value!r} is not a user agent's name", fix)
    return name.lower()


def notice(value: object) -> str:
    prose = parameter(value).replace("\r\n", "\n")
    if odd := re.search(r"[^ -~\t\n]", prose):
        raise BadValueError(f"a notice is plain ASCII, and {odd[0]!r} is not", "replace it")
    if len(prose) > MAX_NOTICE:
        raise BadValueError(f"it is over {MAX_NOTICE} characters", "put the rest behind ref")
    if scan(prose):
        raise BadValueError("it holds a signal of its own", "leave that line to doorsign")
    return prose


def zone(value: object) -> ZoneInfo:
    name = text(value)
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        known = {zone.lower(): zone for zone in available_timezones()}
    if name.lower() not in known:
        fix = suggest(name, known.values(), 'use an IANA name, such as "Europe/Paris" or "UTC"')
        raise BadValueError(f"{name!r} is not a time zone", fix)
    return ZoneInfo(known[name.lower()])


def moment(value: object) -> date:
    """A date, or a date and time, from TOML's own types or from ISO 8601 text."""
    if isinstance(value, date):
        value = value.isoformat()
    for kind in (date, datetime):
        try:
            found = kind.fromisoformat(str(value).strip().upper())
        except ValueError:
            continue
        if not 1 < found.year < 9999:  # leaves room to move it between zones
            raise BadValueError(f"the year {found.year} is out of range", "remove the key")
        return found
    raise BadValueError(f"{value!r} is not a date", "write 2027-03-31, or 2027-03-31T18:00:00")


def days(value: object) -> Sequence[int]:
    """A day, or a range of days such as "mon-fri"."""
    ends = [_day(name) for name in re.split(_DASH, text(value), maxsplit=1)]
    return [(ends[0] + step) % 7 for step in range((ends[-1] - ends[0]) % 7 + 1)]


def _day(name: str) -> int:
    for number, day in enumerate(DAYS):
        if len(name) >= 3 and day.startswith(name.lower()):
            return number
    raise BadValueError(f"{name!r} is not a day", 'write "mon" to "sun", or a range: "mon-fri"')


def hours(value: object) -> tuple[int, int]:
    span = re.fullmatch(_CLOCK + _DASH + _CLOCK, str(value).strip())
    if not span:
        raise BadValueError(f"{value!r} is not a span of hours", 'write it as "09:00-17:30"')
    start, end = int(span[1]) * 60 + int(span[2]), int(span[3]) * 60 + int(span[4])
    if start in (end, MINUTES_A_DAY):
        raise BadValueError(f"{value!r} is empty", 'a whole day is "00:00-24:00"')
    return start, end if start < end else end + MINUTES_A_DAY
