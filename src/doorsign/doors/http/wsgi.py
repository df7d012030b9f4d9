"""The signal on a WSGI application (PEP 3333)."""

import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any
from wsgiref.types import StartResponse, WSGIEnvironment

from doorsign.doors.http import caching
from doorsign.doors.http.caching import Headers
from doorsign.doors.http.marking import SERVER_ERROR, Marking, text_headers
from doorsign.doors.http.site import READ, Memory, Site


class WSGIMiddleware(Site):
    """Puts the Recuse Signal on each response of `app`."""

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        get, memory = environ.get, self._memory
        user = self._name(environ) if self._user else None
        key = (
            get("REMOTE_ADDR"),
            (place := memory.place) and place(_path(environ)),
            user,
            get("HTTP_AUTHORIZATION"),  # and the rest of READ, in its order
            get("HTTP_SIGNATURE_AGENT"),
            get("HTTP_USER_AGENT"),
            get("HTTP_X_FORWARDED_FOR"),
        )
        marking = memory.get(key) or self._meet(memory, key, environ, user)
        response = _Response(start_response, marking)
        if marking.refusal:
            response.say("403 Forbidden", marking.refusal)
            return [] if get("REQUEST_METHOD") == "HEAD" else [marking.refusal.encode()]
        if marking.delay:
            time.sleep(marking.delay)
        try:
            body: Iterable[bytes] = self.app(environ, response.start)
        except Exception as error:
            if "werkzeug.socket" in environ:  # `flask run`, whose debugger wants it
                raise
            return response.failed(error)
        if response.is_small or type(body) in (list, get("wsgi.file_wrapper")):
            response.begin()
            return body  # the server has quick ways with these
        return _Stream(body, self._parts(body, response, marking))

    def _parts(
        self, body: Iterable[bytes], response: "_Response", marking: Marking
    ) -> Iterator[bytes]:
        try:
            for part in body:
                self._check_stream(marking)
                response.begin()
                yield part
            response.begin()
        except Exception as error:
            yield from response.failed(error)

    def _meet(
        self, memory: Memory, key: Any, environ: WSGIEnvironment, user: str | None
    ) -> Marking:
        found = dict(zip(READ, (value or "" for value in key[3:]), strict=True))
        port = str(environ.get("SERVER_PORT"))
        server = (environ.get("SERVER_NAME", ""), int(port) if port.isdecimal() else 0)
        return self._mark(memory, key, found, user, key[0], _path(environ), server)


def _path(environ: WSGIEnvironment) -> str:
    raw: str = environ.get("SCRIPT_NAME", "") + environ.get("PATH_INFO", "")
    return raw.encode("latin-1", "replace").decode(errors="replace")


class _Stream:
    """The server must be able to close the application's body, even one that it never reads."""

    def __init__(self, body: Iterable[bytes], parts: Iterator[bytes]) -> None:
        self._parts = parts
        self.close = getattr(body, "close", lambda: None)

    def __iter__(self) -> Iterator[bytes]:
        return self._parts


class _Response:
    """The headers go to the server with the body. Until then, an error can replace them."""

    __slots__ = ("_head", "_marking", "_start_response", "_write", "is_small")

    def __init__(self, start_response: StartResponse, marking: Marking) -> None:
        self._start_response, self._marking = start_response, marking
        self._head: tuple[str, Headers] | None = None
        self._write: Callable[[bytes], object] | None = None
        self.is_small = False

    def start(self, status: str, headers: Headers, exc_info: Any = None) -> Callable[[bytes], None]:
        if self._write:  # it is for the server to raise
            self._start_response(status, headers, exc_info)
        marked = [*headers, *self._marking.added]
        for name, value in headers:
            if (name := name.lower()) == "content-length":
                self.is_small = len(str(value)) < 6  # under 100 kB
            elif name in caching.NAMES:
                marked = self._marking.applied([*headers])
        self._head = (status, marked)
        return self.write

    def begin(self) -> None:
        if self._head:
            head, self._head = self._head, None
            self._write = self._start_response(*head)

    def write(self, data: bytes) -> None:
        self.begin()
        assert self._write
        self._write(data)

    def say(self, status: str, text: str) -> None:
        self.start(status, text_headers(text))
        self.begin()

    def failed(self, error: Exception) -> Iterator[bytes]:
        """The server's own 500 would have no signal. The error still reaches it afterwards."""
        if not self._write:
            self.say("500 Internal Server Error", SERVER_ERROR)
            yield SERVER_ERROR.encode()
        raise error
