"""The PostgreSQL messages that doorsign reads or writes ("Message Formats" in the manual).

Text is UTF-8 here. Anything that doorsign only passes on stays bytes.
"""

import struct
from collections.abc import Mapping

from doorsign.errors import DoorsignError

# What stands in place of a protocol version in a connection's first packet.
CANCEL_REQUEST = struct.pack("!HH", 1234, 5678)
SSL_REQUEST = struct.pack("!HH", 1234, 5679)
GSSENC_REQUEST = struct.pack("!HH", 1234, 5680)
PROTOCOL_3 = struct.pack("!HH", 3, 0)
TLS_HANDSHAKE = b"\x16"
ALPN = "postgresql"

TERMINATE = b"X\0\0\0\4"
READY = b"Z\0\0\0\5"  # and a letter for the state of its transaction
IDLE = READY + b"I"

AUTH_OK = struct.pack("!I", 0)
AUTH_SASL = struct.pack("!I", 10)

# SQLSTATEs
REJECTED = "08004"
PROTOCOL_VIOLATION = "08P01"
NOT_AUTHORIZED = "28000"
ADMIN_SHUTDOWN = "57P01"
CANNOT_CONNECT_NOW = "57P03"  # the one that makes pg_isready fail, and libpq try its next host

MAX_STARTUP = 10_004  # the server's own limit, and the length word
MAX_NAME = 63  # the server cuts user, database and application names to this many bytes

# doorsign's own. A server ignores a protocol option that it doesn't know.
PROBE_OPTION = "_pq_.recuse_probe"
SIGNAL_PARAMETER = "recuse_signal"


class ProtocolError(DoorsignError):
    """The other side doesn't speak PostgreSQL, or went past a limit."""


def packet(body: bytes) -> bytes:
    return struct.pack("!I", len(body) + 4) + body


def message(kind: bytes, body: bytes = b"") -> bytes:
    return kind + packet(body)


def take_packet(buffer: bytearray) -> bytes | None:
    """Remove a connection's opening packet from `buffer` and return its body, once it is whole."""
    return _take(buffer, 0, 8, MAX_STARTUP)


def take_message(buffer: bytearray, limit: int) -> tuple[bytes, bytes] | None:
    """Remove the next message from `buffer` and return its kind and body, once it is whole."""
    kind = bytes(buffer[:1])
    body = _take(buffer, 1, 4, limit)
    return None if body is None else (kind, body)


def _take(buffer: bytearray, offset: int, least: int, most: int) -> bytes | None:
    if len(buffer) < offset + 4:
        return None
    length = int.from_bytes(buffer[offset : offset + 4])
    if not least <= length <= most:
        raise ProtocolError(f"a message claims {length} bytes, where {least} to {most} can be")
    if len(buffer) < offset + length:
        return None
    body = bytes(buffer[offset + 4 : offset + length])
    del buffer[: offset + length]
    return body


def startup(parameters: Mapping[str, str]) -> bytes:
    pairs = (_string(key) + _string(value) for key, value in parameters.items())
    return packet(PROTOCOL_3 + b"".join(pairs) + b"\0")


def read_pairs(body: bytes) -> dict[str, str]:
    """The names and values in a ParameterStatus, or in a startup packet after its version."""
    words = body.decode(errors="replace").split("\0")
    return {key: value for key, value in zip(words[::2], words[1::2], strict=False) if key}


def name(text: str) -> str:
    """A name as the server will see it."""
    return text.encode()[:MAX_NAME].decode(errors="ignore")


def parameter_status(key: str, value: str) -> bytes:
    return message(b"S", _string(key) + _string(value))


def notice(text: str, detail: str = "") -> bytes:
    return _report(b"N", S="NOTICE", V="NOTICE", C="00000", M=text, D=detail)


def fatal(sqlstate: str, text: str, detail: str = "") -> bytes:
    return _report(b"E", S="FATAL", V="FATAL", C=sqlstate, M=text, D=detail)


def read_report(body: bytes) -> dict[str, str]:
    """The fields of a NoticeResponse or an ErrorResponse, by their letters."""
    return {field[0]: field[1:] for field in body.decode(errors="replace").split("\0") if field}


def _report(kind: bytes, **fields: str) -> bytes:
    body = b"".join(_string(letter + text) for letter, text in fields.items() if text)
    return message(kind, body + b"\0")


def _string(text: str) -> bytes:
    return text.replace("\0", "\ufffd").encode(errors="replace") + b"\0"
