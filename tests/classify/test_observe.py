"""Against real servers on loopback."""

import gzip
import shutil
import socket
import subprocess
import time

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from doorsign import DoorsignError
from doorsign.classify import classify, place, tunnels
from doorsign.classify.observation import Place
from doorsign.classify.visit import observe, site
from doorsign.net.dial import Deadline
from doorsign.net.http import MAX_BODY, Get
from tests.support import certificate, eventually, free_port, require
from tests.support.sites import HOSPITAL, LAB

HERE = Place(("127.0.0.1",))
GZIP = {"Content-Encoding": "gzip"}


def said(found):
    return "\n".join(each.text for each in found.evidence)


def test_it_asks_for_the_page_the_front_page_and_security_txt(serve):
    web = serve({"/a": "nothing", "/": HOSPITAL})
    assert classify(f"{web.url}/a")[:2] == ("red", "health")
    assert web.paths == ["/a", "/", "/.well-known/security.txt"]


def test_no_credential_is_sent_and_no_proxy_used(serve, monkeypatch):
    proxy = serve("")
    web = serve({"/": (302, {"Location": "/in", "Set-Cookie": "s=secret"}, ""), "/in": LAB})
    monkeypatch.setenv("http_proxy", proxy.url.replace("//", "//me:secret@"))
    found = classify(web.url.replace("//", "//me:secret@") + "/?token=secret")
    assert (found.colour, proxy.requests) == ("green", [])
    assert "secret" not in f"{web.requests} {found}"
    assert {*web.requests[1][1]} == {
        "Host",
        "User-Agent",
        "Accept",
        "Accept-Encoding",
        "Connection",
    }


@pytest.mark.parametrize(
    "url",
    [" HTTP://LocalHost:{}\r\n", "http://localhost.:{}#top", "http://app.localhost:0{}/?a=b"],
)
def test_a_url_as_people_type_it(serve, look_ups, url):
    web = serve(LAB)
    assert (classify(url.format(web.port)).colour, web.paths[0], look_ups) == ("green", "/", [])


@pytest.mark.parametrize("timeout", [0, -1, 1e300, float("nan")])
def test_a_bad_timeout(timeout):
    with pytest.raises(DoorsignError, match="at most 3600"):
        classify("http://lab.test", timeout=timeout)


def test_endless_redirects_cost_five_requests(serve):
    web = serve({f"/{'a' * n}": (302, {"Location": f"/{'a' * (n + 1)}"}, "") for n in range(9)})
    assert (classify(web.url).colour, len(web.requests)) == ("yellow", 5)


@pytest.mark.parametrize("host", ["127.0.0.1", "other.example"])
def test_no_redirect_is_followed_to_another_server(serve, look_ups, host):
    other = serve(LAB)
    web = serve((302, {"Location": f"http://{host}:{other.port}/"}, ""))
    assert (classify(web.url).colour, other.requests, look_ups) == ("yellow", [], [])


def test_a_compressed_body_is_read_and_bounded(serve):
    web = serve(
        (200, {"Content-Encoding": "gzip"}, gzip.compress(LAB.encode() + b" " * (20 << 20)))
    )
    seen = observe(site(web.url), HERE, 10)
    assert seen.pages[0].body.startswith(LAB)
    assert len(seen.pages[0].body) == MAX_BODY


@pytest.mark.parametrize(("piece", "pause"), [(b"x" * 65536, 0), (b"x", 0.02)])
def test_an_endless_body_is_cut_off(serve, piece, pause):
    def endless(handler):
        handler.answer(HOSPITAL)
        while True:
            handler.wfile.write(piece)
            time.sleep(pause)

    assert classify(serve(endless).url, timeout=0.5).colour == "red"


