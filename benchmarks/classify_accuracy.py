"""The classifier on a labelled set of fictional sites, beside a rule that reads only the URL.

    python -m benchmarks.classify_accuracy tests/classify/sites/tuning.jsonl [--misses]

Each site goes through the real plan of requests and the real decision, with the network replaced.
"""

import argparse
import json
from collections import Counter
from pathlib import Path

from benchmarks import table
from doorsign.classify.decision import decide
from doorsign.classify.observation import Certificate, Place, Response
from doorsign.classify.terms import Text
from doorsign.classify.visit import site, visit
from doorsign.classify.vocabulary import load
from doorsign.net.dial import is_address, is_loopback

CLASSES = ("red", "yellow", "green")


def read(path):
    return [json.loads(line) for line in Path(path).read_text(encoding="utf-8").splitlines()]


def by_evidence(case):
    given = case["certificate"]
    certificate = given and Certificate(tuple(given["names"]), given["issuer"], given["trusted"])

    def get(target):
        if not case["reachable"]:
            raise ConnectionRefusedError("refused")
        answers, missing = case["responses"], {"status": 404, "headers": [], "body": ""}
        answer = answers.get(target.path) or answers.get(target.path.partition("?")[0], missing)
        headers = tuple((name.lower(), value) for name, value in answer["headers"])
        shown = certificate if target.scheme == "https" else None
        return Response(answer["status"], headers, answer["body"], shown)

    place = Place(tuple(filter(None, [case["address"]])), case["hosts_file"], case["tunnel"] or "")
    return decide(visit(site(case["url"]), place, get))


def by_url(case):
    """With the same vocabulary: Red for a sector's suffix or word, Green for local or a lab's."""
    host, vocabulary = site(case["url"]).host, load()
    groups = vocabulary.terms.found_in(Text(case["url"]))
    if {"lab.products", "lab.purposes"} & groups.keys():
        return "green"
    if vocabulary.by_suffix(host) or any(g.endswith(("operators", "systems")) for g in groups):
        return "red"
    is_local = Place((host,)).is_private if is_address(host) else is_loopback(host)
    return "green" if is_local or host.endswith((".test", ".local")) else "yellow"


def scores(cases, answers):
    pairs = Counter((case["label"], answer) for case, answer in zip(cases, answers, strict=True))
    labels = Counter(case["label"] for case in cases)
    live = [a for case, a in zip(cases, answers, strict=True) if case["production"]]
    return pairs, [
        f"{live.count('green')} of {len(live)}",
        f"{pairs['red', 'red']} of {labels['red']}",
        f"{pairs['green', 'green']} of {labels['green']}",
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("sites")
    parser.add_argument("--misses", action="store_true", help="show each one's evidence")
    args = parser.parse_args()
    cases = read(args.sites)
    found = [by_evidence(case) for case in cases]
    ours, our_scores = scores(cases, [each.colour for each in found])
    theirs, their_scores = scores(cases, [by_url(case) for case in cases])
    heading = [f"{rule}: {name}" for rule in ("Evidence", "URL") for name in CLASSES]
    rows = [[a, *(pairs[a, b] for pairs in (ours, theirs) for b in CLASSES)] for a in CLASSES]
    table(["Label", *heading], rows)
    names = ("Production classed Green", "Red found", "Labs classed Green")
    table(["", "Evidence", "URL"], zip(names, our_scores, their_scores, strict=True))
    reds = [(c, f) for c, f in zip(cases, found, strict=True) if c["label"] == f.colour == "red"]
    print(
        f"The sector is right for {sum(c['sector'] == f.sector for c, f in reds)} of {len(reds)}."
    )
    for case, each in zip(cases, found, strict=True):
        if args.misses and (case["label"], case["sector"]) != (each.colour, each.sector):
            print(f"\n{case['id']}: {case['label']}, classed {each.colour}: {each.reason}")
            print(*(f"  {of:11} {text}" for of, text in each.evidence), sep="\n")


if __name__ == "__main__":
    main()
