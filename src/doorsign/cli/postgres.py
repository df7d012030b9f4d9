"""`doorsign postgres proxy`."""

import argparse
from dataclasses import fields
from pathlib import Path
from typing import get_args

from doorsign.audit import default_state_dir
from doorsign.audit.copies import PLACES
from doorsign.cli import FINE, common, doors
from doorsign.doors.door import Door
from doorsign.doors.postgres import workers
from doorsign.doors.postgres.proxy import Proxy
from doorsign.doors.postgres.settings import Endpoint, Settings, UpstreamTLS
from doorsign.policy import values

DEFAULT_LISTEN = Endpoint("127.0.0.1", 6543)
TIMEOUTS = {
    "handshake": (10, "for a client's first packet, and for reaching the server"),
    "login": (60, "from then until the server is ready"),
    "drain": (30, "for open sessions to end after SIGTERM"),
}


def configure(parser: argparse.ArgumentParser) -> None:
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    command = common.subcommand(commands, "proxy", proxy)
    command.epilog = "An ADDRESS is HOST:PORT, [IPV6]:PORT, or /SOCKET/FOLDER:PORT."
    doors.add_options(command, copies=PLACES)
    add, endpoint = command.add_argument, common.explained(Endpoint.parse)
    add("--upstream", type=endpoint, required=True, metavar="ADDRESS", help="the real server")
    add(
        "--listen",
        type=endpoint,
        action="append",
        metavar="ADDRESS",
        help=f"may be repeated (default: {DEFAULT_LISTEN})",
    )
    add("--tls-cert", type=Path, metavar="FILE", help="best the server's own certificate")
    add("--tls-key", type=Path, metavar="FILE", help="its key")
    add(
        "--allow",
        type=common.explained(lambda text: [values.network(part) for part in text.split(",")]),
        action="extend",
        default=[],
        metavar="NETWORK",
        help="the only client networks to let in; may be repeated",
    )
    add(
        "--upstream-tls",
        choices=get_args(UpstreamTLS),
        default="auto",
        help="auto: TLS if offered on this machine, and verified TLS to any other (the default)",
    )
    add("--upstream-ca", type=Path, metavar="FILE", help="verify the server against this issuer")
    add("--workers", type=common.explained(_workers), default=1, metavar="N", help="(default: 1)")
    for name, (default, purpose) in TIMEOUTS.items():
        text = f"{purpose} (default: {default})"
        add(f"--{name}-timeout", type=common.seconds, default=default, metavar="SECONDS", help=text)


def proxy(args: argparse.Namespace) -> int:
    """stand in front of a server, and add the signal to each login"""
    doors.log_to_stderr()
    args.listen, args.allow = tuple(args.listen or [DEFAULT_LISTEN]), tuple(args.allow)
    settings = Settings(**{field.name: getattr(args, field.name) for field in fields(Settings)})
    door = Door(args.policy, args.state_dir or default_state_dir(), audit_to=args.audit_to or ())
    door.log.prepare()
    workers.run(Proxy(settings, door), doors.metrics_listener(args.metrics))
    return FINE


def _workers(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= 256:
        raise ValueError("it must be from 1 to 256")
    return int(text)
