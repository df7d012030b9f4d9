"""asyncpg. It drops a notice that comes during login."""

from typing import Any

from doorsign.drivers.sign import Sign, url_of
from doorsign.pgwire import SIGNAL_PARAMETER


def listen(connection: Any, url: str | None = None) -> Sign:
    """What the proxy said at login, and each notice from now on. It sends nothing."""
    if not url:
        address = connection._addr  # nothing public has it
        if isinstance(address, str):  # FOLDER/.s.PGSQL.PORT
            address = address, int(address.rpartition(".")[2])
        url = url_of("postgres", address[0], address[1], connection._params.user)
    sign = Sign(url, getattr(connection.get_settings(), SIGNAL_PARAMETER, None))

    def hear(_: object, notice: Any) -> None:
        sign.hear(notice.message)

    connection.add_log_listener(hear)
    sign.stop_listening = lambda: connection.remove_log_listener(hear)
    return sign
