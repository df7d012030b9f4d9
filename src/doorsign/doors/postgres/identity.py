"""The proxy's own certificate, and the issuers that it trusts for the server's."""

import re
import ssl
from pathlib import Path
from typing import NamedTuple

from doorsign import pgwire
from doorsign.errors import DoorsignError

MAX_PEM = 1 << 20

_PEM = re.compile(rb"-----BEGIN CERTIFICATE-----.+?-----END CERTIFICATE-----", re.DOTALL)


class Identity(NamedTuple):
    context: ssl.SSLContext
    certificate: bytes  # DER


def load_identity(certificate: Path, key: Path) -> Identity:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.set_alpn_protocols([pgwire.ALPN])
    context.num_tickets = 0  # PostgreSQL resumes no sessions, so its clients expect none
    leaf = _PEM.search(_read(certificate))
    if not leaf:
        raise DoorsignError(f"{certificate} holds no PEM certificate")
    _read(key)
    try:
        context.load_cert_chain(certificate, key, password="")
    except OSError as error:
        raise DoorsignError(
            f"can't use {certificate} with the key {key}: both must be whole, unencrypted PEM, "
            f"and they must match ({error})"
        ) from None
    return Identity(context, ssl.PEM_cert_to_DER_cert(leaf[0].decode()))


def verifying_context(issuers: Path | None) -> ssl.SSLContext:
    """Without a file, the issuers are the system's."""
    if issuers:
        _read(issuers)
    try:
        context = ssl.create_default_context(cafile=issuers)
    except OSError as error:
        raise DoorsignError(f"can't read {issuers} as PEM: {error}") from None
    # As libpq does: strict checking refuses the certificates of PostgreSQL's own manual.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context


def _read(file: Path) -> bytes:
    """Before OpenSSL does, which sets no limit and doesn't name a file that it can't open."""
    with file.open("rb") as stream:
        if len(content := stream.read(MAX_PEM + 1)) > MAX_PEM:
            raise DoorsignError(f"{file} is over {MAX_PEM >> 20} MiB, the limit for a PEM file")
    return content
