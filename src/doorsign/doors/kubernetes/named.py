"""An object in a namespace."""

import re
from typing import NamedTuple


class Named(NamedTuple):
    namespace: str
    name: str

    @classmethod
    def parse(cls, text: str) -> "Named":
        if not re.fullmatch(r"[a-z0-9][a-z0-9-]{0,62}/[a-z0-9][a-z0-9.-]{0,252}", text):
            raise ValueError("write it as NAMESPACE/NAME, in lower case")
        return cls(*text.split("/"))

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"
