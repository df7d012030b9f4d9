"""Options that every door takes."""

import argparse
import logging
from pathlib import Path

from doorsign.audit import default_state_dir


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--policy", type=Path, required=True, metavar="FILE", help="the policy")
    parser.add_argument(
        "--state-dir",
        type=Path,
        metavar="DIR",
        help=f"where the audit log goes (default: {default_state_dir()})",
    )


def log_to_stderr() -> None:
    layout = "%(asctime)s %(levelname)s %(message)s"
    logging.basicConfig(level=logging.INFO, format=layout, datefmt="%Y-%m-%dT%H:%M:%S%z")
