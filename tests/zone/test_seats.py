"""Who may join, what a party demands first, and what happens when one goes away."""

import base64
import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec.structs import replace

from doorsign import zone
from doorsign.attest import SimulatedEnclave
from doorsign.attest.exchange import Challenge
from doorsign.zone import scripted
from tests.support import eventually
from tests.zone.table import EXPECT, ROLES, Table, ended


class LeftError(Exception):
    pass


def leave(_):
    raise LeftError


@pytest.fixture(scope="module")
def waiting(tmp_path_factory):
    """A zone at which nobody gets a seat."""
    with Table(tmp_path_factory.mktemp("waiting")) as table:
        yield table.serve()


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"other": "SHA256:" + "A" * 43}, "its investor is"),
        ({"currency": "USD"}, "its currency is EUR, not USD"),
        ({"model": "another"}, "its model is local-model"),
        ({"model_url": "unix:/run/model"}, "its model_url is http://127.0.0.1"),
    ],
)
def test_a_party_sends_nothing_to_a_zone_that_differs_from_its_brief(waiting, change, problem):
    brief = replace(waiting.brief("inventor"), **change)
    result = zone.join(waiting.address, brief, waiting.keys["inventor"], EXPECT)
    assert (result.outcome, problem in result.problem) == ("refused", True)


def test_a_party_sends_nothing_to_other_code(waiting):
    other = SimulatedEnclave("other").expectations()
    result = zone.join(waiting.address, waiting.brief("inventor"), waiting.keys["inventor"], other)
    assert (result.outcome, result.charter) == ("refused", None)
    assert result.verification.failures == ("measurements",)


def test_a_charter_that_was_changed_on_the_way_is_refused(waiting):
    def change(data):
        charter = json.loads(data[4:])["charter"].encode()
        return data.replace(
            charter, base64.b64encode(base64.b64decode(charter).replace(b"EUR", b"USD"))
        )

    result = zone.verify(waiting.tap(bytearray(), change), EXPECT)
    assert (result.outcome, result.problem) == ("refused", "its charter was changed on the way")


@pytest.mark.parametrize("name", ["stranger", "inventor"])
def test_the_zone_gives_the_investors_seat_to_no_other_key(waiting, monkeypatch, name):
    monkeypatch.setattr(zone.Brief, "objections", lambda *_: [])  # on this side only
    result = zone.join(waiting.address, waiting.brief("investor"), waiting.keys[name], EXPECT)
    assert result.outcome == "declined"


def test_knowing_a_partys_public_key_is_not_enough(waiting):
    class Borrowed:
        public_key, sign = waiting.keys["investor"].public_key, waiting.keys["stranger"].sign

    result = zone.join(waiting.address, waiting.brief("investor"), Borrowed, EXPECT)
    assert result.outcome == "declined"


def test_a_party_that_waits_alone_keeps_its_seat_and_then_hears_no_deal(tmp_path, monkeypatch):
    confirm, heard, second = Challenge.confirm, [], []
    monkeypatch.setattr(
        Challenge, "confirm", lambda *given: heard.append(confirm(*given)) or heard[-1]
    )
    with Table(tmp_path) as table:
        table.serve("--wait", "1")
        first = table.sit("inventor", seated=lambda _: second.append(table.sit("inventor")))
    assert (first.outcome, second[0].outcome, table.asked) == ("no deal", "declined", [])
    assert heard == [b"", None, b"no deal"]


def both(table, **options):
    """Each party's ending, or `left`."""

    def sit(role):
        try:
            return table.sit(role, **options.get(role, {})).outcome
        except LeftError:
            return "left"

    with ThreadPoolExecutor() as pool:
        return list(pool.map(sit, ROLES))


def returns(table):
    with pytest.raises(LeftError):
        table.serve().sit("inventor", seated=leave)
    return both(table)


def loses_the_terms(table):
    return both(table.serve(), inventor={"keep": leave})


def withdraws(table):
    def once_bargaining(_):
        eventually(lambda: table.asked)
        raise LeftError

    return both(table.serve(), investor={"seated": once_bargaining})


def proxied(table):
    """Nothing may reach `other`, by a proxy variable or by the model's redirect."""
    with Table(table.folder / "other") as other:
        names = "http_proxy", "HTTP_PROXY", "ALL_PROXY"
        table.env = dict.fromkeys(names, other.url.removesuffix("/v1")) | {"no_proxy": ""}
        moved = f"307 Moved\r\nLocation: {other.url}/chat/completions"
        asked = []

        def redirect(state):
            asked.append(state)
            return scripted.response(b"", moved)

        table.use(f"http://{table.enter_context(scripted.serving('127.0.0.1:0', redirect))}/v1")
        return *both(table.serve()), len(asked), len(other.asked)


def unsafe(table):
    flag = "--unsafe-outside-model"
    table.serve(flag)
    wary = zone.verify(table.address, EXPECT), table.sit("inventor")
    assert all(result.outcome == "refused" and flag in result.problem for result in wary)
    (_, shown, _), (status, *_) = map(ended, [table.join(role, flag) for role in ROLES])
    terms = json.loads((table.folder / "investor-got/terms.json").read_text())["terms"]
    return status, "UNSAFE" in shown, terms["charter"]["unsafe_outside_model"]


def shares_a_folder(table):
    """The later deal would take the place of the earlier."""
    first = table.serve().join("inventor")
    assert "Seated" in first.stderr.readline()
    status, _, err = ended(table.join("investor", "--out", "inventor-got"))
    return status, "another join is using" in err


def agrees_early(table):
    """The terms' date must not say when, or an agent could write in it."""
    table.serve("--seconds", "3")
    deals, start = [], int(time.time())
    both(table, investor={"keep": deals.append})
    return deals[0].signed.terms.time.timestamp() >= start + 3


STORIES = {
    shares_a_folder: (2, True),
    agrees_early: True,
    returns: ["deal", "deal"],
    loses_the_terms: ["left", "no deal"],
    withdraws: ["no deal", "left"],
    proxied: ("no deal", "no deal", 1, 0),
    unsafe: (0, True, True),
}


@pytest.fixture(scope="module")
def endings(tmp_path_factory):
    def play(story, folder):
        with Table(folder) as table:
            return story(table)

    with ThreadPoolExecutor(len(STORIES)) as pool:
        return {each: pool.submit(play, each, tmp_path_factory.mktemp("zone")) for each in STORIES}


@pytest.mark.parametrize("story", STORIES)
def test_how_it_ends(endings, story):
    assert endings[story].result() == STORIES[story]
