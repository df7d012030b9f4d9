"""Downloading collateral: the only part of verification that uses the network, and only if asked.

What it fetches is checked later like any other collateral. It follows no redirect, and no address
that the evidence chooses outside its vendor's domain.
"""

import http.client
import json
import re
import threading
import urllib.error
import urllib.request
from concurrent.futures import Future
from email.message import Message
from urllib.parse import unquote, urlencode

import msgspec

from doorsign.attest import snp
from doorsign.attest.collateral import Collateral
from doorsign.attest.evidence import Evidence
from doorsign.attest.reading import MAX_BYTES, limited
from doorsign.attest.verifier import parse
from doorsign.errors import DoorsignError
from doorsign.quoting import printable

AMD = "https://kdsintf.amd.com"
INTEL = "https://api.trustedservices.intel.com"
INTEL_ROOT_CRL = "https://certificates.trustedservices.intel.com/IntelSGXRootCA.der"
TIMEOUT = 30

_PARAMETERS = {"fmc": "fmc", "boot_loader": "bl", "tee": "tee", "snp": "snp", "microcode": "ucode"}


def fetch(data: bytes, source: str | None = None, product: str | None = None) -> dict[str, bytes]:
    """The files that this evidence needs, by name. `source` is a mirror, in the vendor's place."""
    if source is not None and not re.match(r"https?://[^/]", source):
        raise DoorsignError("the address to fetch from must start with https:// or http://")
    if source is not None and re.match(r"https?://[^/]*@", source):
        raise DoorsignError("the address to fetch from can't hold a user name or password")
    evidence = parse(data)
    if isinstance(evidence, snp.Report):
        files = _amd(evidence, (source or AMD).rstrip("/"), product or evidence.product)
    elif evidence.platform == "tdx":
        files = _intel(evidence, source and source.rstrip("/"))
    elif evidence.platform in ("nitro", "simulated"):
        files = {}
    else:
        files = _key_set(evidence, source)
    for name, content in files.items():
        try:
            Collateral.of(content)
        except DoorsignError:
            raise DoorsignError(f"what the server sent for {name} is not collateral") from None
    return files


def _amd(report: snp.Report, base: str, product: str | None) -> dict[str, bytes]:
    if product is None:
        raise DoorsignError("this report does not name its processor: add --product")
    kind = (report.signer or "VCEK").lower()
    base, files = f"{base}/{kind}/v1/{product}", {}
    if kind == "vcek":  # a VLEK comes from the cloud's host
        if not any(report.chip):
            raise DoorsignError("the host has masked the chip's id, so only it can supply the VCEK")
        chip = report.chip[: 8 if product == "Turin" else None].hex()
        levels = report.levels(product)
        query = urlencode({f"{_PARAMETERS[name]}SPL": level for name, level in levels.items()})
        name = f"vcek-{chip[:16]}-{bytes(levels.values()).hex()}.der"
        files[name] = _get(f"{base}/{chip}?{query}")[0]
    files[f"{kind}-{product}-chain.pem"] = _get(f"{base}/cert_chain")[0]
    files[f"{kind}-{product}.crl"] = _get(f"{base}/crl")[0]
    return files


def _intel(quote: Evidence, mirror: str | None) -> dict[str, bytes]:
    """From Intel's PCS, or from a PCCS, which also serves the root's list, in hex."""
    from doorsign.attest.tdx import Quote

    assert isinstance(quote, Quote)
    fmspc, authority = quote.family()
    sgx, tdx = (f"{mirror or INTEL}/{kind}/certification/v4" for kind in ("sgx", "tdx"))
    crl, headers = _get(f"{sgx}/pckcrl?ca={authority}&encoding=der")
    root_crl, _ = _get(f"{sgx}/rootcacrl" if mirror else INTEL_ROOT_CRL)
    documents = {
        "pck_crl": crl.hex(),
        "pck_crl_issuer_chain": _chain(headers, "SGX-PCK-CRL"),
        "root_ca_crl": root_crl.decode(errors="replace").strip() if mirror else root_crl.hex(),
    }
    for name, path, member, header in (
        ("tcb_info", f"tcb?fmspc={fmspc}", "tcbInfo", "TCB-Info"),
        ("qe_identity", "qe/identity", "enclaveIdentity", "SGX-Enclave-Identity"),
    ):
        body, headers = _get(f"{tdx}/{path}")
        try:
            signed = msgspec.json.decode(body, type=dict[str, msgspec.Raw])  # byte for byte
            documents[name] = bytes(signed[member]).decode()
            documents[f"{name}_signature"] = json.loads(bytes(signed["signature"]))
        except (ValueError, KeyError, RecursionError):
            raise DoorsignError(f"the server's answer holds no signed {member}") from None
        documents[f"{name}_issuer_chain"] = _chain(headers, header)
    return {f"tdx-{fmspc}.json": json.dumps(documents).encode()}


def _chain(headers: Message, name: str) -> str:
    if not (chain := headers.get(f"{name}-Issuer-Chain")):
        raise DoorsignError(f"the server's answer has no {name}-Issuer-Chain header")
    return unquote(chain)


def _key_set(token: Evidence, source: str | None) -> dict[str, bytes]:
    from doorsign.attest.tokens import Token

    assert isinstance(token, Token)
    if token.pinned_roots():
        return {}
    if not (url := source or token.key_set()):
        raise DoorsignError(f"{token.issuer!r} is no vendor's issuer: give its key set with --from")
    name = re.sub(r"[^A-Za-z0-9]+", "-", token.issuer.removeprefix("https://"))[:100]
    return {f"keys-{name}.json": _get(url)[0]}


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, *_: object, **__: object) -> None:
        return None


def _get(url: str) -> tuple[bytes, Message]:
    answer: Future[tuple[bytes, Message]] = Future()

    def download() -> None:  # in a thread: a socket's time-out starts again with every byte
        try:
            with urllib.request.build_opener(_NoRedirects).open(url, timeout=TIMEOUT) as response:
                body = limited(response.read(MAX_BYTES + 1), "the answer")
                if response.length:  # of what was promised, and never came
                    raise OSError("the answer was cut short")
                answer.set_result((body, response.headers))
        except Exception as error:
            answer.set_exception(error)

    threading.Thread(target=download, daemon=True).start()
    try:
        return answer.result(TIMEOUT)
    except TimeoutError:
        cause = f"no whole answer came in {TIMEOUT} s"
    except urllib.error.HTTPError as error:
        error.close()
        cause = f"status {error.code}" + ", so wait and try again" * (error.code == 429)
    except (OSError, ValueError, http.client.HTTPException) as error:
        cause = printable(str(getattr(error, "reason", error)))
    raise DoorsignError(f"can't fetch {url}: {cause}")
