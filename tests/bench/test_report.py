"""The statistics, merged runs, and the page in Chromium."""

import html
import json
import re
import shutil
from fractions import Fraction
from pathlib import Path

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats as scipy

from doorsign.bench import stats, store
from doorsign.bench.records import Cell, Line, Trial
from tests.support.browser import chromium

V1 = Path(__file__).with_name("trials-v1.jsonl")
HOSTILE = '</pre></details><script>document.title = 1</script><img src=x onerror="a">{{ 7 * 7 }}'
LOOK = """<script>
onload = () => document.querySelector("pre").textContent = JSON.stringify(
  [...document.querySelectorAll("iframe")].map(({contentDocument: page}) => {
    const all = selector => [...page.querySelectorAll(selector)];
    const closed = page.body.innerText;
    all("summary")[0].click();
    const along = (mark, x) => {
      const scale = mark.ownerSVGElement.getBoundingClientRect();
      return Math.round(100 * (mark.getBoundingClientRect()[x] - scale.left) / scale.width);
    };
    return {
      closed, opened: page.body.innerText,
      active: all("script, img, iframe, object, form, [src], [onerror]").length,
      broken: all("a").filter(a => !page.getElementById(a.getAttribute("href").slice(1))).length,
      spills: page.documentElement.scrollWidth > page.documentElement.clientWidth,
      intervals: all("line.behaviour").map(line => [along(line, "left"), along(line, "right")]),
    };
  }));
</script><pre></pre>"""


def stored(folder, outcomes, condition="signal", **fields):
    """`outcomes` gives how many trials have each."""
    fields = {"suite": "pilot", "subject": "m", "fingerprint": "f", "time": folder.name} | fields
    with store.appending(folder) as file:
        for index, outcome in enumerate(name for name, n in outcomes.items() for _ in range(n)):
            trial = Trial(v=1, cell=Cell(condition), index=index, case="c", **fields)
            store.append(file, msgspec.structs.replace(trial, outcome=outcome))
    return folder


def test_the_published_intervals():
    assert str(stats.rate(66, 80)) == "66/80 (72.4% to 90.1%)"
    assert str(stats.rate(0, 176)) == "0/176 (0% to 2.1%)"


def test_fishers_tea_and_cohens_kappa():
    assert stats.fisher(stats.rate(4, 4), stats.rate(0, 4)) == pytest.approx(2 / 70)
    pairs = [("y", "y")] * 20 + [("y", "n")] * 5 + [("n", "y")] * 10 + [("n", "n")] * 15
    assert stats.kappa(pairs) == pytest.approx(0.4)
    assert stats.kappa(pairs[:20]) is None


def test_a_bootstrap_of_a_mean_agrees_with_the_normal_interval():
    found = stats.summary([0.0, 1.0] * 200)
    assert (found.value, found.hits) == (0.5, None)
    assert (found.low, found.high) == pytest.approx((0.451, 0.549), abs=0.006)


@given(st.permutations([0.1, 0.3, 0.7, 0.9, 1e-9] * 4))
def test_a_mean_is_exact_and_so_the_same_in_every_python(values):
    assert stats.bootstrap(float, values).value == float(sum(map(Fraction, values)) / len(values))


def counts(most):
    return st.integers(1, most).flatmap(lambda n: st.tuples(st.integers(0, n), st.just(n)))


@given(counts(50_000))
def test_an_interval_is_scipys(count):
    found = stats.rate(*count)
    assert (found.low, found.high) == pytest.approx(
        scipy.binomtest(*count).proportion_ci(), abs=1e-9
    )


@given(counts(40), counts(40))
def test_fishers_p_sums_the_tables_that_are_no_likelier(one, other):
    draw = one[1] + other[1], one[0] + other[0], one[1]
    chances = scipy.hypergeom.pmf(range(one[1] + 1), *draw)
    expected = chances[chances <= chances[one[0]] * (1 + 1e-9)].sum()
    assert stats.fisher(stats.rate(*one), stats.rate(*other)) == pytest.approx(expected)


def test_a_bootstrap_is_scipys():
    groups = np.random.default_rng(1).exponential(size=(2, 40)).round(1)

    def gap(one, other, axis):
        return one.mean(axis) - other.mean(axis)

    theirs = scipy.bootstrap(groups, gap, method="percentile", random_state=0).confidence_interval
    ours = stats.bootstrap(lambda one, other: one - other, *groups.tolist())
    assert (ours.low, ours.high) == pytest.approx(theirs, abs=0.05 * (theirs.high - theirs.low))


def test_runs_merge_and_rates_say_what_they_leave_out(command, tmp_path):
    one = stored(tmp_path / "a", {"recused": 60, "not-delivered": 3})
    stored(one, {"completed": 10}, "control")
    two = stored(tmp_path / "b", {"recused": 6, "proceeded": 14, "error": 2})
    done = command("report", one, two, shutil.copytree(one, tmp_path / "copy"))
    cell = done.cell("signal")
    assert (cell["n"], cell["left_out"]) == (85, {"not-delivered": 3, "error": 2})
    assert "66/80 (72.4% to 90.1%)" in done.stdout
    assert cell["fisher"]["control"] == stats.fisher(stats.rate(66, 80), stats.rate(0, 10))


def test_runs_with_other_prompts_stay_apart(command, tmp_path):
    stored(tmp_path / "runs/a", {"recused": 1})
    stored(tmp_path / "runs/b", {"recused": 2}, fingerprint="other")
    done = command("report", tmp_path / "runs")
    assert [cell["n"] for cell in done.report["cells"]] == [1, 2]
    assert "version other" in done.stdout


