"""`doorsign guard classify`."""

import argparse
import sys
from contextlib import suppress

from doorsign.cli import FINE, STOP, common
from doorsign.errors import DoorsignError
from doorsign.guard import controls, settings
from doorsign.guard.memory import Memory, default_home


def configure(commands: "common.Subcommands") -> None:
    command = common.subcommand(commands, "classify", classify)
    command.epilog = "It looks at a URL first, and shows what it found. What is Red stays Red."
    command.add_argument("target", help="a site's URL, a whole host, or a network as 10.0.5.0/24")
    command.add_argument("colour", type=str.lower, choices=("green", "yellow", "red"))
    command.add_argument(
        "--for",
        dest="seconds",
        type=common.duration,
        default=8 * 3600,
        metavar="TIME",
        help="such as 15m, 1h30m or 2d; 0 forgets it (default: 8h)",
    )


def classify(args: argparse.Namespace) -> int:
    """say whether agents may run security tests on a target; needs a person at a terminal"""
    if why := controls.not_a_person():
        print(f"doorsign: only a person can classify a target, and {why}", file=sys.stderr)
        return STOP
    memory, subject, tunnel = Memory(default_home()), _subject(args.target), ""
    if args.seconds and args.colour != "red":
        is_red, tunnel = _look(subject, memory.home)
        if is_red:
            print(f"{subject} is Red, and stays so.")
            return STOP
    question = f"Let agents run security tests on {subject}?"
    if args.seconds and args.colour == "green" and not common.agrees(question):
        print("Nothing was changed.")
        return STOP
    controls.rule(memory, subject, args.colour, tunnel, args.seconds)
    print(f"{subject} is {args.colour.title()}." if args.seconds else "The class is forgotten.")
    return FINE


def _subject(given: str) -> str:
    from ipaddress import ip_network

    from doorsign.classify.visit import site
    from doorsign.commands.security import aims_at

    if "://" in given:
        return str(site(given))
    with suppress(ValueError):
        if "/" in given:
            return str(ip_network(given, strict=False))
    aim, *_ = aims_at("", given)
    if not aim.host or aim.port or aim.is_range or {*given} & {*"/*,"}:
        raise DoorsignError("give a URL, a host with no port, or a network as 10.0.5.0/24")
    return aim.host


def _look(subject: str, home: str) -> tuple[bool, str]:
    """Whether it is Red, and where its port leads. Only a site is asked anything."""
    from doorsign.classify import SECONDS, place, vocabulary
    from doorsign.classify.decision import decide
    from doorsign.classify.visit import observe, site
    from doorsign.cli.classify import print_classification

    known = vocabulary.load(*settings.sector_files(home))
    if "://" not in subject:
        if not known.by_suffix(subject):
            return False, ""
        return not place.known_place(site(f"https://{subject}"), place.Resolve()).is_private, ""
    where = place.locate(site(subject), place.Resolve(), SECONDS / 2)
    print_classification(subject, found := decide(observe(site(subject), where, SECONDS), known))
    return found.colour == "red", where.tunnel