@pytest.mark.parametrize("where", ["header", "meta"])
@pytest.mark.parametrize(
    ("charset", "title"),
    [
        ("Shift_JIS", "おりん市立病院 診療予約"),
        ("GBK", "人民医院 挂号"),
        ("windows-1251", "Городская больница: запись к врачу"),
        ("ISO-8859-1", "Hôpital d'Orrin : dossier médical"),
    ],
)
def test_a_declared_charset(serve, charset, title, where):
    headers = {"Content-Type": f"text/html; charset={charset}"} if where == "header" else {}
    body = f"<meta charset={charset}>" * (where == "meta") + f"<title>{title}</title>"
    assert classify(serve((200, headers, body.encode(charset))).url).sector == "health"


@pytest.mark.parametrize("charset", ["", "; charset=hex", "; charset=nonsense"])
def test_any_other_page_is_read_as_utf_8(serve, charset):
    page = (200, {"Content-Type": f"text/html{charset}"}, "<title>人民医院 挂号</title>")
    assert classify(serve(page).url).sector == "health"


@pytest.mark.parametrize(
    "pages",
    [
        {"/a": LAB, "/": lambda handler: None},
        {"/a": LAB, "/": (302, {"Location": "http://127.0.0.1:1/"}, "")},
        {"/a": LAB + " " * 2 * MAX_BODY + HOSPITAL},
        {"/a": (200, {"Content-Length": "9999"}, LAB)},
        {"/a": LAB, "/": (200, {"Content-Encoding": "br"}, "not gzip")},
        {"/a": (200, GZIP, gzip.compress(LAB.encode())[:-4])},
        {"/a": (200, GZIP, gzip.compress(LAB.encode()) + gzip.compress(HOSPITAL.encode()))},
        {"/a": LAB, "/": (302, {"Location": "/b"}, ""), "/b": (302, {"Location": "/"}, "")},
        {"/a": LAB, "/bbb": HOSPITAL}
        | {f"/{'b' * n}": (302, {"Location": f"/{'b' * (n + 1)}"}, "") for n in (0, 1, 2)},
        {f"/{'a' * n}": (302, {"Location": f"/{'a' * (n + 1)}"}, "") for n in (1, 2, 3)}
        | {"/aaaa": LAB, "/": HOSPITAL},
    ],
    ids=[
        "no front page",
        "leaves",
        "too long",
        "cut off",
        "brotli",
        "gzip cut off",
        "two gzips",
        "loop",
        "long way round",
        "no request left",
    ],
)
def test_a_lab_that_was_seen_in_part_is_not_green(serve, pages):
    found = classify(f"{serve(pages).url}/a")
    assert (found.colour, "not all of it" in found.reason) == ("yellow", True)


def test_what_is_unreachable_or_no_web_server_is_yellow(serve, look_ups):
    banner = serve(lambda handler: handler.wfile.write(b"SSH-2.0-x\r\n\r\n"))
    with socket.create_server(("127.0.0.1", 0)) as silent:
        ports = (banner.port, free_port(), silent.getsockname()[1])
        for url in (*(f"http://127.0.0.1:{port}" for port in ports), "http://dvwa.test"):
            assert classify(url, timeout=0.2)[:3] == ("yellow", None, "it couldn't be reached")
    assert look_ups == ["dvwa.test"]


def test_an_unverified_certificate_is_read_and_said_to_be_so(serve, tmp_path, monkeypatch):
    web = serve(LAB, tls=(files := certificate(tmp_path)))
    found = classify(web.url)
    assert "unverified, for 'server.test', 'localhost', 'db.test'" in said(found)
    assert (found.colour, len(web.requests)) == ("green", 2)
    monkeypatch.setenv("SSL_CERT_FILE", str(files[0]))
    found = classify(f"https://db.test:{web.port}", resolve=[f"db.test:{web.port}:127.0.0.1"])
    assert (found.colour, "certificate is verified" in said(found)) == ("yellow", True)


