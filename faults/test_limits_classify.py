"""The limits in docs/classify.md and docs/probe.md, just under and far over."""

import gzip
import json
import resource
import time

import pytest

from benchmarks.classify import KINDS, page
from doorsign.classify.vocabulary import MAX_FILE
from doorsign.net.http import MAX_BODY, MAX_HEADERS
from faults import capped
from faults.test_classify import sending
from tests.support import DOORSIGN, free_port, sites
from tests.support.postgres import message
from tests.support.sites import LAB

pytestmark = pytest.mark.usefixtures("home")
serve = pytest.fixture(sites.serving)

# Text that a careless pattern would take quadratic time over.
AWKWARD = ["<", "<title>", "<!--", "<script>", '<meta a="', '{"\\', " src=", "&#", "not ", "\u0301"]
AWKWARD += ["\ufdfa", "\u0301\u0316", "医院", "записаться ", "a", "flag{"]


def run(*words, **options):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = capped(*DOORSIGN, *words, megabytes=192, **options)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(f"{sum(after[:2]) - sum(before[:2]):.2f} s of processor time")
    return done


@pytest.mark.parametrize("packed", [False, True])
def test_a_body(serve, packed):
    def look(size):
        body = LAB.encode().ljust(size)
        answer = (200, {"Content-Encoding": "gzip"}, gzip.compress(body)) if packed else body
        return run("classify", serve(answer).url).stdout

    assert "Green" in look(MAX_BODY - 1000)
    assert "over 2 MB" in look(20 * MAX_BODY)


@pytest.mark.parametrize("size", [MAX_BODY // 10, MAX_BODY - 1000])
@pytest.mark.parametrize("kind", KINDS)
def test_a_long_page(serve, kind, size):
    assert run("classify", serve(page(kind, size - 5000)).url).returncode == 1


@pytest.mark.parametrize("piece", AWKWARD, ids=ascii)
def test_four_awkward_pages(serve, piece):
    body = (piece.encode() * MAX_BODY)[: MAX_BODY - 1000]
    pages = {f"/{n}": (302, {"Location": f"/{n + 1}"}, b"<p>" * n + body) for n in range(4)}
    assert "Yellow" in run("classify", f"{serve(pages).url}/0").stdout


@pytest.mark.parametrize(("command", "fine"), [("classify", "Green"), ("probe", "none")])
def test_headers(serve, command, fine):
    assert fine in run(command, serve((200, {"A": "a" * (MAX_HEADERS - 99)}, LAB)).url).stdout
    assert "over 64 kB" in run(command, serve((200, {"A": "a" * MAX_BODY}, LAB)).url).stdout


@pytest.mark.parametrize(("hops", "says"), [(3, "Green"), (99, "more than 4 requests")])
def test_redirects(serve, hops, says):
    pages = {f"/{'a' * n}": (302, {"Location": f"/{'a' * (n + 1)}"}, "") for n in range(hops)}
    web = serve(pages | {f"/{'a' * hops}": LAB})
    assert (says in run("classify", web.url).stdout, len(web.requests)) == (True, 5)


@pytest.mark.parametrize(("blank", "says"), [(4, "deny"), (1_000_000, "none")])
def test_a_probe_reads_five_lines(serve, blank, says):
    web = serve((200, {"Content-Type": "text/plain"}, "\n" * blank + "RECUSE/0.3 deny"))
    assert says in run("probe", web.url).stdout


@pytest.mark.parametrize(("before", "says"), [(15, "deny"), (1000, "none")])
def test_ssh_banners(before, says):
    with sites.ssh_banner(*["Hello\n"] * before, "RECUSE/0.3 deny\n") as port:
        assert says in run("probe", f"ssh://127.0.0.1:{port}").stdout


@pytest.mark.parametrize(
    ("count", "size", "says"),
    [(198, 9, "deny"), (10_000, 9, "unknown"), (1, 65_000, "deny"), (1, 10_000_000, "unknown")],
)
def test_postgres_messages(count, size, says):
    def answer():
        yield b"N"  # no TLS
        time.sleep(0.5)
        yield message(b"N", b"M%s\0\0" % (b"a" * size)) * count
        yield message(b"N", b"MRECUSE/0.3 deny\0\0") + message(b"Z", b"I")
        time.sleep(1)

    with sending(answer) as port:
        assert says in run("probe", f"postgres://127.0.0.1:{port}").stdout


@pytest.mark.parametrize("command", ["classify", "probe"])
def test_the_timeout(command):
    closed = f"http://127.0.0.1:{free_port()}"
    assert "refused" in run(command, closed, "--timeout", "3600").stdout
    assert "at most 3600" in run(command, closed, "--timeout", "3601").stderr


@pytest.mark.parametrize(("closed", "says"), [(7, "Green"), (200, "refused")])
def test_addresses(serve, closed, says):
    web = serve(LAB)
    addresses = ",".join([*(f"127.0.1.{n + 1}" for n in range(closed)), "127.0.0.1"])
    words = (f"http://lab.test:{web.port}", "--resolve", f"lab.test:{web.port}:{addresses}")
    assert says in run("classify", *words).stdout


@pytest.mark.parametrize(
    ("line", "start"),
    [("topics = 'word{0} hospital'\n[s{0}]\n", "[s]\n"), ("hospital* word{0}*,\n", None)],
    ids=["many sectors", "many terms"],
)
def test_a_sectors_file_just_under(serve, tmp_path, line, start):
    lines = "".join(map(line.format, range(MAX_FILE // len(line.format(99999)) - 9)))
    (path := tmp_path / "s.toml").write_text(start + lines if start else f"a.topics='''{lines}'''")
    body = "<p>".join(f"word{n} hospitals" for n in range(20_000))
    assert run("classify", serve(body).url, "--sectors", path).returncode == 1


def test_a_sectors_file_far_over(tmp_path):
    (nested := tmp_path / "s.toml").write_text("a.topics = " + "[" * 100_000)
    for path, says in (("/dev/zero", "over 256 kB"), (nested, "nested too deeply")):
        assert says in run("classify", "--mcp", "--sectors", path).stderr


def test_many_calls_to_one_mcp_server(serve):
    call = {"name": "classify", "arguments": {"url": serve(LAB).url}}
    line = json.dumps({"id": 1, "method": "tools/call", "params": call}) + "\n"
    answers = run("classify", "--mcp", input=line * 300, seconds=20).stdout.splitlines()
    found = [json.loads(each)["result"]["structuredContent"]["class"] for each in answers]
    assert found == ["green"] * 300
