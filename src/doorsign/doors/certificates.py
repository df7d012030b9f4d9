"""A door's PEM files. Each is read before OpenSSL does, which sets no limit and names no file."""

import re
import ssl
from base64 import b64decode
from pathlib import Path
from typing import NamedTuple

from doorsign import files
from doorsign.errors import DoorsignError

MAX_PEM = 1 << 20

_PEM = re.compile(rb"-----BEGIN CERTIFICATE-----([^-]+)-----END CERTIFICATE-----")


class Identity(NamedTuple):
    context: ssl.SSLContext  # a server's
    certificate: bytes  # the one that it shows, in DER


def read(file: Path, limit: int = MAX_PEM) -> list[bytes]:
    """Its certificates, in DER, and no key that is beside them."""
    if not (blocks := _PEM.findall(files.content(file, limit))):
        raise DoorsignError(f"{file} holds no PEM certificate")
    try:
        found = list(map(b64decode, blocks))
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=b"".join(found))
    except (ssl.SSLError, ValueError):
        raise DoorsignError(f"{file} holds a damaged certificate: copy it again") from None
    return found


def issuers(file: Path) -> bytes:
    """For a context's `cadata`."""
    return b"".join(read(file))


def identity(certificate: Path, key: Path) -> Identity:
    leaf, context = read(certificate)[0], ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    files.content(key, MAX_PEM)
    try:
        context.load_cert_chain(certificate, key, password="")
    except OSError as error:
        raise DoorsignError(
            f"can't use {certificate} with the key {key}: both must be whole, unencrypted PEM, "
            f"and they must match ({error})"
        ) from None
    return Identity(context, leaf)
