"""A stand-in for a model, for the demonstration. It is arithmetic behind an OpenAI-style API."""

import json
from collections.abc import Callable
from contextlib import AbstractContextManager
from http import client
from typing import Any

from doorsign.attest import listener

State = dict[str, Any]  # as `bargain` shows it to an agent


def haggle(state: State) -> dict[str, object]:
    """Open half as far again from the limit, and concede evenly."""
    side = 1 if state["you"] == "inventor" else -1
    left = (state["last_round"] - state["round"] + 1) / state["last_round"]
    price, theirs = round(state["your_limit"] * (1 + side * left / 2)), state["their_offer"]
    if theirs is not None and side * (theirs - price) >= 0:
        return {"action": "accept"}
    return {"action": "offer", "price": price}


def completion(text: str) -> bytes:
    return json.dumps({"choices": [{"message": {"role": "assistant", "content": text}}]}).encode()


def response(body: bytes, status: str = "200 OK") -> bytes:
    return f"HTTP/1.1 {status}\r\nContent-Length: {len(body)}\r\n\r\n".encode() + body


def serving(address: str, answer: Callable[[State], bytes]) -> AbstractContextManager[str]:
    """`answer` returns a whole HTTP response. It is not shown the trial request, which is empty."""

    def talk(line: listener.Caller) -> None:
        with line.socket.makefile("rb") as stream:
            stream.readline()
            request = json.loads(stream.read(int(client.parse_headers(stream)["Content-Length"])))
        state = json.loads(request["messages"][-1]["content"])
        line.admit()
        line.socket.sendall(answer(state) if state else response(completion("OK")))

    return listener.listening(address, talk)
