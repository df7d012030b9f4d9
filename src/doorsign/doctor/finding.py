"""What a check found. Only something that was tried, and worked, is ok."""

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from doorsign.errors import DoorsignError

Status = Literal["ok", "warning", "failed", "not checked"]


class Finding(NamedTuple):
    subject: str  # a door, a state folder or a host's hooks
    check: str
    status: Status
    cause: str  # may quote outside text: clean it before showing it
    fix: str | None


class Check(NamedTuple):
    subject: str
    name: str

    def ok(self, proof: str) -> Finding:
        return Finding(*self, "ok", proof, None)

    def warning(self, cause: str, fix: str) -> Finding:
        return Finding(*self, "warning", cause, fix)

    def failed(self, cause: str, fix: str) -> Finding:
        return Finding(*self, "failed", cause, fix)

    def skipped(self, cause: str, fix: str) -> Finding:
        return Finding(*self, "not checked", cause, fix)

    def attempt(self, findings: Iterable[Finding]) -> Iterator[Finding]:
        """A check that breaks off is a finding too, and the others go on."""
        try:
            yield from findings
        except PermissionError as error:
            yield self.skipped(str(error), "run doctor with sudo")
        except (DoorsignError, OSError, ValueError) as error:
            yield self.failed(" ".join(str(error).split()), "mend that, and run doctor again")


def listed(names: Iterable[object], most: int = 20) -> str:
    unique = list(dict.fromkeys(map(str, names)))
    return ", ".join(unique[:most]) + f" and {len(unique) - most} more" * (len(unique) > most)
