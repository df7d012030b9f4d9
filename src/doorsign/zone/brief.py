"""What a party tells its agent, and what it demands of the zone."""

import os
import re
from pathlib import Path

import msgspec

from doorsign.attest.reading import read, table, text
from doorsign.errors import DoorsignError
from doorsign.quoting import printable
from doorsign.zone.charter import OTHER, Charter, Role, fingerprint
from doorsign.zone.model import Endpoint

MAX_PRICE = 10**15
MAX_NOTES = 10_000
MAX_INVENTION = 100_000

_ODD_LIMIT = re.compile(rb"(?m)^[ \t]*(floor|cap)[ \t]*=(?![ \t]*[1-9][\d_]*[ \t]*(?:#|\r?$))")


class Brief(msgspec.Struct, frozen=True, kw_only=True):
    role: Role
    other: str  # the fingerprint of the other party's key
    limit: int  # the inventor's floor, or the investor's cap
    currency: str
    model: str
    model_url: str
    notes: str = ""  # for its own agent only
    invention: bytes = b""
    unsafe_outside_model: bool = False

    def __post_init__(self) -> None:
        Endpoint.parse(self.model_url)
        if not 1 <= self.limit <= MAX_PRICE:
            raise DoorsignError(f"a floor or a cap is a whole number from 1 to {MAX_PRICE:,}")
        if len(self.notes) > MAX_NOTES:
            raise DoorsignError(f"the notes are over the limit of {MAX_NOTES:,} characters")
        if len(self.invention) > MAX_INVENTION:
            raise DoorsignError(f"the invention is over the limit of {MAX_INVENTION:,} bytes")
        if bool(self.text.strip()) != (self.role == "inventor"):
            raise DoorsignError("the inventor, and only the inventor, brings an invention's text")

    def __repr__(self) -> str:
        return f"<the {self.role}'s brief>"

    @property
    def text(self) -> str:
        """Of the invention."""
        return text(self.invention, "the invention")

    def objections(self, charter: Charter, own_key: str) -> list[str]:
        """Why the holder of that key won't give this brief to a zone."""
        wanted = {
            self.role: own_key,
            OTHER[self.role]: self.other,
            "currency": self.currency,
            "model": self.model,
        }
        if Endpoint.parse(self.model_url) != Endpoint.parse(charter.model_url):
            wanted["model_url"] = self.model_url
        return charter.objections(self.unsafe_outside_model) + [
            f"its {name} is {printable(getattr(charter, name))}, not {printable(value)}"
            for name, value in wanted.items()
            if getattr(charter, name) != value
        ]

    @classmethod
    def load(cls, path: str | Path, *, unsafe_outside_model: bool = False) -> "Brief":
        """Paths in the file start from its folder."""
        data = read(path)
        try:
            return cls._from(table(data, "the brief"), Path(path).parent, unsafe_outside_model)
        except ValueError as error:
            cause = printable(str(error))
            if odd := _ODD_LIMIT.search(data):
                cause += f". Write the {odd[1].decode()} as a bare whole number, such as 40_000"
            raise DoorsignError(f"{path}: {cause}") from None

    @classmethod
    def _from(cls, keys: dict[str, object], folder: Path, unsafe_outside_model: bool) -> "Brief":
        role = str(keys.pop("role", "")).strip().lower()
        if role not in OTHER:
            raise DoorsignError('role must be "inventor" or "investor"')
        given = msgspec.convert(keys, _Inventor if role == "inventor" else _Investor)
        return cls(
            role="inventor" if isinstance(given, _Inventor) else "investor",
            other=fingerprint(given.other, folder),
            limit=given.limit,
            currency=given.currency.strip().upper(),
            model=given.model.strip(),
            model_url=given.model_url.strip(),
            notes=given.notes,
            invention=_invention(folder, given.invention) if isinstance(given, _Inventor) else b"",
            unsafe_outside_model=unsafe_outside_model,
        )


def _invention(folder: Path, name: str) -> bytes:
    try:
        return read(folder / os.path.expanduser(name))
    except OSError as error:  # without the name, which may be the invention itself, pasted in
        raise DoorsignError(f"`invention` must name a file to read: {error.strerror}") from None


class _File(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    other: str
    limit: int
    currency: str
    model: str
    model_url: str
    notes: str = ""


class _Inventor(_File, rename={"other": "investor", "limit": "floor"}):
    other: str
    limit: int
    invention: str


class _Investor(_File, rename={"other": "inventor", "limit": "cap"}):
    other: str
    limit: int
