"""The command line. Each command is a module, imported only when that command runs.

A module has `configure(parser)`, which sets `run` to a function from the arguments to an exit code.
"""

import argparse
import importlib
import os
import sys
from collections.abc import Sequence

from doorsign.errors import DoorsignError

FINE, STOP, MISUSE = 0, 1, 2

COMMANDS = {
    "demo": "see the whole story on loopback, with nothing to set up",
    "policy": "write, check and explain a policy file",
    "ssh": "put the signal on this machine's sshd",
    "postgres": "put the signal on a PostgreSQL server",
    "audit": "see who received the signal",
    "probe": "ask a server for its signal, without credentials",
    "scan": "find signals in a program's output",
}


def main(argv: Sequence[str] | None = None) -> int:
    words = sys.argv[1:] if argv is None else argv
    parser = argparse.ArgumentParser(
        prog="doorsign",
        description="The Recuse Signal, a robots.txt for live access. A sign, not a lock.",
        epilog="Exit status: 0 for fine, 1 for stop or refused, 2 for misuse or bad input.",
    )
    parser.add_argument("--version", action="store_true", help="print the version")
    commands = parser.add_subparsers(metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if words and words[0] == name:
            importlib.import_module(f"{__name__}.{name}").configure(command)
    args = parser.parse_args(words)
    if args.version:
        print("doorsign", importlib.import_module("importlib.metadata").version("doorsign"))
        return FINE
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
