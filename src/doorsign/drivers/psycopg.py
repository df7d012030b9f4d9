"""psycopg 3, sync and async. It drops a notice that comes during login."""

from typing import Any

from psycopg import AsyncConnection, Connection
from psycopg.errors import Diagnostic

from doorsign.drivers.sign import Sign, url_of
from doorsign.pgwire import SIGNAL_PARAMETER


def listen(connection: Connection[Any] | AsyncConnection[Any], url: str | None = None) -> Sign:
    """What the proxy said at login, and each notice from now on. It sends nothing."""
    info = connection.info
    url = url or url_of("postgres", info.host, info.port, info.user)
    sign = Sign(url, info.parameter_status(SIGNAL_PARAMETER))

    def hear(notice: Diagnostic) -> None:
        sign.hear(notice.message_primary)

    connection.add_notice_handler(hear)
    sign.stop_listening = lambda: connection.remove_notice_handler(hear)
    return sign
