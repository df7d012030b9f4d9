"""All that a zone's operator can choose. The zone signs it, and a party reads it before sealing."""

import os
import re
from pathlib import Path
from typing import Literal

import msgspec

from doorsign.attest.reading import read, text
from doorsign.errors import DoorsignError
from doorsign.policy import values
from doorsign.quoting import printable
from doorsign.zone.defaults import ROUNDS, SECONDS, UNSAFE, WAIT
from doorsign.zone.model import Endpoint

Role = Literal["inventor", "investor"]
OTHER: dict[Role, Role] = {"inventor": "investor", "investor": "inventor"}

_MOST = {"rounds": 50, "seconds": 3600, "wait": 86400}


class Charter(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    inventor: str  # each is a key's fingerprint
    investor: str
    currency: str
    model: str
    model_url: str
    unsafe_outside_model: bool = False
    rounds: int = ROUNDS
    seconds: int = SECONDS  # from the second brief to the answer, whatever the answer is
    wait: int = WAIT  # from the first brief to the second, at most

    def __post_init__(self) -> None:
        keys = self.inventor, self.investor
        if not all(re.fullmatch(r"SHA256:[A-Za-z0-9+/]{43}", key) for key in keys):
            raise DoorsignError("a party is named by its key's fingerprint")
        if self.inventor == self.investor:
            raise DoorsignError("the inventor and the investor need different keys")
        if not re.fullmatch(r"[A-Z]{3,8}", self.currency):
            raise DoorsignError("a currency is 3 to 8 letters, such as EUR")
        if not (0 < len(self.model) <= 200 and self.model.isprintable()):
            raise DoorsignError("a model's name is one line of up to 200 characters")
        for name, most in _MOST.items():
            if not 1 <= getattr(self, name) <= most:
                raise DoorsignError(f"{name} must be from 1 to {most}")
        if not (Endpoint.parse(self.model_url).is_local or self.unsafe_outside_model):
            raise DoorsignError(
                f"a model at {self.model_url} is outside the enclave, and would see the invention:"
                f" serve it on loopback or a Unix socket, or have everyone give {UNSAFE}"
            )

    def objections(self, unsafe_outside_model: bool) -> list[str]:
        """Those that anyone would have."""
        if unsafe_outside_model or not self.unsafe_outside_model:
            return []
        return [f"its model may be outside the enclave, which only {UNSAFE} accepts"]

    def __str__(self) -> str:
        unsafe = "UNSAFE: it may be outside the enclave, and it sees both briefs"
        rows = {
            "inventor": self.inventor,
            "investor": self.investor,
            "currency": self.currency,
            "model": printable(self.model),
            "model_url": self.model_url + f"  {unsafe}" * self.unsafe_outside_model,
            "limits": f"{self.rounds} rounds in {self.seconds} s, after at most {self.wait} s of"
            " waiting for the second party",
        }
        return "\n".join(f"{name:13} {text}" for name, text in rows.items())


def fingerprint(key: str | Path, folder: Path = Path()) -> str:
    """The fingerprint of a key, from that fingerprint, its .pub file, or that file's line."""
    given = str(key).strip()
    if given.endswith(".pub") and not given.startswith("ssh-ed25519 "):
        given = text(read(folder / os.path.expanduser(given)), given)
    try:
        return values.owner(given)
    except values.BadValueError as error:
        raise DoorsignError(f"a party's key: {error}") from None
