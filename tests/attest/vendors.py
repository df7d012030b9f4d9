"""Evidence in each vendor's format, under test roots. `attest` makes each an enclave too."""

import base64
import hashlib
import json
import struct
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

import cbor2
import jwt
from cryptography.hazmat.primitives import hashes, serialization
from jwt.utils import base64url_encode

from doorsign.attest import Collateral, Expectations, expectations, roots, verifier
from doorsign.attest.evidence import key_digest, report_data
from tests.attest.pki import (
    DAY,
    NOW,
    PSS,
    integer,
    issue,
    p256,
    p384,
    pinned,
    raw_signature,
    rsa_key,
    tlv,
)

NONCE, KEY = bytes(range(32)), bytes(range(64, 128))


class Sample(NamedTuple):
    evidence: bytes
    files: list[bytes]

    @property
    def toml(self):
        return expectations.render(verifier.describe(self.evidence, Collateral.of(*self.files)))

    def verify(self, toml=None, **options):
        expect = Expectations.parse(toml or self.toml)
        given = {"at": NOW, "nonce": NONCE, "key": KEY} | options
        return verifier.verify(self.evidence, expect, Collateral.of(*self.files), **given)

    def with_files(self, *files):
        return Sample(self.evidence, list(files))


class Amd:
    CHIP = bytes(range(1, 65))

    def __init__(self, product):
        self.product = product
        self.root = issue(f"ARK-{product}", rsa_key("root"), ca=True, scheme=PSS)
        self.middle = issue(
            f"SEV-{product}", rsa_key("middle"), self.root, ca=True, length=0, scheme=PSS
        )
        self.key = p384()
        self.chip = self.CHIP[:8] if product == "Turin" else self.CHIP

    def leaf(self, kind="VCEK", snp=23, chip=None):
        """In DER, with serial number 0, which the builder refuses: so it is signed again."""
        levels = {"3.1": 4, "3.2": 1, "3.3": snp, "3.8": 213, "3.9": 2}
        extra = {oid: integer(level) for oid, level in levels.items()}
        extra |= {"4": chip or self.chip} if kind == "VCEK" else {}
        extra = {f"1.3.6.1.4.1.3704.1.{oid}": value for oid, value in extra.items()}
        draft = issue(f"SEV-{kind}", self.key, self.middle, extra=extra, serial=1, bare=True)
        signed = draft.certificate.tbs_certificate_bytes
        zero = signed.replace(b"\x02\x01\x02\x02\x01\x01", b"\x02\x01\x02\x02\x01\x00", 1)
        signature = self.middle.key.sign(zero, PSS, hashes.SHA384())
        return draft.der.replace(signed, zero).replace(draft.certificate.signature, signature)

    def attest(self, nonce=NONCE, key=KEY, changes=(), **leaf):
        is_turin = self.product == "Turin"
        fields = {
            0x00: b"\x03",
            0x08: b"\0\0\x03",
            0x34: b"\x01",
            0x50: report_data(nonce, key),
            0x90: b"\xaa" * 48,
            0x180: bytes([2, 4, 1, 23, 0, 0, 0, 213] if is_turin else [4, 1, 0, 0, 0, 0, 23, 213]),
            0x188: b"\x1a\x02" if is_turin else b"\x19\x01",
            0x1A0: self.chip,
        }
        report = bytearray(0x2A0)
        for at, value in (fields | dict(changes)).items():
            report[at : at + len(value)] = value
        report += raw_signature(self.key, bytes(report), 72, "little")
        files = [self.leaf(**leaf), self.middle.pem + self.root.pem, self.root.crl()]
        return Sample(bytes(report).ljust(0x4A0, b"\0"), files)


