"""`doorsign grant`."""

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from doorsign.cli import FINE, common
from doorsign.errors import DoorsignError

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

MAX_KEY = 1 << 16

_NEW_KEY = "`ssh-keygen -t ed25519 -f FILE` makes one"
_MISTAKES = {
    b"ssh-ed25519 AAAA": "that is its public half, so give the file without .pub",
    b"PuTTY-User-Key-File": "export it from PuTTYgen as an OpenSSH key",
    b"K\0E\0Y": "it looks like UTF-16, so save it as UTF-8",
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "Prints a token. Whoever runs the agent hands it to `doorsign guard allow`. For a door that"
        " refuses agents, also hand it to `doorsign grants add` there."
    )
    add = parser.add_argument
    add("--key", type=Path, required=True, metavar="FILE", help="an owner's Ed25519 private key")
    add("--user", required=True, help="the login name that it is for")
    add("--target", action="append", required=True, metavar="URL", help="may be repeated")
    add(
        "--for",
        dest="seconds",
        type=common.duration,
        default=3600,
        metavar="TIME",
        help="at most 1d (default: 1h)",
    )
    add("--why", "--reason", required=True, metavar="TEXT", help="it goes into the door's log")
    common.add_json(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from doorsign import grants

    token = grants.sign(private_key(args.key), args.user, args.target, args.seconds, args.why)
    grant = grants.read(token)
    if args.json:
        common.print_json({"token": token, **grant.terms})
    else:
        print(token)
        print(grant, file=sys.stderr)
    return FINE


def private_key(path: Path) -> "Ed25519PrivateKey":
    import getpass

    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives import serialization
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

    from doorsign import files

    data = files.content(path.expanduser(), MAX_KEY)
    data = b"\n".join(line.strip() for line in data.splitlines())  # as if it had not been pasted
    is_openssh = b"OPENSSH PRIVATE KEY" in data
    load = serialization.load_ssh_private_key if is_openssh else serialization.load_pem_private_key
    try:
        key = load(data, None)
    except TypeError:
        try:
            key = load(data, getpass.getpass(f"Passphrase for {path}: ").encode())
        except (ValueError, TypeError, EOFError):
            raise DoorsignError(f"that is not the passphrase of {path}") from None
        except UnsupportedAlgorithm:
            key = None
    except (ValueError, UnsupportedAlgorithm):
        key = None
    if isinstance(key, Ed25519PrivateKey):
        return key
    fix = next((fix for mark, fix in _MISTAKES.items() if mark in data), _NEW_KEY)
    raise DoorsignError(f"{path} is not an Ed25519 private key: {fix}")
