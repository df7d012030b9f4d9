"""`doorsign doctor`."""

import argparse
from collections import Counter
from pathlib import Path

from doorsign.cli import FINE, STOP, common
from doorsign.quoting import printable

NOTHING = """\
Nothing is installed here: no SSH door, no running PostgreSQL proxy, and no hook of this user's.
For a proxy with a state folder of its own, give its --state-dir."""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Changes nothing, and prompts for nothing. Exits 1 if a check failed."
    parser.usage = "doorsign doctor [-h] [--state-dir DIR]... [--json] [URL]..."
    parser.add_argument(
        "rest",
        nargs=argparse.REMAINDER,
        metavar="URL",
        help="a login to try: ssh://[USER@]HOST or postgres://[USER@]HOST:PORT[/DB]",
    )
    parser.add_argument(
        "--state-dir",
        type=Path,
        action="append",
        default=[],
        metavar="DIR",
        help="a proxy's; may be repeated (default: this user's usual one, and root's)",
    )
    common.add_json(parser)
    parser.set_defaults(run=lambda args: run(_urls(parser, args), args))


def _urls(parser: argparse.ArgumentParser, args: argparse.Namespace) -> list[str]:
    """argparse would reject a URL on each side of an option, and print it with its password."""
    urls = []
    while args.rest:
        url, *rest = args.rest
        urls += [url] * (url != "--")
        parser.parse_args(rest, args)
    return urls


def run(urls: list[str], args: argparse.Namespace) -> int:
    import logging

    from doorsign import doctor

    logging.disable()  # what the doors' code would log is among the findings
    findings: list[dict[str, str | None]] = []
    for found in doctor.examine(args.state_dir, urls):
        shown = {key: text and printable(text, 1000) for key, text in found._asdict().items()}
        if not args.json:
            if not findings or findings[-1]["subject"] != shown["subject"]:
                print("\n" * bool(findings) + shown["subject"])
            print("  {status:12} {check}: {cause}".format(**shown), flush=True)
            if found.fix:
                print(f"  {'':12} fix: {shown['fix']}")
        findings.append(shown)
    counts = Counter(each["status"] for each in findings)
    if args.json:
        common.print_json({"findings": findings, "counts": counts})
    elif findings:
        print("\n" + ", ".join(f"{count} {status}" for status, count in counts.items()))
    else:
        print(NOTHING)
    return STOP if counts["failed"] else FINE
