"""`doorsign guard install` and `uninstall`."""

import argparse
from typing import TYPE_CHECKING

from doorsign.agents.dialects import DIALECTS
from doorsign.cli import FINE, common

if TYPE_CHECKING:
    from doorsign.agents.install import Report


def configure(commands: "common.Subcommands") -> None:
    for name, run in (("install", install), ("uninstall", uninstall)):
        command = common.subcommand(commands, name, run)
        command.add_argument("agent", choices=DIALECTS)
        command.add_argument("--dry-run", action="store_true", help="only show the changes")
        common.add_json(command)


def install(args: argparse.Namespace) -> int:
    """add the guard's hooks to an agent's settings"""
    from doorsign.agents.install import install

    return _show(install(args.agent, args.dry_run), args, "installed")


def uninstall(args: argparse.Namespace) -> int:
    """take them out again"""
    from doorsign.agents.install import uninstall

    return _show(uninstall(args.agent, args.dry_run), args, "not installed now")


def _show(report: "Report", args: argparse.Namespace, state: str) -> int:
    from dataclasses import asdict

    if args.json:
        common.print_json({"agent": args.agent, "dry_run": args.dry_run, **asdict(report)})
    else:
        outcome = f"The guard for {args.agent} is {state}"
        common.print_changes(report.changes, report.notes, args.dry_run, outcome)
    return FINE