class Intel:
    FMSPC = "00AABB000000"

    def __init__(self):
        self.root = issue("Test SGX Root CA", p256(), ca=True, length=1)
        self.middle = issue("Intel SGX PCK Platform CA", p256(), self.root, ca=True, length=0)
        self.signing = issue("Test SGX TCB Signing", p256(), self.root)

        def item(value, *arcs):
            return tlv(0x30, tlv(6, bytes.fromhex("2a864886f84d010d01"), bytes(arcs)), value)

        levels = [item(integer(2), 2, n) for n in range(1, 17)]
        levels += [item(integer(11), 2, 17), item(tlv(4, b"\x02" * 16), 2, 18)]
        extension = tlv(
            0x30,
            item(tlv(4, bytes(16)), 1),
            item(tlv(0x30, *levels), 2),
            item(tlv(4, bytes(2)), 3),
            item(tlv(4, bytes.fromhex(self.FMSPC)), 4),
            item(tlv(10, b"\0"), 5),
        )
        extra = {"1.2.840.113741.1.13.1": extension}
        self.leaf = issue("Test SGX PCK Certificate", p256(), self.middle, extra=extra)

    def documents(self, status="UpToDate", svn=2, revoked=(), start=NOW - DAY):
        dates = {
            "issueDate": f"{start:%FT%TZ}",
            "nextUpdate": f"{start + 7 * DAY:%FT%TZ}",
            "tcbEvaluationDataNumber": 17,
        }
        rating = {"tcbDate": "2024-03-13T00:00:00Z", "tcbStatus": "UpToDate"}
        components = {
            "sgxtcbcomponents": [{"svn": svn}] * 16,
            "tdxtcbcomponents": [{"svn": 0}] * 16,
        }
        tcb = {
            "id": "TDX",
            "version": 3,
            "fmspc": self.FMSPC,
            "pceId": "0000",
            "tcbType": 0,
            "tdxModule": {
                "mrsigner": "00" * 48,
                "attributes": "00" * 8,
                "attributesMask": "FF" * 8,
            },
            "tcbLevels": [{"tcb": components | {"pcesvn": 11}, **rating, "tcbStatus": status}],
        }
        identity = {
            "id": "TD_QE",
            "version": 2,
            "miscselect": "00" * 4,
            "miscselectMask": "FF" * 4,
            "attributes": "11" + "00" * 15,
            "attributesMask": "FB" + "FF" * 7 + "00" * 8,
            "mrsigner": "DD" * 32,
            "isvprodid": 2,
            "tcbLevels": [{"tcb": {"isvsvn": 4}, **rating}],
        }
        documents = {
            "root_ca_crl": self.root.crl().hex(),
            "pck_crl": self.middle.crl(*revoked).hex(),
            "pck_crl_issuer_chain": (self.middle.pem + self.root.pem).decode(),
        }
        for name, content in ("tcb_info", tcb), ("qe_identity", identity):
            documents[name] = text = json.dumps(content | dates)
            documents[f"{name}_signature"] = raw_signature(self.signing.key, text.encode()).hex()
            documents[f"{name}_issuer_chain"] = (self.signing.pem + self.root.pem).decode()
        return json.dumps(documents).encode()

    def attest(self, nonce=NONCE, key=KEY, attributes=1 << 28, data=None, chain=None, **documents):
        vendor = bytes.fromhex("939a7233f79c4ca9940a0db3957f0607")
        registers = b"".join(bytes([n]) * 48 for n in (0xAA, 0, 0, 0, 1, 2, 3, 0))
        signed = struct.pack("<HHI4x16s20x", 4, 2, 0x81, vendor)
        signed += (
            struct.pack("<120xQ8x", attributes) + registers + (data or report_data(nonce, key))
        )
        attesting, authentication = p256(), bytes(32)
        point = attesting.public_key().public_bytes(
            serialization.Encoding.X962, serialization.PublicFormat.UncompressedPoint
        )[1:]
        binding = hashlib.sha256(point + authentication).digest()
        enclave = struct.pack("<48xB79x32s96xHH60x64s", 0x15, b"\xdd" * 32, 2, 4, binding)
        chain = chain or self.leaf.pem + self.middle.pem + self.root.pem
        proof = enclave + raw_signature(self.leaf.key, enclave) + b"\x20\0" + authentication
        proof += struct.pack("<HI", 5, len(chain)) + chain
        tail = raw_signature(attesting, signed) + point + struct.pack("<HI", 6, len(proof)) + proof
        return Sample(signed + struct.pack("<I", len(tail)) + tail, [self.documents(**documents)])


class Aws:
    def __init__(self):
        self.path = [issue("test.nitro-enclaves", p384(), ca=True)]
        for length in 2, 1, 0:
            self.path.append(
                issue(f"level {length}", p384(), self.path[-1], ca=True, length=length)
            )
        self.root = self.path[0]
        self.leaf = issue("enclave", p384(), self.path[-1], end=NOW + DAY / 8)

    def attest(self, nonce=NONCE, key=KEY, leaf=None, algorithm=-35, **changes):
        leaf = leaf or self.leaf
        payload = {
            "module_id": "i-0-enc0",
            "digest": "SHA384",
            "timestamp": int(NOW.timestamp() * 1000),
            "pcrs": {n: bytes([n + 1 if n < 5 else 0]) * 48 for n in range(16)},
            "certificate": leaf.der,
            "cabundle": [each.der for each in self.path],
            "public_key": key,
            "user_data": None,
            "nonce": nonce,
        }
        protected, body = cbor2.dumps({1: algorithm}), cbor2.dumps(payload | changes)
        signature = raw_signature(leaf.key, cbor2.dumps(["Signature1", protected, b"", body]))
        return Sample(cbor2.dumps([protected, {}, body, signature]), [])


