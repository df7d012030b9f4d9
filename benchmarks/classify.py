"""The classifier: its decision on a 1 MB page, and a whole look at a site on loopback."""

import json
import random
import subprocess
import sys
from contextlib import closing
from functools import partial
from html.parser import HTMLParser
from pathlib import Path
from pydoc_data.topics import topics
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks import interleaved, ratio, table, timed
from doorsign.classify import classify
from doorsign.classify.decision import decide
from doorsign.classify.observation import Observation, Place, Response
from doorsign.classify.visit import SECURITY_TXT, site
from doorsign.classify.vocabulary import DATA
from tests.support import certificate
from tests.support.sites import HOSPITAL, Site

PROGRAM = Path(sys.executable).with_name("doorsign")
PROSE = "".join(topics.values()).replace("<", "").split("\n\n")
TERMS = "".join(path.read_text() for path in sorted(DATA.glob("*.toml"))).split(", ")
HAN = [chr(code) for code in range(0x4E00, 0x5A00)]
KINDS = {
    "English prose": lambda n, pick: f"<p>{pick.choice(PROSE)} {n}</p>",
    "a dense table": lambda n, _: f'<tr class="r"><td>{n}</td><td><a href="/{n}">x</a></td></tr>',
    "Chinese": lambda _, pick: f"<p>{''.join(pick.choices(HAN, k=60))}</p>",
    "scripts": lambda n, _: f"<script>var a{n} = {list(range(200))};</script>",
    "our own terms, shuffled": lambda _, pick: f"<li>{' '.join(pick.sample(TERMS, 4))}</li>",
    "unclosed tags": lambda n, _: "<title <h1 <meta a=" if n % 50 else ">",
}


def page(kind, size=1_000_000):
    body, n, pick = bytearray(HOSPITAL.encode()), 0, random.Random(0)
    while len(body) < size:
        body += KINDS[kind](n := n + 1, pick).encode()
    return body.decode()


def milliseconds(times):
    return f"{median(times) * 1000:.0f} ms"


def decisions(rounds):
    for kind in KINDS:
        pages = (Response(200, (), text := page(kind)),)
        seen = Observation(site("http://localhost"), Place(("127.0.0.1",)), pages)
        decide(seen)  # loads the vocabulary
        peer = timed(lambda text: HTMLParser().feed(text), text)
        ours, theirs = interleaved({"ours": timed(decide, seen), "peer": peer}, rounds).values()
        yield kind, milliseconds(ours), milliseconds(theirs), f"{ratio(ours, theirs):.2f}"


def look(url, rounds):
    """curl makes the same two requests."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    run = partial(subprocess.run, capture_output=True)
    call = {"name": "classify", "arguments": {"url": url}}

    def command():
        assert b": Red" in run([PROGRAM, "classify", url]).stdout

    def tool():
        print(json.dumps({"id": 1, "method": "tools/call", "params": call}), file=server.stdin)
        assert '"red"' in server.stdout.readline()

    curl = ["curl", "-qsk", "--noproxy", "*", url, url + SECURITY_TXT]
    with subprocess.Popen([PROGRAM, "classify", "--mcp"], **pipes) as server:
        tool()
        contenders = {
            "curl": timed(partial(run, check=True), curl),
            "library": timed(classify, url),
            "tool": timed(tool),
            "python": timed(run, [sys.executable, "-c", "pass"]),
            "command": timed(command),
        }
        results = interleaved(contenders, rounds)
    starts = ratio(results["command"], results["python"])
    return *map(milliseconds, results.values()), f"{starts:.1f}"


def looks(rounds):
    with TemporaryDirectory() as folder:
        for name, body, tls in (
            ("A small page", HOSPITAL, None),
            ("The same, with TLS", HOSPITAL, certificate(Path(folder))),
            ("1 MB of prose", page("English prose"), None),
        ):
            with closing(Site(body, tls)) as web:
                yield name, *look(web.url, rounds)


def main(rounds=9):
    table(["1 MB of", "`decide`", "`html.parser`", "Ratio"], decisions(rounds))
    heading = ["Site", "`curl`", "`classify()`", "MCP call", "Bare Python", "Command", "Starts"]
    table(heading, looks(rounds))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
