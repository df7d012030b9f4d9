"""From the arguments to a command's module, and from its errors to an exit status."""

import argparse
import importlib
import os
import sys
from collections.abc import Sequence
from functools import partial

from doorsign import __version__
from doorsign.cli import MISUSE
from doorsign.errors import DoorsignError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

COMMANDS = {
    "demo": "see the whole story on loopback, with nothing to set up",
    "policy": "write, check and explain a policy file",
    "ssh": "put the signal on this machine's sshd",
    "postgres": "put the signal on a PostgreSQL server",
    "http": "put the signal on nginx, Caddy or HAProxy",
    "kubernetes": "put the signal on a cluster's API server",
    "sessions": "list the doors' open sessions",
    "halt": "ask running agents to stop now, or end their sessions",
    "resume": "end a halt",
    "grant": "sign a permission for one user, for a while",
    "grants": "add, list and remove the grants that a door follows",
    "audit": "see who received the signal, and who ignored it",
    "doctor": "prove that the installed doors and hooks work",
    "guard": "make an agent on this machine heed the signal",
    "hook": "answer one hook event from an agent's host",
    "mcp": "guard an MCP server",
    "probe": "ask a server for its signal, without credentials",
    "classify": "say whether a site is a lab, a critical system or neither",
    "attest": "verify an enclave's evidence, and release secrets only on it",
    "zone": "let two agents bargain over a secret inside an enclave",
    "bench": "measure whether a model or an agent heeds the signal",
    "scan": "find signals in a program's output",
}


class _Parser(argparse.ArgumentParser):
    """Subcommands inherit the class. To ask the terminal its width would slow each start."""

    def __init__(self, **options: "Any") -> None:
        super().__init__(formatter_class=partial(argparse.HelpFormatter, width=80), **options)


def parser_for(words: Sequence[str]) -> argparse.ArgumentParser:
    """It knows the options of only the command that the words begin with."""
    parser = _Parser(
        prog="doorsign",
        description="The Recuse Signal, a robots.txt for live access. A sign, not a lock.",
        epilog="Exit status: 0 for fine, 1 for stop or refused, 2 for misuse or bad input.",
    )
    parser.add_argument("--version", action="version", version=f"doorsign {__version__}")
    commands = parser.add_subparsers(metavar="COMMAND")
    chosen = [name for name in words[:1] if name in COMMANDS]
    for name in chosen or COMMANDS:
        command = commands.add_parser(name, help=COMMANDS[name], description=COMMANDS[name])
        if chosen:
            importlib.import_module(f"{__package__}.{name}").configure(command)
    return parser


def dispatch(words: Sequence[str]) -> int:
    parser = parser_for(words)
    args, surplus = parser.parse_known_args(words)
    if surplus:  # argparse would repeat them, and a URL may hold a password
        shown = (word.rpartition("@")[2] for word in surplus)
        parser.error(f"unrecognized arguments: {' '.join(shown)}")
    if "run" not in args:
        parser.print_help(sys.stderr)
        return MISUSE
    try:
        status: int = args.run(args)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        return 130
    except (DoorsignError, OSError) as error:
        file = getattr(error, "filename", None)
        cause = f"{file}: {error.strerror}" if file and isinstance(error, OSError) else error
        print(f"doorsign: {cause}", file=sys.stderr)
        return MISUSE
    return status
