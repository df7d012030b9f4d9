"""The expectations file: which code may be running, on what. It has no setting that allows any."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from doorsign.attest.defaults import PRODUCTS
from doorsign.attest.reading import hexadecimal, read, table
from doorsign.errors import DoorsignError
from doorsign.quoting import printable

COMPONENTS = ("boot_loader", "tee", "snp", "microcode")  # and on Turin, fmc
STATUSES = (
    "UpToDate",
    "SWHardeningNeeded",
    "ConfigurationNeeded",
    "ConfigurationAndSWHardeningNeeded",
    "OutOfDate",
    "OutOfDateConfigurationNeeded",
)
TEXT = 0  # in place of a measurement's size in bytes


class Shape(NamedTuple):
    required: Mapping[str, int]  # measurements, and their sizes
    optional: Mapping[str, int]
    settings: tuple[str, ...]


_TDX = dict.fromkeys(("mrtd", "rtmr0", "rtmr1", "rtmr2", "rtmr3"), 48)
_TOKEN = ("issuer", "audience", "signing_keys", "max_age_seconds")
SHAPES = {
    "sev-snp": Shape(
        {"measurement": 48},
        {"host_data": 32, "id_key_digest": 48},
        ("firmware", "vmpl", "require_revocation", "require_alias_check"),
    ),
    "tdx": Shape(_TDX, {"mrconfigid": 48}, ("tcb_statuses", "min_tcb_evaluation")),
    "nitro": Shape(
        {f"pcr{n}": 48 for n in range(3)},
        {f"pcr{n}": 48 for n in range(3, 32)},
        ("max_age_seconds",),
    ),
    "confidential-space": Shape(
        {"image_digest": 32, "cmd_override": TEXT, "env_override": TEXT},
        {"hwmodel": TEXT, "project_id": TEXT},
        _TOKEN,
    ),
    "azure": Shape({"measurement": 48, "host_data": 32}, {"vm_id": TEXT}, (*_TOKEN, "firmware")),
    "intel-trust-authority": Shape(_TDX, {"mrconfigid": 48}, (*_TOKEN, "tcb_statuses")),
    "simulated": Shape({"measurement": 32}, {}, ()),
}


@dataclass(frozen=True)
class Expectations:
    platform: str = ""
    measurements: tuple[Mapping[str, str], ...] = ()  # the evidence must match one in full
    firmware: Mapping[str, Mapping[str, int]] = field(default_factory=dict)  # by product
    vmpl: int = 0
    require_revocation: bool = False
    require_alias_check: bool = False
    tcb_statuses: tuple[str, ...] = ("UpToDate",)
    min_tcb_evaluation: int = 0
    max_age_seconds: int | None = None
    issuer: str = ""
    audience: str = ""
    signing_keys: tuple[str, ...] = ()

    @classmethod
    def load(cls, path: str | Path) -> "Expectations":
        return cls.parse(read(path), str(path))

    @classmethod
    def parse(cls, text: str | bytes, source: str = "the expectations") -> "Expectations":
        """Raises DoorsignError, with every fault in its message."""
        given = table(text, source)
        if not given:
            return cls()
        platform = str(given.pop("platform", "")).strip().lower()
        if platform not in SHAPES:
            raise DoorsignError(f"{source}: platform must be one of {', '.join(SHAPES)}")
        shape = SHAPES[platform]
        readers = {key: _READERS[key] for key in shape.settings}
        readers["measurements"] = lambda value: _measurements(value, shape)
        if platform == "azure":  # its tokens don't name the product
            readers["firmware"] = lambda value: _floors(value, ["any"])
        values, faults = {}, []
        for key, value in given.items():
            if key not in readers:
                faults.append(f"{key!r} is unknown: {platform} takes {', '.join(readers)}")
                continue
            try:
                values[key] = readers[key](value)
            except DoorsignError as error:
                faults.append(f"{key}: {error}")
        if faults:
            raise DoorsignError(f"{source}: {printable('; '.join(faults), 2000)}")
        return cls(platform, **values)


def render(pinned: Mapping[str, Any]) -> str:
    """As TOML: the settings, then the measurements, then any floors."""

    def pairs(values: Mapping[str, Any]) -> Iterator[str]:
        return (f"{key} = {json.dumps(each, ensure_ascii=False)}" for key, each in values.items())

    lines = [*pairs({k: v for k, v in pinned.items() if k not in ("measurements", "firmware")})]
    for measurements in pinned["measurements"]:
        lines += ["", "[[measurements]]", *pairs(measurements)]
    for product, floor in pinned.get("firmware", {}).items():
        lines += ["", f"[firmware.{product}]  # the lowest versions allowed", *pairs(floor)]
    return "\n".join(lines) + "\n"


def _section(
    value: object, required: Mapping[str, Any], known: Mapping[str, Any]
) -> dict[str, Any]:
    """`known` has a reader for each key."""
    if not isinstance(value, dict):
        raise DoorsignError("must be a table")
    given = {key.lower(): each for key, each in value.items()}
    faults = [f"{key} is missing" for key in required if key not in given]
    faults += ["a key is given twice"] * (len(given) < len(value))
    for key, each in given.items():
        try:
            given[key] = known[key](each)
        except KeyError:
            hint = " here: settings go above the first table" * (key in _READERS)
            faults.append(f"{key!r} is unknown{hint}")
        except DoorsignError as error:
            faults.append(f"{key} {error}")
    if faults:
        raise DoorsignError(", ".join(faults))
    return given


def _measurements(value: object, shape: Shape) -> tuple[dict[str, str], ...]:
    known = {
        name: _text if size == TEXT else partial(hexadecimal, size=size)
        for name, size in {**shape.required, **shape.optional}.items()
    }
    return tuple(_section(each, shape.required, known) for each in _several(value) if each != {})


def _floors(
    value: object, products: Iterable[str] = (*PRODUCTS, "any")
) -> dict[str, dict[str, int]]:
    usual = dict.fromkeys(COMPONENTS, _number)
    turin = usual | {"fmc": _number}
    known = {
        product.lower(): partial(
            _section, required=turin if product == "Turin" else usual, known=turin
        )
        for product in products
    }
    return _section(value, {}, known)


def _several(value: object) -> list[object]:
    return value if isinstance(value, list) else [value]


def _status(value: object) -> str:
    for status in STATUSES:
        if status.lower() == _text(value).lower():
            return status
    raise DoorsignError(f"each must be one of {', '.join(STATUSES)}")


def _number(value: object) -> int:
    if type(value) is not int or value < 0:
        raise DoorsignError("must be a whole number, and not negative")
    return value


def _flag(value: object) -> bool:
    if not isinstance(value, bool):
        raise DoorsignError("must be true or false")
    return value


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise DoorsignError("must be text in quotes")
    return value


_READERS: dict[str, Callable[[object], Any]] = {
    "firmware": _floors,
    "vmpl": _number,
    "require_revocation": _flag,
    "require_alias_check": _flag,
    "tcb_statuses": lambda value: tuple(map(_status, _several(value))),
    "min_tcb_evaluation": _number,
    "max_age_seconds": _number,
    "issuer": _text,
    "audience": _text,
    "signing_keys": lambda value: tuple(hexadecimal(each, 32) for each in _several(value)),
}
