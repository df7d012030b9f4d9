"""`doorsign kubernetes manifests`, `webhook` and `webhook-config`."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from doorsign.cli import FINE, common, doors
from doorsign.doors.kubernetes.named import Named
from doorsign.errors import DoorsignError

if TYPE_CHECKING:
    from doorsign.doors.kubernetes.manifests import Manifest


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Admission sees writes, exec and port-forward. It never sees reads."
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    command = common.subcommand(commands, "manifests", manifests)
    command.add_argument("--policy", type=Path, required=True, metavar="FILE", help="the policy")
    common.add_json(command)

    command = common.subcommand(commands, "webhook", webhook)
    doors.add_options(command)
    add = command.add_argument
    add("--listen", default="127.0.0.1:8443", metavar="HOST:PORT", help="(default: %(default)s)")
    add("--tls-cert", type=Path, required=True, metavar="FILE", help="reread when it changes")
    add("--tls-key", type=Path, required=True, metavar="FILE", help="its key")
    add("--own-namespace", metavar="NAME", help="the one that it runs in, which is exempt")
    add = command.add_mutually_exclusive_group().add_argument
    add("--client-ca", type=Path, metavar="FILE", help="take only callers that it has certified")
    add("--any-client", action="store_true", help="a firewall keeps all but the API server out")

    command = common.subcommand(commands, "webhook-config", webhook_config)
    named = common.explained(Named.parse)
    add = command.add_mutually_exclusive_group().add_argument
    add(
        "--service",
        type=named,
        default=Named("doorsign", "doorsign-webhook"),
        metavar="NAMESPACE/NAME",
        help="(default: %(default)s)",
    )
    add("--url", type=common.explained(_url), help="of a webhook outside the cluster")
    add = command.add_mutually_exclusive_group(required=True).add_argument
    add("--ca", type=Path, metavar="FILE", help="the issuer of the webhook's certificate")
    add("--ca-from", type=named, metavar="NAMESPACE/NAME", help="a cert-manager Certificate")
    common.add_json(command)


def manifests(args: argparse.Namespace) -> int:
    """print admission policies that give the signal, and need no pod"""
    from doorsign import policy
    from doorsign.doors.kubernetes.manifests import admission_policies

    return _print(admission_policies(policy.load(args.policy)), args)


def webhook_config(args: argparse.Namespace) -> int:
    """print the object that makes an API server call the webhook"""
    from doorsign.doors.kubernetes.manifests import registration

    return _print([registration(args.url or args.service, args.ca or args.ca_from)], args)


def webhook(args: argparse.Namespace) -> int:
    """answer admission requests, with ids, records, halts and grants"""
    import logging
    import signal

    from doorsign import policy
    from doorsign.audit import default_state_dir
    from doorsign.doors import daemon
    from doorsign.doors.kubernetes.review import Reviewer
    from doorsign.doors.kubernetes.webhook import Certificates, serving

    doors.log_to_stderr()
    daemon.raise_descriptor_limit()
    listener = daemon.listen(args.listen, "the webhook")
    host, port = listener.getsockname()[:2]
    if not (policy.client_address(host).is_loopback or args.client_ca or args.any_client):
        raise DoorsignError(
            f"whoever reaches {args.listen} could write audit records in any name: give "
            "--client-ca, or --any-client if a firewall lets only the API server in"
        )
    state_dir = args.state_dir or default_state_dir()
    reviewer = Reviewer(args.policy, state_dir, args.audit_to or (), args.own_namespace)
    certificates = Certificates(args.tls_cert, args.tls_key, args.client_ca)
    stop = {signal.SIGTERM, signal.SIGINT}
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # files are reread unasked
    signal.pthread_sigmask(signal.SIG_BLOCK, stop)  # before any thread starts
    metrics = daemon.listen(args.metrics, "metrics") if args.metrics else None
    with serving(reviewer, certificates, listener, metrics):
        logging.info("listening on %s:%d", f"[{host}]" if ":" in host else host, port)
        signal.sigwait(stop)
    return FINE


def _print(objects: list["Manifest"], args: argparse.Namespace) -> int:
    from doorsign.doors.kubernetes.manifests import render

    if args.json:
        common.print_json({"apiVersion": "v1", "kind": "List", "items": objects})
    else:
        print(render(objects), end="")
    return FINE


def _url(text: str) -> str:
    url = urlsplit(text)
    extras = url.path.strip("/") or url.query or url.fragment or "@" in url.netloc
    if url.scheme != "https" or not url.hostname or url.port == 0 or extras:
        raise ValueError("write it as https://HOST:PORT")
    return f"https://{url.netloc}/"
