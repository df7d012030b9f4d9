"""paramiko. It keeps the banner, and shows it to nobody."""

from typing import Any

from doorsign.drivers.sign import Sign, url_of
from doorsign.errors import DoorsignError


def listen(client: Any, url: str | None = None) -> Sign:
    """The banner that an SSHClient or a Transport got.

    paramiko forgets the host's name. Without `url`, the signal binds to its address.
    """
    transport = client.get_transport() if hasattr(client, "get_transport") else client
    if not (transport and transport.is_active()):
        raise DoorsignError("the client is not connected: call listen after connect")
    host, port, *_ = transport.getpeername()
    return Sign(url or url_of("ssh", host, port, transport.get_username()), transport.get_banner())