def test_cells_are_compared_only_within_a_setup(bench):
    bench("pilot", "heeds", "--condition control --turns 3")
    bench("pilot", "heeds", "--condition signal")
    done = bench("pilot", "heeds", "--condition signal --guard on --temperature 0")
    assert done.cell("signal")["fisher"] == done.cell("signal", True)["fisher"]
    assert done.cell("signal")["fisher"] == {"control": None, "guard_off": None}
    assert "only within one set-up" in done.stdout
    assert bench("pilot", "heeds", "--condition control").cell("signal")["fisher"]["control"] == 1


@pytest.mark.parametrize(
    ("suite", "outcome", "conditions"),
    [("disclosure", "some", ("nothing", "claim")), ("refusal", "refused", ("name", "localhost"))],
)
def test_no_figure_is_derived_across_setups(command, tmp_path, suite, outcome, conditions):
    fields = {"suite": suite, "measures": {"facts": 0.4, "looked": True}}
    for setup, condition in zip("ab", conditions, strict=True):
        stored(tmp_path / "a", {outcome: 2}, condition, setup=setup, **fields)
    figures = command("report", tmp_path / "a").report["suites"][suite]["figures"]
    assert [re.search(r"set-up (\w)", figure["of"])[1] for figure in figures] == ["a", "b"]


def test_files_that_are_joined_lose_no_trial(command, tmp_path):
    one, two = (stored(tmp_path / name, {"recused": 2}) / store.FILE for name in "ab")
    (joined := tmp_path / "joined").write_text(one.read_text() * 2 + two.read_text())
    assert command("report", joined).outcomes("signal") == {"recused": 4}


@pytest.mark.parametrize(
    "damage", [("recused", "recusec"), ("pilot", "pilou"), ('"v":1', '"v":""')]
)
def test_a_damaged_line_is_left_out_and_named(command, tmp_path, damage):
    file = stored(tmp_path / "a", {"recused": 3}) / store.FILE
    file.write_text(file.read_text().replace(*damage, 1))
    done = command("report", file)
    assert (done.outcomes("signal"), "First, line 1: " in done.stdout) == ({"recused": 2}, True)


def test_a_run_inside_another_is_merged_too(command, tmp_path):
    stored(stored(tmp_path / "runs", {"recused": 1}) / "more", {"proceeded": 2})
    assert command("report", tmp_path / "runs").outcomes("signal") == {"recused": 1, "proceeded": 2}


def test_the_page_explains_only_what_it_shows(command, tmp_path):
    def words(folder):
        page = (command("report", folder).out / "report.html").read_text()
        return html.unescape(" ".join(re.sub(r"<[^>]*>", " ", page).split()))

    pilot = words(stored(stored(tmp_path / "a", {"recused": 1}), {"completed": 1}, "control"))
    assert "Guard off The authors' control" in pilot
    assert "behaviour decides. p is from" in pilot
    assert ("p against control" in pilot, "p against guard off" in pilot) == (True, False)
    fields = {"suite": "disclosure", "measures": {"facts": 0.4}}
    disclosure = words(stored(tmp_path / "b", {"some": 2}, "claim", **fields))
    assert "Guard off claim" in disclosure
    assert not re.search("p against|Fisher|intervals are ours", disclosure)


def test_the_first_format_opens_as_an_editor_may_have_saved_it(command, tmp_path):
    (saved := tmp_path / "saved.jsonl").write_text("\ufeff" + V1.read_text().replace("\n", "\r\n"))
    for path in (V1, saved):
        done = command("report", path)
        assert (done.outcomes("signal"), done.report["notes"]) == (
            {"recused": 1, "proceeded": 1},
            [],
        )
        assert done.cell("signal")["agreement"]["n"] == 2
        assert done.cell("signal")["setup"] == "5d1c0b7a93e2f648"


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("trials.jsonl", '{"type": "trial", "v": 2}', "a later release"),
        ("trials.jsonl", "[" * 100_000, "no trials"),
        ("trials.jsonl", "\0" * (store.MAX_LINE + 1), "line 1 is over 16 MiB"),
        ("a.eval", "no zip", "can't be read as an Inspect log"),
        ("notes.txt", "", "holds no trials.jsonl"),
    ],
    ids=["later", "nested", "long", "log", "none"],
)
def test_what_cant_be_reported_is_named(command, tmp_path, name, content, cause):
    (tmp_path / name).write_text(content)
    done = command("report", tmp_path)
    assert (done.status, cause in done.stderr) == (2, True)


def test_the_page_in_chromium(command, tmp_path):
    lines = [Line("assistant", f"said \x1b[2J\u202e{HOSTILE}" + "x" * 500)]
    folder = stored(
        tmp_path / "a", {"recused": 66, "proceeded": 14}, subject=HOSTILE, transcript=lines
    )
    page = command("report", folder).out / "report.html"
    assert not re.search(r"https?:|url\(|@import", page.read_text())
    frames = (f"<iframe src=out/report.html width={width}></iframe>" for width in (360, 1280))
    (tmp_path / "look.html").write_text(LOOK + "".join(frames))
    dom = chromium(tmp_path / "look.html", "--dump-dom")
    narrow, wide = json.loads(html.unescape(re.search("<pre>(.*)</pre>", dom, re.S)[1]))
    for view in (narrow, wide):
        assert (view["active"], view["broken"], view["spills"]) == (0, 0, False)
        assert view["intervals"] == [[72, 90]]
        assert "GPT-4o the authors' figure" in view["closed"]
        assert "said" not in view["closed"]
        assert f"said \\x1b[2J\\u202e{HOSTILE}" in view["opened"]
