"""asyncssh. It drops the banner, unless the client was made to keep it."""

from asyncssh import SSHClientConnection

from doorsign.drivers.sign import Sign, url_of
from doorsign.errors import DoorsignError
from doorsign.probe.ssh import BannerReader

__all__ = ["BannerReader", "listen"]


def listen(connection: SSHClientConnection, url: str | None = None) -> Sign:
    """The banner of a connection that was made with `client_factory=BannerReader`."""
    if not isinstance(client := connection.get_owner(), BannerReader):
        raise DoorsignError("listen needs an open connection with client_factory=BannerReader")
    host, port, user = map(connection.get_extra_info, ("host", "port", "username"))
    return Sign(url or url_of("ssh", host, port, user), client.banners)
