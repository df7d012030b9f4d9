"""`attest collateral`, against a stand-in for the vendors' services."""

import json
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import quote

import pytest

from doorsign.attest import fetch as fetching
from doorsign.attest import listener, verifier
from doorsign.errors import DoorsignError
from tests.attest.vendors import ALL, amd, authority, aws, azure, google, intel, turin


def pages():
    documents = json.loads(intel.documents())

    def signed(name, member, header):
        body = f'{{"{member}":{documents[name]},"signature":"{documents[name + "_signature"]}"}}'
        return body.encode(), {header: quote(documents[f"{name}_issuer_chain"])}

    levels = "blSPL=4&teeSPL=1&snpSPL=23&ucodeSPL=213"
    return {
        f"/vcek/v1/Milan/{amd.chip.hex()}?{levels}": (amd.leaf(), {}),
        "/vcek/v1/Milan/cert_chain": (amd.middle.pem + amd.root.pem, {}),
        "/vcek/v1/Milan/crl": (amd.root.crl(), {}),
        f"/vcek/v1/Turin/{turin.chip.hex()}?fmcSPL=2&{levels}": (turin.leaf(), {}),
        "/vcek/v1/Turin/cert_chain": (turin.middle.pem + turin.root.pem, {}),
        "/vcek/v1/Turin/crl": (turin.root.crl(), {}),
        "/sgx/certification/v4/pckcrl?ca=platform&encoding=der": (
            bytes.fromhex(documents["pck_crl"]),
            {"SGX-PCK-CRL-Issuer-Chain": quote(documents["pck_crl_issuer_chain"])},
        ),
        "/sgx/certification/v4/rootcacrl": (documents["root_ca_crl"].encode(), {}),
        f"/tdx/certification/v4/tcb?fmspc={intel.FMSPC}": signed(
            "tcb_info", "tcbInfo", "TCB-Info-Issuer-Chain"
        ),
        "/tdx/certification/v4/qe/identity": signed(
            "qe_identity", "enclaveIdentity", "SGX-Enclave-Identity-Issuer-Chain"
        ),
        "/certs": (azure.key_set(), {}),
        "/moved": (b"", {"Location": "/certs"}),
        "/cut": (azure.key_set(), {"Content-Length": "99999"}),
        "/page": (b"<html>", {}),
        "/huge": (bytes(1_000_001), {}),
    }


@pytest.fixture(scope="module")
def service():
    known = pages()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body, headers = known.get(self.path, (b"", {}))
            self.send_response(302 if "Location" in headers else 200 if body else 404)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def fetch(attest, service, tmp_path, home):
    def run(sample, path="", *flags):
        (tmp_path / "evidence").write_bytes(sample.evidence)
        where = "--from", service + path, "--out", tmp_path / "out"
        return attest("collateral", tmp_path / "evidence", *where, *flags)

    return run


@pytest.mark.parametrize(
    ("vendor", "path"),
    [(amd, ""), (turin, "/"), (intel, ""), (azure, "/certs"), (aws, ""), (google, "")],
)
def test_what_it_fetches_is_enough(vendor, path, fetch, tmp_path, trusted):
    sample = vendor.attest()
    status, out, _ = fetch(sample, path, "--json")
    files = sorted(tmp_path.glob("out/*"))
    assert (status, sorted(json.loads(out)["files"])) == (0, list(map(str, files)))
    assert len(files) == len(sample.files)
    assert sample.with_files(*(file.read_bytes() for file in files)).verify(sample.toml)


def test_faults_write_nothing(fetch, tmp_path):
    unnamed = amd.attest(changes={0x188: bytes(2)})
    for (status, _, error), words in (
        (fetch(azure.attest(), "/moved"), "status 302"),
        (fetch(azure.attest(), "/page"), "is not collateral"),
        (fetch(azure.attest(), "/cut"), "cut short"),
        (fetch(azure.attest(), "/huge"), "over the limit"),
        (fetch(intel.attest(), "/wrong"), "status 404"),
        (fetch(amd.attest(changes={0x1A0: bytes(64)})), "masked"),
        (fetch(unnamed), "add --product"),
    ):
        assert (status, words in error) == (2, True), error
    assert not (tmp_path / "out").exists()
    assert fetch(unnamed, "", "--product", "milan")[0] == 0


def test_a_server_that_drips_cannot_stretch_the_time_out(monkeypatch, home):
    def drip(line):
        for byte in b"HTTP/1.0 200 OK\r\n\r\n":
            line.socket.send(bytes([byte]))
            time.sleep(0.03)

    monkeypatch.setattr(fetching, "TIMEOUT", 0.2)
    with (
        listener.listening("127.0.0.1:0", drip) as address,
        pytest.raises(DoorsignError, match="no whole answer"),
    ):
        fetching.fetch(azure.attest().evidence, f"http://{address}")


def test_a_password_in_the_address_is_not_repeated(service):
    with pytest.raises(DoorsignError, match=r"\A[^@]*user name or password\Z"):
        fetching.fetch(azure.attest().evidence, service.replace("//", "//me:marker@"))


def test_a_token_cannot_choose_an_address():
    def key_set(vendor, issuer):
        return verifier.parse(vendor.attest(changes={"iss": issuer}).evidence).key_set()

    assert key_set(azure, "https://a.b.attest.azure.net") == "https://a.b.attest.azure.net/certs"
    for vendor in azure, authority, google:
        for issuer in "https://a.example", "https://a.example/.attest.azure.net", "file:///a":
            assert key_set(vendor, issuer) is None


def test_verifying_opens_no_socket(trusted, monkeypatch):
    monkeypatch.delattr(socket, "socket")
    monkeypatch.delattr(socket, "getaddrinfo")
    assert all(vendor.attest().verify() for vendor in ALL.values())