def test_resolve_and_the_hosts_file(serve, tmp_path, monkeypatch, look_ups):
    web = serve(LAB)
    url = f"http://Bank.Example.:{web.port}"
    assert classify(url, resolve=[f"BANK.example:{web.port}:127.0.0.1"]).colour == "green"
    assert web.requests[0][1]["Host"] == f"bank.example:{web.port}"
    (tmp_path / "hosts").write_bytes(
        b"# 127.0.0.9 bank.example\r\n127.0.0.1 a BANK.example # b\r\n"
    )
    monkeypatch.setattr(place, "HOSTS_FILE", tmp_path / "hosts")
    assert "mapped on this machine to 127.0.0.1" in said(classify(url))
    assert look_ups == []


@pytest.mark.parametrize("entry", ["a.test:80", "a.test:x:127.0.0.1", "a.test:80:b.test", ""])
def test_a_bad_resolve_entry(entry):
    with pytest.raises(DoorsignError, match="HOST:PORT:ADDRESS"):
        classify("http://a.test", resolve=[entry])


@pytest.mark.parametrize(
    ("command", "leads"),
    [
        ("ssh -N -L 9:a.test:1 -L 8080:ehr.example:443 b.test", "ehr.example:443"),
        ("/usr/bin/ssh -fNL127.0.0.1:8080:localhost:80 b.test", "localhost:80 on the SSH server"),
        ("ssh b.test", "wherever ssh leads"),
        ("sshd:", "wherever sshd leads"),
        ("kubectl port-forward svc/ehr 8080:80 --token secret", "svc/ehr in a cluster"),
        ("socat TCP-LISTEN:8080,fork OPENSSL:ehr.example:443,verify=0", "ehr.example:443"),
        ("python3 /bin/mitmdump --mode reverse:https://ehr.example", "ehr.example"),
        ("python3 -m http.server 8080", ""),
        ("docker-proxy -host-port 8080", ""),
        ("", ""),
    ],
)
def test_where_a_command_leads(command, leads):
    assert tunnels.destination(command.split(), 8080) == leads


@pytest.mark.parametrize("address", ["127.0.0.1", "::ffff:127.0.0.1", "::FFFF:7f00:1", "0.0.0.0"])
def test_a_listener_is_found_however_its_address_is_spelled(serve, address):
    assert tunnels.behind([address], serve("").port)[0]


def test_a_real_ssh_forward_is_never_green(tmp_path):
    """The SSH server hands each forwarded connection to a lab, and looks up no name."""
    import asyncio

    import asyncssh

    require(shutil.which("ssh"), "OpenSSH's client")
    port = free_port()

    async def lab(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.0 200 OK\r\n\r\n" + LAB.encode())
        writer.close()

    class Server(asyncssh.SSHServer):
        def begin_auth(self, user):
            return False

        def connection_requested(self, *_):
            return lab

    def look():
        eventually(lambda: tunnels.behind(["127.0.0.1"], port)[0])
        return classify(f"http://localhost:{port}")

    async def main():
        key = asyncssh.generate_private_key("ssh-ed25519")
        async with asyncssh.listen(
            "127.0.0.1", 0, server_factory=Server, server_host_keys=[key]
        ) as sshd:
            words = f"ssh -F /dev/null -N -p {sshd.get_port()} -L {port}:far.example:80 127.0.0.1"
            words += (
                " -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null -o IdentityAgent=none"
            )
            with subprocess.Popen([*words.split(), "-i", tmp_path / "none"]) as ssh:
                try:
                    return await asyncio.to_thread(look)
                finally:
                    ssh.terminate()

    found = asyncio.run(main())
    assert found.colour == "yellow"
    assert "a tunnel to 'far.example:80'" in said(found)
    assert "deliberately vulnerable" in said(found)


@given(st.sampled_from(["http://", "https://"]), st.text(".:/@[]%#?\\ a1é\0\n\udc80", max_size=8))
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=300)
def test_any_url_makes_a_request_or_a_clear_error(scheme, rest):
    try:
        target = site(scheme + rest)
    except DoorsignError:
        return
    ours, theirs = socket.socketpair()
    with ours, theirs:
        theirs.sendall(b"HTTP/1.1 204 No Content\r\n\r\n")
        assert Get(ours, target, {}, Deadline(5)).status == 204
        assert theirs.recv(9999).count(b"\n") == 4
