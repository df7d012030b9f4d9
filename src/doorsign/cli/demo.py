"""`doorsign demo`."""

import argparse

from doorsign.cli import FINE


def configure(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from doorsign.cli import story

    story.tell()
    return FINE
