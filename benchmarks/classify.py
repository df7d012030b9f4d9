"""Classifying a 1 MB page after the fetch, beside one pass of Python's own HTML parser."""

import random
from html.parser import HTMLParser
from pydoc_data.topics import topics
from statistics import median

from benchmarks import interleaved, ratio, table, timed
from doorsign.classify.decision import decide
from doorsign.classify.observation import Observation, Place, Response
from doorsign.classify.visit import site
from doorsign.classify.vocabulary import DATA
from tests.support.sites import HOSPITAL

SIZE = 1_000_000


def pages():
    prose = "".join(topics.values()).replace("<", "").split("\n\n")
    terms = "".join(path.read_text() for path in sorted(DATA.glob("*.toml"))).split(", ")
    pick = random.Random(0)

    def han():
        return "".join(chr(pick.randrange(0x4E00, 0x5A00)) for _ in range(60))

    yield "English prose", lambda n: f"<p>{pick.choice(prose)} {n}</p>"
    yield "a dense table", lambda n: f'<tr class="r"><td>{n}</td><td><a href="/{n}">x</a></td></tr>'
    yield "Chinese", lambda n: f"<p>{han()}</p>"
    yield "scripts", lambda n: f"<script>var a{n} = {list(range(200))};</script>"
    yield "our own terms, shuffled", lambda n: f"<li>{' '.join(pick.sample(terms, 4))}</li>"
    yield "unclosed tags", lambda n: "<title <h1 <meta a=" if n % 50 else ">"


def main():
    rows = []
    for name, piece in pages():
        body, n = bytearray(HOSPITAL.encode()), 0
        while len(body) < SIZE:
            body += piece(n := n + 1).encode()
        text = body.decode()
        seen = Observation(
            site("http://localhost"), Place(("127.0.0.1",)), (Response(200, (), text),)
        )
        decide(seen)  # loads the vocabulary
        peer = timed(lambda text: HTMLParser().feed(text), text)
        results = interleaved({"ours": timed(decide, seen), "peer": peer}, rounds=7)
        times = (f"{median(each) * 1000:.0f} ms" for each in results.values())
        rows.append([name, *times, f"{ratio(*results.values()):.2f}"])
    table(["1 MB of", "`decide`", "`html.parser`", "Ratio"], rows)


if __name__ == "__main__":
    main()
