"""A session from its startup packet to its first query, as bytes in and bytes out.

Invariants:
- Nothing but authentication messages reaches the server until the session is admitted, so a query
  sent along with the startup packet can't outrun a refusal.
- Whatever doorsign adds goes between two of the server's messages.
- A refusal ends the session. Failing one statement would let the next run out of its transaction.
"""

from dataclasses import replace
from enum import Enum, auto

from doorsign import pgwire
from doorsign.doors.door import Door
from doorsign.doors.postgres.refusals import Refusals
from doorsign.doors.session import Session
from doorsign.policy import Visit
from doorsign.policy.conditions import Address, declares_agent

MAX_PASSWORD = 65_539  # the server's own limit for a token, and the length word
MAX_EARLY = 1 << 18  # what a client may send before the server is ready
MAX_SERVER_MESSAGE = 1 << 24

NO_PASSWORD = "doorsign refused a login that the server accepted without a password"


class Stage(Enum):
    LOGIN = auto()
    IDLE = auto()  # ready, with a signal to repeat at the first query
    ASKED = auto()  # the first query is under way
    RELAY = auto()
    REFUSED = auto()


def visit_from(
    parameters: dict[str, str], address: Address | None, server: tuple[str, int] | None = None
) -> Visit:
    user = pgwire.name(parameters.get("user", ""))
    database = pgwire.name(parameters.get("database", "")) or user
    visit = Visit("postgres", user, address, database, server=server)
    return _named(visit, parameters.get("application_name", ""))


def _named(visit: Visit, application: str) -> Visit:
    if (name := pgwire.name(application) or None) == visit.application:
        return visit
    return replace(visit, application=name, agent=declares_agent(application))


class Login:
    """Feed it what arrives, and send on what it leaves in `to_client` and `to_server`."""

    def __init__(
        self,
        door: Door,
        refusals: Refusals,
        visit: Visit,
        *,
        client_tls: bool,
        seen_as_itself: bool,
    ) -> None:
        """`seen_as_itself`: the server would see this client as it sees the proxy."""
        self.stage = Stage.LOGIN
        self.session: Session | None = None  # once the server is ready
        self.cancel_key = b""
        self.to_client, self.to_server = bytearray(), bytearray()
        self._from_client, self._from_server = bytearray(), bytearray()
        self._door, self._refusals, self._visit = door, refusals, visit
        self._client_tls = client_tls
        self._may_enter = seen_as_itself

    @property
    def holds_a_query(self) -> bool:
        return self.stage is Stage.LOGIN and bytes(self._from_client[:1]) not in (b"", b"p")

    def from_client(self, data: bytes) -> None:
        self._from_client += data
        if self.stage is Stage.LOGIN:
            while self._from_client.startswith(b"p") and (
                password := pgwire.take_message(self._from_client, MAX_PASSWORD)
            ):
                self.to_server += pgwire.message(*password)
            if len(self._from_client) > MAX_EARLY:
                raise pgwire.ProtocolError(f"over {MAX_EARLY} bytes were sent before login ended")
        elif self.session and self.stage is Stage.IDLE and self._from_client:
            if self._from_client.startswith(b"X"):  # Terminate: it withdrew
                self._relay(Stage.RELAY)
            else:
                self.session.went_on()
                self._relay(Stage.ASKED)
        elif self.stage is Stage.ASKED:
            self._relay(Stage.ASKED)

    def from_server(self, data: bytes) -> None:
        self._from_server += data
        if self.session and self.stage is Stage.ASKED:
            # Most drivers drop a notice that comes before they have a connection object. This one
            # waits for the server's reply: any sooner, and a client that writes and hangs up would
            # have its connection reset, with some of its statement unsent.
            if self.session.ruling.rule:  # a halt may have ended since
                self.to_client += pgwire.notice(self.session.sentinel, self.session.notice)
            self._relay(Stage.RELAY)
        while self.stage in (Stage.LOGIN, Stage.IDLE) and (
            message := pgwire.take_message(self._from_server, MAX_SERVER_MESSAGE)
        ):
            kind, body = message
            if kind == b"R":
                self._authentication(body)
            elif kind == b"Z" and self.stage is Stage.LOGIN:
                self._ready(body)
            else:
                # The server's word on the name is final: `options` or the role may have set it.
                if kind == b"S" and body.startswith(b"application_name\0"):
                    if name := pgwire.read_pairs(body).get("application_name"):
                        self._visit = _named(self._visit, name)
                elif kind == b"K":
                    self.cancel_key = body
                self.to_client += pgwire.message(kind, body)

    def _authentication(self, body: bytes) -> None:
        if body != pgwire.AUTH_OK:
            self._may_enter = True  # it was challenged
        elif not self._may_enter:
            self._refusals.add(self._visit, "no-password")
            self._refuse(
                NO_PASSWORD,
                "The server saw the proxy and not this client, so its trust was not meant for the "
                "client. Make pg_hba.conf ask the proxy's connections for a password.",
            )
            return
        if body.startswith(pgwire.AUTH_SASL) and not self._client_tls:
            # libpq takes an offer of channel binding without TLS for an attack, and gives up.
            body = body.replace(b"SCRAM-SHA-256-PLUS\0", b"")
        self.to_client += pgwire.message(b"R", body)

    def _ready(self, body: bytes) -> None:
        session = self.session = self._door.meet(self._visit)
        if session.refuses:
            session.signalled("error")
            session.refused()
            self._refuse(session.sentinel, session.notice)
        elif session.ruling.rule:
            session.signalled("notice")
            self.to_client += pgwire.notice(session.sentinel, session.notice)
            self.to_client += pgwire.parameter_status(pgwire.SIGNAL_PARAMETER, session.sentinel)
            self.to_client += pgwire.message(b"Z", body)
            self.stage = Stage.IDLE
            self.from_client(b"")
        else:
            self.to_client += pgwire.message(b"Z", body)
            self._relay(Stage.RELAY)

    def _refuse(self, text: str, detail: str) -> None:
        self.to_client += pgwire.fatal(pgwire.NOT_AUTHORIZED, text, detail)
        self.to_server += pgwire.TERMINATE
        self.stage = Stage.REFUSED

    def _relay(self, stage: Stage) -> None:
        self.stage = stage
        self.to_server += self._from_client
        self._from_client.clear()
        if stage is Stage.RELAY:
            self.to_client += self._from_server
            self._from_server.clear()
