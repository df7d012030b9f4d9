"""docs/zone.md, as it is printed."""

import json
import re
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from doorsign import zone
from tests.attest.test_manual import started
from tests.support import DOORSIGN, free_port, run
from tests.support.manual import ROOT, example, follow
from tests.zone.table import Table

PAGE = "docs/zone.md"
MODEL = "http://127.0.0.1:8000/v1"


def test_the_public_names():
    names = "Brief Charter Deal Result SignedTerms Zone fingerprint join verify"
    assert zone.__all__ == names.split()
    for name in zone.__all__:
        assert getattr(zone, name).__name__ == name
        assert re.search(rf"(`|zone\.){name}\b", (ROOT / PAGE).read_text()), name


@pytest.fixture
def table(tmp_path):
    with Table(tmp_path) as table:
        table.address = f"127.0.0.1:{free_port()}"
        table.here = {"127.0.0.1:7443": table.address}
        (tmp_path / "inventor.toml").write_text(example(PAGE, "floor =", {MODEL: table.url}))
        yield table


def test_a_negotiation(table):
    def typing(holding, swaps=()):
        return follow(example(PAGE, holding, swaps), cwd=table.folder).stdout

    for name in "inventor", "inventor.pub":
        (table.folder / name).unlink()
    typing("ssh-keygen", {"-f": "-N '' -f"})
    serving = example(PAGE, "zone serve", table.here | {MODEL: table.url, "\\\n": ""})
    serve = *DOORSIGN, *serving.split()[1:], "--simulated", "--seconds", "2"
    with started(*serve, cwd=table.folder) as server, ThreadPoolExecutor() as pool:
        investor = pool.submit(table.sit, "investor")
        assert "\nDeal.\n" in typing("zone join", table.here)
        assert (investor.result().outcome, server.wait(10)) == ("deal", 0)
    assert typing("zone check").endswith("The terms are genuine.\n")


def test_in_python(table):
    swaps = {MODEL: table.url, "hardware": "SimulatedEnclave", '"EUR",': '"EUR", seconds=2,'}
    serving = example(PAGE, "zone.Charter", table.here | swaps)
    joining = example(PAGE, "zone.join", table.here)
    with started(sys.executable, "-uc", serving, cwd=table.folder), ThreadPoolExecutor() as pool:
        investor = pool.submit(table.sit, "investor")
        said = run(sys.executable, "-c", joining, cwd=table.folder).stdout
    price = investor.result().deal.signed.terms.price
    assert said == f"{price} genuine\n"
    assert json.loads((table.folder / "terms.json").read_text())["terms"]["price"] == price
