"""What one kind of request gets, and what that makes of the application's headers."""

from dataclasses import dataclass, field
from functools import cached_property

from doorsign.doors.http import caching
from doorsign.doors.http.caching import Headers
from doorsign.policy import Visit

SERVER_ERROR = "Internal Server Error\n"


@dataclass
class Marking:
    visit: Visit | None = None
    id: str = ""
    is_personal: bool = False
    signal: Headers = field(default_factory=list)  # with the id
    shared_signal: Headers = field(default_factory=list)
    refusal: str = ""
    delay: float = 0

    def applied(self, headers: Headers) -> Headers:
        """The application's headers, with ours."""
        if self.is_personal:
            return caching.made_private(headers) + self.signal
        return headers + (self.signal if caching.is_private(headers) else self.shared_signal)

    @cached_property
    def added(self) -> Headers:
        """The same, sooner, for a response that has none of caching.NAMES."""
        return self.applied([])

    @cached_property
    def added_bytes(self) -> list[tuple[bytes, bytes]]:
        return encoded(self.added)


def text_headers(body: str) -> Headers:
    kind = ("Content-Type", "text/plain; charset=utf-8")
    return [kind, ("Content-Length", str(len(body))), ("Cache-Control", "no-store")]


def encoded(headers: Headers) -> list[tuple[bytes, bytes]]:
    return [(name.lower().encode("latin-1"), value.encode("latin-1")) for name, value in headers]
