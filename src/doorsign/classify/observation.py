"""What one look at a site found. All of its text is the site's: clean it before showing it."""

from ipaddress import ip_network
from typing import NamedTuple

from doorsign.net.dial import is_loopback, unmapped
from doorsign.net.reply import TOP_BYTES, Headers, body_signals, header, header_signals
from doorsign.signal import Signal
from doorsign.target import Target

_PRIVATE = ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "fc00::/7")


class Place(NamedTuple):
    """Where a name and a port lead."""

    addresses: tuple[str, ...] = ()
    mapped: bool = False  # by the hosts file or by `resolve`, so the name proves nothing
    tunnel: str = ""  # where the port leads, if that is off this machine
    listener: str = ""  # changes when another server takes a local port

    @property
    def is_loopback(self) -> bool:
        return bool(self.addresses) and all(map(is_loopback, self.addresses))

    @property
    def is_private(self) -> bool:
        """On this machine, or on a private network."""
        return bool(self.addresses) and all(
            is_loopback(each) or any(unmapped(each) in ip_network(net) for net in _PRIVATE)
            for each in self.addresses
        )


class Certificate(NamedTuple):
    names: tuple[str, ...]
    issuer: str
    verified: bool  # for the name that was asked for, by this machine's authorities
    organization: str = ""


class Response(NamedTuple):
    status: int
    headers: Headers
    body: str
    certificate: Certificate | None = None
    failure: str = ""  # why the body ended early

    @property
    def is_redirect(self) -> bool:
        return 300 <= self.status < 400

    @property
    def signals(self) -> list[Signal]:
        top = self.body[:TOP_BYTES].encode(errors="replace")
        return header_signals(self.headers) or body_signals(self.headers, [top])

    def header(self, name: str) -> str:
        return header(self.headers, name)


class Observation(NamedTuple):
    target: Target
    place: Place
    pages: tuple[Response, ...] = ()  # redirects too
    security_txt: str = ""
    leaves_for: tuple[str, ...] = ()  # the URLs of redirects that weren't followed
    failure: str = ""  # why a page couldn't be had, or not all of it

    @property
    def certificate(self) -> Certificate | None:
        return next((page.certificate for page in self.pages if page.certificate), None)

    @property
    def signals(self) -> list[Signal]:
        return [signal for page in self.pages for signal in page.signals if signal.in_force()]
