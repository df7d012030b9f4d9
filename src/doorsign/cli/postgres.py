"""`doorsign postgres install`, `uninstall`, `sql` and `proxy`."""

import argparse
import os
from pathlib import Path
from typing import TYPE_CHECKING

from doorsign.cli import FINE, MISUSE, common, doors
from doorsign.errors import DoorsignError
from doorsign.quoting import printable

if TYPE_CHECKING:
    from doorsign.doors.postgres.settings import Endpoint
    from doorsign.doors.postgres.trigger_install import Outcome, Server
    from doorsign.policy.conditions import Network

DEFAULT_LISTEN = "127.0.0.1:6543"
MAX_WORKERS = 256
TIMEOUTS = {
    "handshake": (10, "for a client's first packet, and for reaching the server"),
    "login": (60, "from then until the server is ready"),
    "drain": (30, "for open sessions to end after SIGTERM"),
}


def configure(parser: argparse.ArgumentParser) -> None:
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    installing = common.subcommand(commands, "install", install)
    removing = common.subcommand(commands, "uninstall", uninstall)
    for command in installing, common.subcommand(commands, "sql", sql):
        add = command.add_argument
        add("--policy", type=Path, required=True, metavar="FILE", help="the policy")
    for command in installing, removing:
        _configure_psql(command)
    _configure_proxy(common.subcommand(commands, "proxy", proxy))


def _configure_psql(command: argparse.ArgumentParser) -> None:
    command.epilog = "It connects with psql, so PG* variables, services and ~/.pgpass apply."
    options = command.add_argument_group("the server", conflict_handler="resolve")  # takes -h
    add = options.add_argument
    add("-d", "--dbname", metavar="DB", help="only this one: a name, URL or connection string")
    add("--all", action="store_true", help="every database, even with -d (the default without it)")
    add("--skip", action="append", default=[], metavar="DB", help="not this one; may be repeated")
    add("-h", "--host", help="the server, or its socket's folder")
    add("-p", "--port")
    add("-U", "--username", metavar="USER", help="a superuser")
    add("-w", "--no-password", action="store_true", help="never ask for a password")
    add = command.add_argument
    add("--dry-run", action="store_true", help="list the databases, and change nothing")
    common.add_json(command)


def _configure_proxy(command: argparse.ArgumentParser) -> None:
    command.epilog = "An ADDRESS is HOST:PORT, [IPV6]:PORT, or /SOCKET/FOLDER:PORT."
    doors.add_options(command)
    add = command.add_argument
    add("--upstream", type=_endpoint, required=True, metavar="ADDRESS", help="the real server")
    add(
        "--listen",
        type=_endpoint,
        action="append",
        metavar="ADDRESS",
        help=f"may be repeated (default: {DEFAULT_LISTEN})",
    )
    add("--tls-cert", type=Path, metavar="FILE", help="best the server's own certificate")
    add("--tls-key", type=Path, metavar="FILE", help="its key")
    add(
        "--allow",
        type=_networks,
        action="extend",
        default=[],
        metavar="NETWORK",
        help="the only client networks to let in; may be repeated",
    )
    add(
        "--upstream-tls",
        choices=("auto", "verify", "unverified", "off"),
        default="auto",
        help="auto: TLS if offered on this machine, and verified TLS to any other (the default)",
    )
    add("--upstream-ca", type=Path, metavar="FILE", help="verify the server against this issuer")
    workers = common.up_to(MAX_WORKERS)
    add("--workers", type=workers, default=1, metavar="N", help="processes (default: 1)")
    for name, (default, purpose) in TIMEOUTS.items():
        text = f"{purpose} (default: {default})"
        add(f"--{name}-timeout", type=common.seconds, default=default, metavar="SECONDS", help=text)


def sql(args: argparse.Namespace) -> int:
    """print the SQL that adds a login trigger to one database of PostgreSQL 17+"""
    from doorsign import policy
    from doorsign.doors.postgres import trigger

    print(trigger.sql(policy.load(args.policy)), end="")
    return FINE


