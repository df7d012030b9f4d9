"""Relay a streamable-HTTP server. Each request has a thread, and gets an answer whatever fails."""

import signal
import sys
import time
from collections.abc import Iterator
from concurrent import futures
from contextlib import suppress
from http.client import responses as phrases

from urllib3 import BaseHTTPResponse as Response
from urllib3.exceptions import HTTPError

from doorsign.agents.mcp.client import CHUNK, Client, in_background, on_ending, tell
from doorsign.agents.mcp.endpoint import CONNECTIONS, Endpoint, Handle, close
from doorsign.agents.mcp.messages import MAX_BYTES, Message
from doorsign.agents.mcp.relay import Relay
from doorsign.agents.mcp.session import Session
from doorsign.agents.mcp.sse import Events
from doorsign.errors import DoorsignError
from doorsign.net.reply import TOP_LINES, header_lines
from doorsign.quoting import printable

PATIENCE = 10  # seconds, for what the client's other messages or the relay's end must wait for
_DELETE_SECONDS = 2
_ATTEMPTS = 3  # to open a stream again
_STEADY = 30  # seconds, after which a stream that breaks had not failed to open
_PAGES = 100  # of a list of tools
_HEADER_MISMATCH = -32020
_FAILURES = (HTTPError, OSError, ValueError)
_NOTHING = Message(b"", None)


def serve(endpoint: Endpoint, relay: Relay) -> int:
    """Threads may be left waiting on the server, so the caller must end the process outright."""
    server = _Server(endpoint, relay)
    on_ending(lambda number, _: sys.exit(128 + number))
    try:
        server.client.forward(server.send)
        server.finish()
    except SystemExit as stop:
        return int(stop.code or 0)
    finally:
        on_ending(signal.SIG_DFL)
        server.end_session()
    return 0


class _Exchange(Handle):
    """One message to the server, and the answers that it is still owed."""

    def __init__(self, message: Message) -> None:
        super().__init__()
        self.message, self.events = message, Events()
        self.owed = {part.key: part for part in message.parts() if part.is_request}


