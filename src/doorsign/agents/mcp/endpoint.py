"""Requests to one URL, which another thread can cut off. Its headers never go to another origin."""

import socket
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import unquote, urljoin
from urllib.request import getproxies, proxy_bypass

import urllib3
from urllib3 import BaseHTTPResponse as Response

from doorsign.errors import DoorsignError
from doorsign.quoting import printable
from doorsign.target import Target

CONNECTIONS = 200
CONNECT_SECONDS = 10
_REDIRECTS = 5
_NO_RETRIES = urllib3.Retry(False)  # a call may have run

_current = threading.local()  # urllib3 doesn't say which connection it has given to a request


class Handle:
    """Cuts off the requests that are made with it."""

    def __init__(self) -> None:
        self.is_cut = False
        self.connection: Any = None
        self.sock: socket.socket | None = None

    def cut(self) -> None:
        self.is_cut = True
        self._on_socket(lambda sock: socket.socket.shutdown(sock, socket.SHUT_RDWR))  # beneath TLS

    def hurry(self) -> None:
        """Wait only briefly for the rest of the response."""
        self._on_socket(lambda sock: sock.settimeout(1))

    def _on_socket(self, act: Callable[[socket.socket], None]) -> None:
        if self.sock and self.connection.handle is self:  # it may have gone to another request
            with suppress(OSError):
                act(self.sock)


class Endpoint:
    def __init__(self, url: str, headers: Mapping[str, str]) -> None:
        self.target = Target.parse(url)
        parts = urllib3.util.parse_url(url)
        self._url = parts._replace(auth=None, fragment=None).url
        self._headers = urllib3.HTTPHeaderDict(
            {"User-Agent": "doorsign-mcp", "Accept": "application/json, text/event-stream"}
            | urllib3.make_headers(basic_auth=parts.auth and unquote(parts.auth))
        )
        self._headers.update(headers)
        self._pool = _manager_for(self.target).connection_from_url(self._url)
        self._pool.ConnectionCls = _cuttable(self._pool.ConnectionCls)
        is_forwarded = self._pool.proxy and parts.scheme == "http"  # and not tunnelled
        self._origin = f"http://{parts.netloc}" if is_forwarded else ""
        self._path = parts.request_uri

    def ask(
        self,
        method: str,
        headers: Mapping[str, str],
        body: bytes | None,
        handle: Handle,
        patience: float | None,
        look: Callable[[Response], object],
    ) -> Response:
        """`look` sees each response's head, even a redirect's. The body is left to be read."""
        _current.handle, url, path = handle, self._url, self._path
        every = self._headers.copy()
        every.update(headers)
        for _ in range(_REDIRECTS):
            response = self._pool.urlopen(
                method,
                self._origin + path,
                assert_same_host=False,  # that is checked below
                redirect=False,
                body=body,
                headers=every,
                retries=_NO_RETRIES,
                preload_content=False,
                timeout=urllib3.Timeout(connect=patience or CONNECT_SECONDS, read=patience),
            )
            look(response)
            if not (location := response.get_redirect_location()):
                return response
            close(response)
            url = urljoin(url, location)
            if response.status not in (307, 308) or Target.parse(url)[:3] != self.target[:3]:
                place = printable(url.partition("?")[0], limit=200)
                raise DoorsignError(
                    f"its redirect ({response.status}) to {place!r} is not followed"
                )
            path = urllib3.util.parse_url(url).request_uri
        raise DoorsignError("it redirects too many times")


def close(response: Response) -> None:
    """The connection is kept only if the body was read to its end."""
    response.close()
    response.release_conn()


def _manager_for(target: Target) -> urllib3.PoolManager:
    proxy = getproxies().get(target.scheme)
    if not proxy or target.is_local or proxy_bypass(target.authority):
        return urllib3.PoolManager(maxsize=CONNECTIONS)
    parts = urllib3.util.parse_url(proxy if "://" in proxy else f"http://{proxy}")
    login = urllib3.make_headers(proxy_basic_auth=parts.auth and unquote(parts.auth))
    url = parts._replace(auth=None).url
    return urllib3.ProxyManager(url, proxy_headers=login, maxsize=CONNECTIONS)


def _cuttable(base: Any) -> Any:
    class Connection(base):  # type: ignore[misc]
        def request(self, *args: Any, **kwargs: Any) -> None:
            self.handle = _current.handle
            super().request(*args, **kwargs)
            self.handle.connection, self.handle.sock = self, self.sock
            if self.handle.is_cut:
                self.handle.cut()

    return Connection
