"""Options that every door takes."""

import argparse
from collections.abc import Sequence
from pathlib import Path


def add_options(
    parser: argparse.ArgumentParser, copies: Sequence[str] = ("stdout", "syslog")
) -> None:
    parser.add_argument("--policy", type=Path, required=True, metavar="FILE", help="the policy")
    parser.add_argument(
        "--state-dir",
        type=Path,
        metavar="DIR",
        help="for the audit log, halts and grants "
        "(default: /var/lib/doorsign for root, or else ~/.local/state/doorsign)",
    )
    parser.add_argument(
        "--audit-to", choices=copies, action="append", help="also send each record there"
    )
    parser.add_argument("--metrics", metavar="HOST:PORT", help="serve /metrics and /healthz")


def log_to_stderr() -> None:
    import logging

    layout = "%(asctime)s %(levelname)s %(message)s"
    logging.basicConfig(level=logging.INFO, format=layout, datefmt="%Y-%m-%dT%H:%M:%S%z")
