"""A site's pages and its certificate, straight from an address that is already known.

It resolves no name and uses no proxy.
"""

import socket
from collections.abc import Sequence
from typing import TYPE_CHECKING

from w3lib.encoding import html_to_unicode

from doorsign.classify.observation import Certificate, Response
from doorsign.net.dial import Deadline, connect
from doorsign.net.http import Get
from doorsign.net.reply import header
from doorsign.target import AGENT_PREFIX, Target

if TYPE_CHECKING:
    from ssl import SSLContext, SSLSocket

_HEADERS = {
    "User-Agent": f"Mozilla/5.0 (compatible; doorsign-classify; {AGENT_PREFIX})",
    "Accept": "text/html,*/*;q=0.8",
    "Accept-Encoding": "gzip",
}


class Transport:
    """All of its requests share one deadline, and go to the first address that answers."""

    def __init__(self, addresses: Sequence[str], timeout: float) -> None:
        self._addresses, self._deadline = addresses, Deadline(timeout)
        self._context: SSLContext | None = None

    def get(self, target: Target) -> Response:
        """Raises OSError."""
        tls = self._connect_tls(target) if target.scheme == "https" else None
        with tls or self._connect(target) as sock:
            certificate = _certificate(tls) if tls else None
            get = Get(sock, target, _HEADERS, self._deadline)
            body = b"".join(get.body())
        _, text = html_to_unicode(header(get.headers, "content-type"), body)
        return Response(get.status, get.headers, text, certificate, get.failure)

    def _connect(self, target: Target) -> socket.socket:
        sock = connect(self._addresses, target.port, self._deadline)
        self._addresses = sock.getpeername()[:1]
        return sock

    def _connect_tls(self, target: Target) -> "SSLSocket":
        """A certificate that doesn't verify is evidence too, so it then connects without."""
        import ssl

        context = self._context = self._context or ssl.create_default_context()
        try:
            with self._connect(target) as sock:  # TLS takes it over
                sock.settimeout(self._deadline.left())
                return context.wrap_socket(sock, server_hostname=target.host)
        except ssl.SSLCertVerificationError:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        return self._connect_tls(target)


def _certificate(sock: "SSLSocket") -> Certificate:
    from cryptography import x509

    def fields(name: x509.Name, *kinds: x509.ObjectIdentifier) -> list[str]:
        return [str(each.value) for kind in kinds for each in name.get_attributes_for_oid(kind)]

    common, organization = x509.NameOID.COMMON_NAME, x509.NameOID.ORGANIZATION_NAME
    verified = sock.context.check_hostname
    try:
        parsed = x509.load_der_x509_certificate(sock.getpeercert(binary_form=True) or b"")
        names = fields(parsed.subject, common)
        for extension in parsed.extensions:
            if isinstance(extension.value, x509.SubjectAlternativeName):
                names += extension.value.get_values_for_type(x509.DNSName)
        issuer = " ".join(fields(parsed.issuer, organization, common))
        owner = " ".join(fields(parsed.subject, organization))
    except Exception:  # a device's certificate may break rules that OpenSSL doesn't hold it to
        return Certificate((), "", verified)
    return Certificate(tuple(dict.fromkeys(names)), issuer, verified, owner)
