"""The proxy's own certificate."""

import re
import ssl
from pathlib import Path
from typing import NamedTuple

from doorsign import pgwire
from doorsign.errors import DoorsignError

_PEM = re.compile(rb"-----BEGIN CERTIFICATE-----.+?-----END CERTIFICATE-----", re.DOTALL)


class Identity(NamedTuple):
    context: ssl.SSLContext
    certificate: bytes  # DER


def load_identity(certificate: Path, key: Path) -> Identity:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.set_alpn_protocols([pgwire.ALPN])
    context.num_tickets = 0  # PostgreSQL resumes no sessions, so its clients expect none
    leaf = _PEM.search(certificate.read_bytes())
    if not leaf:
        raise DoorsignError(f"{certificate} holds no PEM certificate")
    try:
        context.load_cert_chain(certificate, key, password="")
    except OSError as error:
        raise DoorsignError(
            f"can't use {key} as the key of {certificate}; it must be readable, unencrypted PEM, "
            f"and match ({error})"
        ) from None
    return Identity(context, ssl.PEM_cert_to_DER_cert(leaf[0].decode()))
