"""`doorsign ssh install`, `uninstall` and `recorder`."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from doorsign.cli import FINE, common, doors

if TYPE_CHECKING:
    from doorsign.doors.ssh.install import Report


def configure(parser: argparse.ArgumentParser) -> None:
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    installing = common.subcommand(commands, "install", install)
    doors.add_options(installing, copies=("syslog", "off"))
    installing.epilog = (
        "--state-dir, --sshd-config, --audit-to and --metrics are kept from the last install."
        " The last two take `off`."
    )
    for changing in (installing, common.subcommand(commands, "uninstall", uninstall)):
        add = changing.add_argument
        add("--dry-run", action="store_true", help="show the changes, and make none")
        add("--no-reload", action="store_true", help="leave reloading sshd to you")
        add("--sshd-config", type=Path, metavar="FILE", help="(default: /etc/ssh/sshd_config)")
        common.add_json(changing)
    common.subcommand(commands, "recorder", recorder).add_argument(
        "--detach", action="store_true", help="go to the background, and log to syslog"
    )


def install(args: argparse.Namespace) -> int:
    """add the banner, the signal on each session, and the records"""
    from doorsign.doors.ssh.install import install

    report = install(
        args.policy,
        args.state_dir,
        args.sshd_config,
        dry_run=args.dry_run,
        reload=not args.no_reload,
        syslog=args.audit_to and args.audit_to[-1] == "syslog",
        metrics="" if args.metrics == "off" else args.metrics,
    )
    report.notes.append(
        f"Sessions follow edits to {args.policy} at once. The banner changes at the next install."
    )
    return _show(report, args, "The SSH door is installed")


def uninstall(args: argparse.Namespace) -> int:
    """put sshd's files back as they were"""
    from doorsign.doors.ssh.install import uninstall

    report = uninstall(args.sshd_config, dry_run=args.dry_run, reload=not args.no_reload)
    return _show(report, args, "The SSH door is removed")


def recorder(args: argparse.Namespace) -> int:
    """run the process that answers sessions; with PAM, logins start it"""
    from doorsign.doors.ssh import service

    doors.log_to_stderr()
    service.run(args.detach)
    return FINE


def _show(report: "Report", args: argparse.Namespace, outcome: str) -> int:
    from dataclasses import asdict

    if args.json:
        common.print_json({"dry_run": args.dry_run, **asdict(report)})
    else:
        reloaded = " sshd was reloaded." * report.reloaded
        common.print_changes(report.changes, report.notes, args.dry_run, outcome, reloaded)
    return FINE
