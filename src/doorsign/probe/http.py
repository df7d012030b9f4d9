"""HTTP: one GET. The header wins over the first lines of a plain text body."""

import socket

from doorsign.net.dial import Deadline
from doorsign.net.http import Get
from doorsign.net.reply import body_signals, header_signals
from doorsign.probe.answer import Answer
from doorsign.target import AGENT_PREFIX, Target


def ask(sock: socket.socket, target: Target, as_agent: bool, deadline: Deadline) -> Answer:
    if target.scheme == "https":
        import ssl

        context = ssl.create_default_context()
        sock.settimeout(deadline.left())  # which holds for the whole handshake
        sock = context.wrap_socket(sock, server_hostname=target.host)
    with sock:
        agent = f"{AGENT_PREFIX} " * as_agent + "doorsign-probe"
        get = Get(sock, target, {"User-Agent": agent}, deadline)
        if signals := header_signals(get.headers):
            return Answer.known(signals, "the header")
        if signals := body_signals(get.headers, get.body()):
            return Answer.known(signals, "the body")
    if get.failure:
        return Answer.unknown(f"the body's first lines can't be read: {get.failure}")
    if 300 <= get.status < 400 or get.status in (401, 407) or get.status >= 500:
        return Answer.unknown(f"the answer is a {get.status}, and what lies behind it may differ")
    return Answer.known([], "the response")
