"""Collecting evidence from inside a guest: Linux's configfs-tsm, and the Nitro security module."""

import ctypes
import fcntl
import secrets
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from doorsign.attest.evidence import report_data
from doorsign.attest.exchange import Enclave
from doorsign.attest.verifier import reader
from doorsign.errors import DoorsignError

TSM = Path("/sys/kernel/config/tsm/report")
NSM = Path("/dev/nsm")

_MESSAGE = struct.Struct("PNPN")  # two iovecs: the request, and the response
_NSM_REQUEST = 3 << 30 | _MESSAGE.size << 16 | 0x0A << 8  # _IOWR(0x0A, 0, message)
_MAX_RESPONSE = 0x3000
_ENTRY = struct.Struct("<16sII")  # in SEV-SNP's table of certificates: GUID, offset and length


def hardware() -> Enclave:
    """The enclave that this process runs in. Never a simulated one."""
    if NSM.exists():
        return Nitro(NSM)
    if TSM.is_dir():
        return Tsm(TSM)
    raise DoorsignError(
        f"this is no enclave: there is neither {NSM} nor {TSM} (Linux 6.7 or later, with configfs"
        " mounted). To try things out, add --simulated"
    )


@dataclass(frozen=True)
class Tsm:
    """SEV-SNP and TDX."""

    folder: Path

    def attest(self, nonce: bytes, key: bytes) -> tuple[bytes, list[bytes]]:
        entry = self.folder / f"doorsign-{secrets.token_hex(8)}"
        entry.mkdir()
        try:
            provider = (entry / "provider").read_text().strip()
            if provider not in ("sev_guest", "tdx_guest"):
                raise DoorsignError(f"configfs-tsm's provider {provider!r} is not supported")
            before = int((entry / "generation").read_text())
            (entry / "inblob").write_bytes(report_data(nonce, key))
            evidence = (entry / "outblob").read_bytes()
            table = (entry / "auxblob").read_bytes() if provider == "sev_guest" else b""
            if int((entry / "generation").read_text()) != before + 1:
                raise DoorsignError("another process wrote to our configfs-tsm entry")
        finally:
            entry.rmdir()
        return evidence, _certificates(table)


def _certificates(table: bytes) -> list[bytes]:
    """Those that the host has supplied. Its table ends with an entry of zeros."""
    found = []
    for at in range(0, len(table) - _ENTRY.size + 1, _ENTRY.size):
        guid, offset, length = _ENTRY.unpack_from(table, at)
        if not any(guid):
            break
        found.append(table[offset : offset + length])
    return [each for each in found if each.startswith((b"\x30\x82", b"-----BEGIN"))]


@dataclass(frozen=True)
class Nitro:
    device: Path

    def attest(self, nonce: bytes, key: bytes) -> tuple[bytes, list[bytes]]:
        reader("nitro")  # which says how to install these
        import cbor2

        from doorsign.attest.nitro import decode

        asked = cbor2.dumps({"Attestation": {"user_data": None, "nonce": nonce, "public_key": key}})
        request = ctypes.create_string_buffer(asked, len(asked))
        response = ctypes.create_string_buffer(_MAX_RESPONSE)
        vectors = ctypes.addressof(request), len(asked), ctypes.addressof(response), _MAX_RESPONSE
        message = bytearray(_MESSAGE.pack(*vectors))
        with self.device.open("r+b", buffering=0) as device:
            fcntl.ioctl(device, _NSM_REQUEST, message)
        match decode(response.raw[: _MESSAGE.unpack(message)[3]], dict[str, Any]):
            case {"Attestation": {"document": bytes(document)}}:
                return document, []
            case other:
                raise DoorsignError(f"the Nitro security module answered {other!r:.100}")
