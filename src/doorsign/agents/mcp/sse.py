"""Server-sent events, from a stream that is cut anywhere."""

from doorsign.agents.mcp.messages import MAX_BYTES, TOO_LARGE, Lines
from doorsign.errors import DoorsignError

_LONGEST_RETRY = 60


class Events:
    def __init__(self) -> None:
        self.last_id = ""  # from which to resume
        self.retry = 1.0  # seconds to wait before that
        self.restart()

    def restart(self) -> None:
        """For a new connection. An event that the last one left unfinished is dropped."""
        self._lines, self._after_cr = Lines(), False
        self._fields: dict[bytes, bytes] = {}
        self._data: list[bytes] = []
        self._size = 0  # of the event so far

    def feed(self, chunk: bytes) -> list[bytes]:
        """The data of each message that this chunk completes."""
        text = chunk.removeprefix(b"\n") if self._after_cr else chunk
        self._after_cr = chunk.endswith(b"\r")
        if b"\r" in text:
            text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        found = []
        for line in self._lines.feed(text) if text else ():
            self._size += len(line)
            name, _, value = line[:-1].partition(b":")
            if name.removeprefix(b"\xef\xbb\xbf") == b"data":
                self._data.append(value.removeprefix(b" "))
            elif name in (b"id", b"event"):
                self._fields[name] = value.removeprefix(b" ")
            elif name == b"retry" and value.strip().isdigit():
                self.retry = min(float(value[:9]) / 1000, _LONGEST_RETRY)
            elif line == b"\n":
                if b"id" in self._fields:
                    self.last_id = self._fields[b"id"].decode("latin-1")
                if any(self._data) and self._fields.get(b"event", b"") in (b"", b"message"):
                    found.append(b"\n".join(self._data))
                self._fields, self._data, self._size = {}, [], 0
        if self._size + self._lines.size > MAX_BYTES:
            raise DoorsignError(f"its answer {TOO_LARGE}")
        return found
