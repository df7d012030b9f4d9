"""`doorsign http snippet`."""

import argparse
from pathlib import Path

from doorsign.cli import FINE, common
from doorsign.errors import DoorsignError

SERVERS = ("nginx", "caddy", "haproxy")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "For a Python application, see doorsign.ASGIMiddleware and WSGIMiddleware."
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    add = common.subcommand(commands, "snippet", snippet).add_argument
    add("server", type=str.lower, choices=SERVERS)
    add("--policy", type=Path, required=True, metavar="FILE", help="the policy")
    add("--output", type=Path, metavar="FILE", help="replace this file, unless there is an error")
    add(
        "--context",
        choices=("server", "http", "headers"),
        default="server",
        help="for nginx: a server block (the default), the http block, which it also needs, or a "
        "block that has an add_header of its own",
    )


def snippet(args: argparse.Namespace) -> int:
    """print a web server's own configuration for a policy"""
    from doorsign import files, policy
    from doorsign.doors.http.snippets import caddy, haproxy, nginx

    found = policy.load(args.policy)
    if args.server == "nginx":
        text = nginx.snippet(found, args.context)
    elif args.context != "server":
        raise DoorsignError(f"--context is for nginx: {args.server} needs only one snippet")
    else:
        text = (caddy if args.server == "caddy" else haproxy).snippet(found)
    if args.output:
        files.write(args.output, files.File(text.encode()))
    else:
        print(text, end="")
    return FINE
