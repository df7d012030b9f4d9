"""The enclave's side: one negotiation, between the two keys in the charter.

Once a brief is in, nothing is logged and no exception is shown, since either could quote it. The
answer leaves when the charter's time is up and never sooner: an agent that could choose the moment
could spell out the invention with it. The terms are signed only then, too, since they are dated,
and the host may see the request for their evidence.
"""

import select
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

from doorsign import attest, grants
from doorsign.attest import exchange, listener, memory, sealing
from doorsign.attest.defaults import DEADLINE
from doorsign.errors import DoorsignError
from doorsign.zone import protocol, terms
from doorsign.zone.bargaining import bargain
from doorsign.zone.brief import Brief
from doorsign.zone.charter import OTHER, Charter, Role
from doorsign.zone.model import Model


class _Seat(NamedTuple):
    brief: Brief
    key: bytes
    line: listener.Caller
    session: exchange.Session

    @property
    def has_left(self) -> bool:
        """A party that waits says nothing, so anything to read is the connection's end."""
        return bool(select.select([self.line.socket], [], [], 0)[0])

    def tell(self, reply: bytes) -> None:
        self.line.allow(DEADLINE)
        self.line.send(self.session.receipt(reply))


class Zone:
    """Give it a process of its own: the end of that process is what erases the briefs."""

    def __init__(
        self,
        charter: Charter,
        enclave: attest.Enclave,
        collateral: Sequence[bytes] = (),
        *,
        api_key: str = "",
    ) -> None:
        self._charter, self._recipient = charter, attest.Recipient(enclave, collateral)
        exchange.trial(self._recipient)
        self._model = Model(charter.model_url, charter.model, api_key)
        self._model.check(max(charter.seconds, DEADLINE))
        self._seats: dict[Role, _Seat] = {}
        self._has_begun = False
        self._seating = threading.Condition()

    def run(self, address: str, ready: Callable[[str], object] = print) -> None:
        """`ready` gets the address, with its port. The caller never learns the ending."""
        if self._has_begun:
            raise DoorsignError("a zone holds one negotiation")
        memory.forbid_core_dumps()
        with listener.listening(address, self._talk) as listening:
            try:
                ready(listening)
                seats = self._gather()
                price = self._negotiate(seats) if _all_there(seats) else None
                _deliver(seats, self._sign(price, seats) if price and _all_there(seats) else None)
            finally:
                with self._seating:
                    self._has_begun, self._seats = True, {}
                    self._seating.notify_all()

    def _talk(self, line: listener.Caller) -> None:
        with suppress(Exception):
            session = exchange.Session(self._recipient, line.receive(exchange.MAX_HELLO))
            charter = exchange.encode(self._charter)
            signature = self._recipient.sign(protocol.CHARTER + charter)
            line.send(exchange.encode(protocol.Welcome(session.offer, charter, signature)))
            opened = session.open(line.receive(exchange.MAX_SEALED)).secret
            given = exchange.decode(opened, protocol.Application)
            brief, key = given.brief, given.key
            applying = protocol.applying(session.offer, brief)
            has_key = sealing.is_signed(key, given.signature, applying)
            is_party = has_key and not brief.objections(self._charter, grants.fingerprint(key))
            if not (is_party and self._sit(_Seat(brief, key, line, session))):
                line.send(session.receipt(None))

    def _sit(self, seat: _Seat) -> bool:
        """Whether it got the seat. It returns, and the connection ends, when the seat is lost."""
        role = seat.brief.role
        seat.line.admit()
        with self._seating:
            if self._has_begun or (role in self._seats and not self._seats[role].has_left):
                return False
            seat.tell(b"")
            self._seats[role] = seat
            self._seating.notify_all()
            return self._seating.wait_for(lambda: self._seats.get(role) is not seat)

    def _gather(self) -> dict[Role, _Seat]:
        with self._seating:
            self._seating.wait_for(lambda: self._seats)
            self._seating.wait_for(lambda: _all_there(self._seats), self._charter.wait)
            self._has_begun = True
            return dict(self._seats)

    def _negotiate(self, seats: dict[Role, _Seat]) -> int | None:
        """The price, if there is one when the time is up."""
        briefs = {role: seat.brief for role, seat in seats.items()}
        deadline, prices = time.monotonic() + self._charter.seconds, []

        def ask(system: str, prompt: str) -> str:
            if (left := deadline - time.monotonic()) <= 0:
                raise TimeoutError
            return self._model.ask(system, prompt, left)

        def work() -> None:
            with suppress(BaseException):
                prices.append(bargain(briefs, self._charter.rounds, ask))

        threading.Thread(target=work, daemon=True).start()
        time.sleep(max(deadline - time.monotonic(), 0))
        return next(iter(prices), None)

    def _sign(self, price: int, seats: dict[Role, _Seat]) -> bytes | None:
        """An encoded Deal, unless the enclave fails."""
        invention = seats["inventor"].brief.invention
        with suppress(Exception):
            signed = terms.sign(price, invention, self._charter, self._recipient)
            return exchange.encode(terms.Deal(signed, invention))
        return None


def _all_there(seats: dict[Role, _Seat]) -> bool:
    return sum(not seat.has_left for seat in seats.values()) == len(OTHER)


def _deliver(seats: dict[Role, _Seat], deal: bytes | None) -> None:
    """The invention can't be taken back, so it goes only once the inventor holds the terms."""
    is_held = False
    if inventor := seats.get("inventor"):
        with suppress(Exception):
            inventor.tell(deal or protocol.NO_DEAL)
            if deal:
                signature = inventor.line.receive(limit=1024)
                is_held = sealing.is_signed(inventor.key, signature, protocol.acknowledging(deal))
    if investor := seats.get("investor"):
        with suppress(Exception):
            investor.tell(deal if deal and is_held else protocol.NO_DEAL)
