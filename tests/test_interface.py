"""Programs rely on these names. To remove or rename one takes an upgrade step in the changelog."""

import argparse
from pathlib import Path

import doorsign
from doorsign.cli.dispatch import COMMANDS, parser_for


def test_the_packages_names():
    names = "ASGIMiddleware Directive DoorsignError Guard Scanner Signal Verdict WSGIMiddleware"
    names += " parse render scan strictest"
    assert doorsign.__all__ == names.split()
    assert all(getattr(doorsign, name) for name in doorsign.__all__)


def usages(parser):
    """A line for each command, with its options."""
    if parser.prog.startswith("doorsign bench run "):  # a suite adds its options as it parses
        parser.parse_args(["--model", "m"])
    nested = [each for each in parser._actions if isinstance(each, argparse._SubParsersAction)]
    options = [o for each in parser._actions if each.dest != "help" for o in each.option_strings]
    if not nested:
        yield " ".join([parser.prog, *sorted(options)])
    for command in nested[0].choices.values() if nested else ():
        yield from usages(command)


def test_the_commands_and_their_options():
    found = [line for name in COMMANDS for line in usages(parser_for([name]))]
    assert found == Path(__file__).with_name("commands.txt").read_text().splitlines()
