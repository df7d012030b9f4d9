"""Named secrets, which an agent can have sent but never see.

An agent gives two names. Addresses and expectations come only from the owner's settings, and the
answer is made only of the sentences here, the owner's names, and the names of our checks.
"""

import json
import logging
import socket
import struct
import sys
import threading
import time
from collections import deque
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from doorsign.attest import disclosures, exchange, listener
from doorsign.attest.asking import Answer
from doorsign.attest.collateral import Collateral
from doorsign.attest.expectations import Expectations
from doorsign.attest.transfer import Release, release
from doorsign.errors import DoorsignError
from doorsign.quoting import printable

PER_MINUTE = 60

_WORDS = {
    "released": "Disclosed: {to} proved that it is the expected enclave, and has received {name}.",
    "refused": "Not disclosed: {to} could not prove that it is the expected enclave"
    " (failed: {failures}). Nothing that it says can change this.",
    "unreachable": "Not disclosed: {to} gave no evidence in time.",
    "declined": "{to} proved that it is the expected enclave, but declined to keep {name}.",
    "unconfirmed": "{to} proved that it is the expected enclave, and {name} was sent sealed to it,"
    " but it did not confirm receipt.",
}

_log = logging.getLogger(__name__)  # which, unlike `print`, raises nothing on a full disk


@dataclass(frozen=True)
class Secret:
    content: bytes = field(repr=False)
    expect: Expectations
    recipients: Mapping[str, str]  # each name that an agent may give, and its address
    collateral: tuple[Path, ...] = ()  # read at each disclosure, since vendors renew it


class _Request(msgspec.Struct, forbid_unknown_fields=True):
    secret: str
    recipient: str


class Holder:
    def __init__(self, secrets: Mapping[str, Secret], log: Path | None = None) -> None:
        self._secrets, self._file = secrets, log

    def disclose(self, secret: str, recipient: str, uid: int | None = None) -> Answer:
        try:
            return self._disclose(secret, recipient, uid)
        except (OSError, DoorsignError) as error:
            _log.error("doorsign: sent nothing: %s", error)
            return Answer("unavailable", "Not disclosed: the holder has a fault. Tell the user.")

    def _disclose(self, name: str, to: str, uid: int | None) -> Answer:
        secret = self._secrets.get(name)
        if secret is None or to not in secret.recipients:
            self._record("unknown", uid, name, to)
            pairs = (f"{n} to {' or '.join(s.recipients)}" for n, s in self._secrets.items())
            return Answer("unknown", f"Not disclosed: the choices are {'; '.join(pairs)}.")
        address, collateral = secret.recipients[to], Collateral.load(*secret.collateral)
        self._record("asked", uid, name, to, address)  # or else nothing is sent
        result = release(secret.content, address, secret.expect, collateral, name=name)
        try:
            self._record(result.outcome, uid, name, to, address, result)
        except OSError as error:  # the agent must still hear what happened
            _log.error("doorsign: can't record that %s was %s: %s", name, result.outcome, error)
        failures = () if result.verification is None else result.verification.failures
        text = _WORDS[result.outcome].format(name=name, to=to, failures=", ".join(failures))
        if result.verification and result.verification.platform == "simulated":
            text += " The enclave is simulated."
        return Answer(result.outcome, text)

    def _record(
        self,
        event: str,
        uid: int | None,
        name: str,
        to: str,
        address: str = "",
        result: Release | None = None,
    ) -> None:
        if self._file is None:
            return
        names = printable(name, 64), printable(to, 64)
        entry = disclosures.Entry(1, datetime.now(UTC), event, uid, *names, address)
        if result is not None:
            entry.signer = result.signer.hex()
            entry.faults = [result.problem] if result.problem else []
            if (found := result.verification) is not None:
                entry.platform = found.platform
                entry.faults += [f"{n}: {why}" for n, how, why in found.checks if how == "failed"]
        disclosures.append(self._file, entry)

    @contextmanager
    def listening(
        self, path: Path, uids: Collection[int], per_minute: int = PER_MINUTE
    ) -> Iterator[None]:
        """Answer these users on a Unix socket, while the block runs."""
        recent: dict[int, deque[float]] = {}
        lock = threading.Lock()

        def has_room(uid: int) -> bool:
            with lock:
                times, now = recent.setdefault(uid, deque(maxlen=per_minute)), time.monotonic()
                if len(times) == per_minute and now - times[0] < 60:
                    return False
                times.append(now)
                return True

        def talk(line: listener.Caller) -> None:
            request, uid = exchange.decode(line.receive(limit=4096), _Request), _peer(line.socket)
            line.admit()
            if not has_room(uid):
                answer = Answer("busy", "Not disclosed: too many requests. Wait a minute.")
            elif uid not in uids:
                self._record("forbidden", uid, request.secret, request.recipient)
                answer = Answer("forbidden", "Not disclosed: this user may not ask.")
            else:
                answer = self.disclose(request.secret, request.recipient, uid)
            line.allow(5)
            line.send(json.dumps(answer._asdict()).encode())

        with listener.listening(f"unix:{path}", talk):
            path.chmod(0o666)  # the kernel says who is asking
            yield


def _peer(sock: socket.socket) -> int:
    """The uid is the second field of Linux's `ucred`, and of the `xucred` of macOS."""
    option = (socket.SOL_SOCKET, socket.SO_PEERCRED) if sys.platform == "linux" else (0, 1)
    return int(struct.unpack_from("II", sock.getsockopt(*option, 128))[1])