class Issuer:
    algorithm = "RS256"

    def __init__(self):
        self.root = issue("Test Space Root CA", rsa_key("root"), ca=True)
        self.middle = issue("Test Space CA", rsa_key("middle"), self.root, ca=True)
        self.leaf = issue("Test Space Leaf", rsa_key("leaf"), self.middle)
        self.x5c = [base64.b64encode(e.der).decode() for e in (self.leaf, self.middle, self.root)]
        self.header = {"kid": "k1", "jku": "https://keys.example/certs"}

    def key_set(self, key=None):
        jwk = jwt.algorithms.RSAAlgorithm.to_jwk((key or self.leaf.key).public_key(), as_dict=True)
        return json.dumps({"keys": [jwk | {"kid": "k1"}]}).encode()

    def attest(self, nonce=NONCE, key=KEY, changes=(), signer=None, algorithm=None):
        """`changes` are by path, as a/b. None removes a claim."""
        now = int(NOW.timestamp())
        claims = {"iat": now, "nbf": now, "exp": now + 3600} | self.claims(nonce, key)
        for path, value in dict(changes).items():
            *parents, name = path.split("/")
            place = claims
            for parent in parents:
                place = place[parent]
            place.pop(name) if value is None else place.update({name: value})
        algorithm = algorithm or self.algorithm
        parts = [json.dumps(each).encode() for each in (self.header | {"alg": algorithm}, claims)]
        signed = b".".join(map(base64url_encode, parts))
        signature = jwt.get_algorithm_by_name(algorithm).sign(signed, signer or self.leaf.key)
        token = signed + b"." + base64url_encode(signature)
        return Sample(token, [] if "x5c" in self.header else [self.key_set()])


class Google(Issuer):
    def __init__(self, pki):
        super().__init__()
        self.header = {"x5c": self.x5c} if pki else self.header

    def claims(self, nonce, key):
        return {
            "iss": "https://confidentialcomputing.googleapis.com",
            "aud": "https://sender.example",
            "eat_nonce": [nonce.hex(), f"key:{key_digest(key).hex()}"],
            "swname": "CONFIDENTIAL_SPACE",
            "hwmodel": "GCP_INTEL_TDX",
            "secboot": True,
            "dbgstat": "disabled-since-boot",
            "submods": {
                "confidential_space": {"support_attributes": ["LATEST", "STABLE", "USABLE"]},
                "container": {"image_digest": "sha256:" + "aa" * 32, "env_override": {"A": 'é"'}},
                "gce": {"project_id": "a-project"},
            },
        }


class Microsoft(Issuer):
    def key_set(self):
        return json.dumps({"keys": [{"kid": "k1", "kty": "RSA", "x5c": self.x5c[:1]}]}).encode()

    def claims(self, nonce, key):
        report = {"launchmeasurement": "aa" * 48, "hostdata": "00" * 32}
        report |= {"reportdata": "bb" * 32 + "00" * 32}
        report |= {"is-debuggable": False, "migration-allowed": False, "vmpl": 0}
        report |= {"bootloader-svn": 4, "tee-svn": 0, "snpfw-svn": 21, "microcode-svn": 211}
        runtime = {"user-data": report_data(nonce, key).hex().upper()}
        return {
            "iss": "https://test.attest.example",
            "x-ms-attestation-type": "azurevm",
            "x-ms-isolation-tee": {
                "x-ms-attestation-type": "sevsnpvm",
                "x-ms-compliance-status": "azure-compliant-cvm",
                "x-ms-runtime": runtime | {"vm-configuration": {"vmUniqueId": "A-1"}},
                **{f"x-ms-sevsnpvm-{name}": value for name, value in report.items()},
            },
        }


class TrustAuthority(Issuer):
    algorithm = "PS384"

    def claims(self, nonce, key):
        tdx = {f"tdx_{name}": "aa" * 48 for name in ("mrtd", "rtmr0", "rtmr1", "rtmr2", "rtmr3")}
        tdx |= {"tdx_is_debuggable": False, "tdx_td_attributes_septve_disable": True}
        tdx |= {"tdx_report_data": report_data(nonce, key).hex(), "attester_tcb_status": "UpToDate"}
        return {"iss": "https://authority.example", "tdx": tdx}


amd, turin, intel, aws = Amd("Milan"), Amd("Turin"), Intel(), Aws()
google, google_oidc, azure, authority = Google(True), Google(False), Microsoft(), TrustAuthority()
ALL = {
    "sev-snp": amd,
    "sev-snp on Turin": turin,
    "tdx": intel,
    "nitro": aws,
    "confidential-space": google,
    "confidential-space by OIDC": google_oidc,
    "azure": azure,
    "intel-trust-authority": authority,
}


@contextmanager
def trusted():
    with ExitStack() as stack:
        for each in amd, turin:
            stack.enter_context(pinned(roots.AMD, each.root, each.product))
        for pins, each in (roots.INTEL, intel), (roots.AWS, aws), (roots.GOOGLE, google):
            stack.enter_context(pinned(pins, each.root))
        yield
