"""`doorsign mcp`."""

import argparse
import os

from doorsign.errors import DoorsignError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] -- COMMAND...\n       %(prog)s [options] URL"
    parser.epilog = "Either form speaks stdio, and goes in an agent's MCP settings as a command."
    parser.add_argument(
        "server", nargs="+", metavar="COMMAND | URL", help="a stdio or a streamable-HTTP server"
    )
    for option, metavar, purpose in (
        ("--target", "URL", "a server that all its tools reach, as postgres://HOST or ssh://HOST"),
        ("--header", "'NAME: VALUE'", "a header for each HTTP request"),
        ("--header-env", "NAME=VARIABLE", "a header whose value is in an environment variable"),
    ):
        parser.add_argument(option, action="append", default=[], metavar=metavar, help=purpose)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from doorsign.agents.mcp.binding import Binding
    from doorsign.agents.mcp.client import tell
    from doorsign.agents.mcp.relay import Relay
    from doorsign.guard.calls import servers_among

    url, *rest = args.server
    if not url.lower().startswith(("http://", "https://")):
        if "://" in url:
            raise DoorsignError("an MCP server's URL starts with http:// or https://")
        if args.header or args.header_env:
            raise DoorsignError("headers are for a server that is given by its URL")
        from doorsign.agents.mcp import stdio

        targets = [*args.target, *servers_among(args.server)]
        return stdio.serve(args.server, Relay(Binding(targets, "", tell)))
    if rest:
        raise DoorsignError("give one URL, or a command after --")
    from doorsign.agents.mcp import endpoint, http

    relay = Relay(Binding(args.target, url, tell))
    os._exit(http.serve(endpoint.Endpoint(url, _headers(args)), relay))


def _headers(args: argparse.Namespace) -> dict[str, str]:
    """No error repeats a value, which may be a secret."""
    from doorsign.agents.mcp.session import HEADER_NAME

    given = [header.partition(":") for header in args.header]
    for name, equals, variable in (each.partition("=") for each in args.header_env):
        if not os.environ.get(variable):
            raise DoorsignError("--header-env takes NAME=VARIABLE, and that variable must be set")
        given.append((name, equals, os.environ[variable]))
    for name, separator, value in given:
        if not (separator and HEADER_NAME.fullmatch(name)):
            raise DoorsignError("write a header as 'Name: value'")
        if not (value.isascii() and value.strip().isprintable()):
            raise DoorsignError(f"the value of the header {name} must be one line of ASCII")
    return {name: value.strip() for name, _, value in given}