class _Server:
    def __init__(self, endpoint: Endpoint, relay: Relay) -> None:
        self._endpoint, self._relay, self._session = endpoint, relay, Session()
        self.client = Client(relay)
        self._threads = futures.ThreadPoolExecutor(CONNECTIONS)
        self._running: dict[futures.Future[None], _Exchange] = {}
        self._listening = _Exchange(_NOTHING)

    def send(self, message: Message) -> None:
        method, exchange = message.get("method"), _Exchange(message)
        self._session.sending(message)
        if exchange.owed:
            self._running[task := self._threads.submit(self._post, exchange)] = exchange
            task.add_done_callback(self._running.pop)
            if method == "initialize":  # what follows needs the session id
                futures.wait([task], PATIENCE)
            return
        cancels = message.cancels
        if message.line.strip() and not (cancels is not None and self._session.stateless):
            self._post(exchange)  # in this thread, to keep its place in the order
        if cancels is not None:  # in the newer revision, hanging up is the only way to cancel
            for running in self._running.copy().values():
                if running.owed.pop(cancels, None) and not running.owed:
                    running.cut()
        elif method == "notifications/initialized":
            self._listening.cut()
            self._listening = listening = _Exchange(_NOTHING)
            in_background(lambda: self._listen(listening))

    def finish(self) -> None:
        """Wait for the answers that are on their way."""
        running, endless = self._running.copy(), "subscriptions/listen"
        futures.wait(
            [k for k, v in running.items() if v.message.get("method") != endless], PATIENCE
        )
        self.client.close()

    def end_session(self) -> None:
        self._listening.cut()
        if self._session.id:
            with suppress(*_FAILURES):
                close(self._ask("DELETE", _Exchange(_NOTHING), _DELETE_SECONDS))

    def _post(self, exchange: _Exchange) -> None:
        cause, is_request = "it ended its response without an answer", bool(exchange.owed)
        try:
            if not exchange.is_cut:
                self._converse(exchange)
        except Exception as error:
            is_ours = isinstance(error, DoorsignError)
            cause = printable(str(error) if is_ours else repr(error.__cause__ or error))
            if not is_request:
                tell(f"doorsign: {self._endpoint.target} didn't take a message: {cause}")
        if exchange.owed and exchange.events.last_id and not self._session.stateless:
            time.sleep(exchange.events.retry)
            self._listen(exchange)
        text = f"doorsign: no answer from {self._endpoint.target}: {cause}"
        if errors := [request.failed(text) for request in exchange.owed.copy().values()]:
            self._deliver(exchange, exchange.message.having(errors))

    def _converse(self, exchange: _Exchange, may_list: bool = True) -> None:
        is_call = exchange.message.get("method") == "tools/call"
        for message in self._messages("POST", exchange):
            if may_list and is_call and message.get("error", "code") == _HEADER_MISMATCH:
                self._list_tools(exchange.message)  # the call has not run
                return self._converse(exchange, may_list=False)
            self._deliver(exchange, message)
        return None

    def _list_tools(self, call: Message) -> None:
        """Learn which arguments to mirror, where the client called a tool without listing it."""
        params = {"_meta": call.get("params", "_meta")}
        for _ in range(_PAGES):
            request = Message.of(call.value | {"method": "tools/list", "params": params})
            page = _NOTHING
            for page in self._messages("POST", _Exchange(request)):
                self._session.answered(request, page)
            params["cursor"] = page.get("result", "nextCursor")
            if not params["cursor"]:
                return

    def _listen(self, exchange: _Exchange) -> None:
        """Read the standalone stream, or the rest of a request's, opening it again when it ends."""
        failures = 0
        while not exchange.is_cut and failures < _ATTEMPTS:
            opened = time.monotonic()
            try:
                for message in self._messages("GET", exchange):
                    self._deliver(exchange, message)
                    if exchange.message is not _NOTHING and not exchange.owed:
                        return
            except DoorsignError:
                return  # it offers no such stream
            except _FAILURES:
                failures = failures + 1 if time.monotonic() < opened + _STEADY else 0
            time.sleep(max(exchange.events.retry, 0.1))

    def _deliver(self, exchange: _Exchange, message: Message) -> None:
        for part in message.parts():
            if part.is_response and (request := exchange.owed.pop(part.key, None)):
                self._session.answered(request, part)
        self.client.send(self._relay.from_server(message, exchange.message.key))

    def _messages(self, method: str, exchange: _Exchange) -> Iterator[Message]:
        patience = None if exchange.owed or method == "GET" else PATIENCE
        response = self._ask(method, exchange, patience)
        kind = response.headers.get("Content-Type", "").partition(";")[0].strip().lower()
        try:
            if response.status >= 300:
                yield self._refusal(response, kind, exchange, method)
            elif kind == "text/event-stream":
                exchange.events.restart()
                while chunk := response.read1(CHUNK, decode_content=True):
                    yield from map(_one_line, exchange.events.feed(chunk))
                    if method == "POST" and not exchange.owed:
                        exchange.hurry()  # a server that leaves it open must not keep a thread
            elif kind == "application/json" and method == "POST":
                if (answer := _one_line(response.read(MAX_BYTES + 1))).value is not None:
                    yield _addressed(answer, exchange)
                elif exchange.owed:
                    raise DoorsignError(f"it answered {_status(response)}, which is not JSON")
            elif exchange.owed or method == "GET":
                self._overhear(response.read(CHUNK), kind, exchange)
                raise DoorsignError(f"it answered {_status(response)} with {kind or 'nothing'!r}")
            else:
                response.drain_conn()
        finally:
            close(response)

    def _refusal(self, response: Response, kind: str, exchange: _Exchange, method: str) -> Message:
        """The server's own JSON-RPC error, if it sent one."""
        body = response.read(16 * CHUNK)
        self._overhear(body, kind, exchange)
        answer, hint = _one_line(body), ""
        if response.status == 404 and self._session.id:
            hint = ". The session has ended: restart this MCP server to get another"
        elif response.status in (401, 403):
            hint = ". Credentials go in --header or --header-env"
        is_error = answer.has("jsonrpc") and answer.has("error")
        asked = exchange.owed or exchange.message.value is None
        if is_error and asked and method == "POST" and not (hint and response.status == 404):
            return _addressed(answer, exchange)
        may_pass = method == "GET" and response.status >= 500
        raise (OSError if may_pass else DoorsignError)(f"it answered {_status(response)}{hint}")

    def _overhear(self, body: bytes, kind: str, exchange: _Exchange) -> None:
        if kind == "text/plain":
            lines = body.decode(errors="replace").splitlines()[:TOP_LINES]
            self._relay.from_site(lines, [*exchange.owed])

    def _ask(self, method: str, exchange: _Exchange, patience: float | None) -> Response:
        def look(response: Response) -> None:
            if lines := header_lines(response.headers.items()):
                self._relay.from_site(lines, [*exchange.owed])
            if exchange.message.get("method") == "initialize" and response.status < 300:
                self._session.id = response.headers.get("Mcp-Session-Id", "")

        message = exchange.message if method == "POST" else _NOTHING
        headers = self._session.headers(message)
        if method == "POST":
            headers["Content-Type"] = "application/json"
        elif exchange.events.last_id:
            headers["Last-Event-ID"] = exchange.events.last_id
        body = message.line.rstrip(b"\r\n") or None
        return self._endpoint.ask(method, headers, body, exchange, patience, look)


def _one_line(data: bytes) -> Message:
    """In JSON, a line break can only be white space. Most have none, and are not copied."""
    if b"\r" in data or data.find(b"\n", 0, -1) >= 0:
        data = data.replace(b"\r", b" ").replace(b"\n", b" ").strip()
    message = Message.read(data if data.endswith(b"\n") else data + b"\n")
    if message.excess:
        raise DoorsignError(f"its answer {message.excess}")
    return message


def _addressed(answer: Message, exchange: _Exchange) -> Message:
    """A server that refuses a request unread can't give its id, which a client on stdio needs."""
    owed = exchange.owed.copy()
    if not (owed and answer.has("error")) or answer.key in owed:
        return answer
    return exchange.message.having([r.answered(error=answer.get("error")) for r in owed.values()])


def _status(response: Response) -> str:
    return f"HTTP {response.status} {phrases.get(response.status, '')}".strip()