def install(args: argparse.Namespace) -> int:
    """add the signal to each login of PostgreSQL 17+, with a trigger in each database"""
    from doorsign import policy
    from doorsign.doors.postgres import trigger

    rules = policy.load(args.policy)
    statement, server = trigger.sql(rules), _server(args)
    server.spare_templates()
    notes = [
        f"After an edit to {args.policy}, or making a database, install again. "
        "Records go to the server's log."
    ]
    if not any(rule.signal for rule in rules.reaching("postgres")):
        notes.append("No rule of this policy gives a PostgreSQL client a signal.")
    if "template1" in server.databases:
        notes.append(
            "New databases copy the trigger from template1. Dumps hold it too, so restore them "
            "into a database made with `createdb -T template0`."
        )
    if server.others:
        notes.append(f"Left as they were: {', '.join(server.others)}.")
    if not server.fires:
        notes.append(
            "event_triggers is off for this login. Wherever it is off, there is no signal."
        )
    return _show(args, server, [] if args.dry_run else server.install(statement), notes)


def uninstall(args: argparse.Namespace) -> int:
    """remove the login trigger"""
    server = _server(args)
    return _show(args, server, [] if args.dry_run else server.uninstall(), [])


def _server(args: argparse.Namespace) -> "Server":
    from doorsign.doors.postgres.trigger_install import Server

    given = {name: getattr(args, name) for name in ("host", "port", "username", "dbname")}
    if not (args.dbname or {"PGDATABASE", "PGSERVICE"} & os.environ.keys()):
        given["dbname"] = "postgres"
    options = [f"--{name}={value}" for name, value in given.items() if value]
    return Server(options + ["-w"] * args.no_password, args.all or not args.dbname, args.skip)


def _show(
    args: argparse.Namespace, server: "Server", outcomes: list["Outcome"], notes: list[str]
) -> int:
    from doorsign.doors.postgres.trigger_install import Outcome

    if not server.databases:
        raise DoorsignError("--skip leaves no database")
    if args.dry_run:
        outcomes = [Outcome(name, "chosen") for name in server.databases]
    if all(outcome.action == "failed" for outcome in outcomes):
        notes = []
    failed = any(outcome.action == "failed" for outcome in outcomes)
    if failed and not server.is_superuser:
        notes.append("This login is no superuser: name one with -U.")
    if args.json:
        databases = [outcome._asdict() for outcome in outcomes]
        common.print_json({"dry_run": args.dry_run, "databases": databases, "notes": notes})
    else:
        for database, action, error in outcomes:
            print(f"{action:9} {printable(database)}" + f": {error}" * bool(error))
        if args.dry_run:
            print("That was a dry run: nothing was changed.")
        for note in notes:
            print("note:", printable(note, 1000))
    return MISUSE if failed else FINE


def proxy(args: argparse.Namespace) -> int:
    """stand in front of a server, and add the signal to each login"""
    from dataclasses import fields

    from doorsign.audit import default_state_dir
    from doorsign.doors import daemon
    from doorsign.doors.door import Door
    from doorsign.doors.postgres import workers
    from doorsign.doors.postgres.proxy import Proxy
    from doorsign.doors.postgres.settings import Settings

    doors.log_to_stderr()
    args.listen, args.allow = tuple(args.listen or [_endpoint(DEFAULT_LISTEN)]), tuple(args.allow)
    settings = Settings(**{field.name: getattr(args, field.name) for field in fields(Settings)})
    door = Door(args.policy, args.state_dir or default_state_dir(), audit_to=args.audit_to or ())
    door.log.prepare()
    metrics = daemon.listen(args.metrics, "metrics") if args.metrics else None
    workers.run(Proxy(settings, door), metrics)
    return FINE


@common.explained
def _endpoint(text: str) -> "Endpoint":
    from doorsign.doors.postgres.settings import Endpoint

    return Endpoint.parse(text)


@common.explained
def _networks(text: str) -> list["Network"]:
    from doorsign.policy import values

    return [values.network(part) for part in text.split(",")]
