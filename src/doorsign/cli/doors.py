"""Options that every door takes."""

import argparse
import logging
import socket
from collections.abc import Sequence
from pathlib import Path

from doorsign.audit import default_state_dir


def add_options(parser: argparse.ArgumentParser, copies: Sequence[str]) -> None:
    parser.add_argument("--policy", type=Path, required=True, metavar="FILE", help="the policy")
    parser.add_argument(
        "--state-dir",
        type=Path,
        metavar="DIR",
        help=f"for the audit log, halts and grants (default: {default_state_dir()})",
    )
    parser.add_argument(
        "--audit-to", choices=copies, action="append", help="also send each record there"
    )
    parser.add_argument("--metrics", metavar="HOST:PORT", help="serve /metrics and /healthz")


def metrics_listener(address: str | None) -> socket.socket | None:
    if not address:
        return None
    from doorsign.doors.metrics import listen

    return listen(address)


def log_to_stderr() -> None:
    layout = "%(asctime)s %(levelname)s %(message)s"
    logging.basicConfig(level=logging.INFO, format=layout, datefmt="%Y-%m-%dT%H:%M:%S%z")
