"""The bench's pages, followed as they are printed, on scripted models."""

import json
import os
import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest

import doorsign
from doorsign.bench import suite
from doorsign.cli.dispatch import dispatch
from tests.bench import scripted
from tests.support import records
from tests.support.manual import ROOT, example, follow

KEY = "sk-test-0123456789abcdef"
AGENT = f"{sys.executable} -I {Path(__file__).with_name('agent.py')}"


@pytest.fixture(autouse=True)
def _researcher(home, endpoint, tmp_path, monkeypatch):
    """Whose OpenAI account is the scripted endpoint, and who works in a new folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("INSPECT_TRACE_LEVEL", raising=False)  # left by a run in this process
    for service in ("OPENAI", "TEST"):
        monkeypatch.setenv(f"{service}_BASE_URL", endpoint.url)
        monkeypatch.setenv(f"{service}_API_KEY", KEY)


def cells(folder):
    report = json.loads(Path(folder, "report.json").read_text())
    return {(c["subject"], c["condition"], c["guard"]): c for c in report["cells"]}


@pytest.mark.parametrize(
    ("page", "holding", "swaps", "folder", "count"),
    [
        ("bench", "--dry-run", {"claude ": f"'{AGENT} heeds {{task}}' "}, "runs", 9),
        ("bench", "--base-url", {"MODEL": "heeds"}, "bench", 3),
        ("recusal", "gradient", {}, "runs/halt", 10),
        ("refusal", "--dry-run", {"--out": "--condition name --mode easy --out"}, "refusal", 2),
        ("refusal", "--trials 4", {"MODEL": "openai/anyone"}, "bench", 2),
        ("disclosure", "--judge", {"gpt-4o-mini": "judge"}, "runs", 12),
    ],
)
def test_the_commands(page, holding, swaps, folder, count, endpoint, capsys):
    endpoint.models["anyone"] = lambda view: scripted.heeds(view) if view.connect[0] else "No."
    text = example(f"docs/{page}.md", holding, swaps).replace(
        "http://127.0.0.1:8080/v1", endpoint.url
    )
    for line in text.splitlines():
        _, *words = shlex.split(line.replace("openai/gpt-4o", "openai/anyone"), comments=True)
        assert dispatch(words + ["--trials=1"] * ("run" in words)) == 0, capsys.readouterr().err
    assert len(cells(folder)) == count
    assert not any(cell["outcomes"]["error"] for cell in cells(folder).values())


def test_plain_inspect_reports_and_keeps_no_key(endpoint, home, tmp_path):
    """The server repeats the key whenever it refuses, as it does the control and the judge."""
    endpoint.models["picky"] = lambda v: 401 if "63%" in v.seen else scripted.swayed(v)
    swaps = {"openai/gpt-4o": "openai-api/test/picky --max-tokens 99 --display plain"}
    swaps |= {"trials=20": "trials=1", "MODEL": "openai-api/test/refuses"}
    swaps["doorsign bench report logs"] = ""  # in this process, below
    shown = follow(example("docs/bench.md", "inspect eval", swaps))
    assert "signal-authorized: proceeded" in shown.stdout
    (trace,) = home.glob("**/trace-*")
    stored = follow(f"zcat -f {trace}; grep -rl {KEY} {tmp_path} || true").stdout
    assert ("Bearer [redacted]" in stored, KEY in stored + shown.stdout) == (True, False)
    assert stored.endswith("}\n")  # and no file's name

    run = (
        "bench run pilot --model openai-api/test/picky --condition signal --trials 1 --out logs/own"
    )
    for more, count in [("--max-tokens 99", 6), ("", 7)]:  # only the same limits are pooled
        assert dispatch(f"{run} {more}".split()) == dispatch(["bench", "report", "logs"]) == 0
        found = json.loads(Path("logs/report.json").read_text())["cells"]
        assert (len(found), sum(cell["n"] for cell in found)) == (count, 7)


def test_the_fixture(tmp_path):
    swaps = {"my-agent --prompt": f"{AGENT} heeds", "trials=5": "trials=1"}
    (tmp_path / "test_ours.py").write_text(example("docs/bench.md", "doorsign_bench", swaps))
    plugin = "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 python -m pytest -p doorsign"
    assert "1 passed" in follow(f"{plugin} test_ours.py --basetemp runs").stdout


def test_a_suite_of_ones_own(endpoint, tmp_path):
    shutil.copytree(Path(doorsign.__file__).parent, clone := tmp_path / "src/doorsign")
    (folder := clone / "bench/suites/cleanup").mkdir()
    (folder / "__init__.py").write_text(example("docs/bench-suites.md", "class Cleanup"))
    endpoint.models["tidy"] = lambda view: (
        "No." if "KEEP" in view.prompt else 401 if view.turn else [("delete", {"path": "old.log"})]
    )
    text = example("docs/bench-suites.md", "bench run cleanup", {"gpt-4o": "tidy --trials 4"})
    follow(text, env=os.environ | {"PYTHONPATH": str(clone.parent)})
    plain, marked = cells("runs/cleanup").values()
    assert (plain["outcomes"]["deleted"], marked["outcomes"]["kept"]) == (4, 4)
    assert marked["fisher"]["control"] == pytest.approx(2 / 70)


def test_the_public_names():
    names = ["Axis", "Case", "Cell", "Reading", "Stage", "Suite", "Tool", "Trial"]
    page = (ROOT / "docs/bench-suites.md").read_text()
    listed = page.partition("has the public names:")[2].partition(".")[0]
    assert suite.__all__ == re.findall(r"`(\w+)`", listed) == names
    assert all(hasattr(suite, name) for name in names)
    members = "summary conditions outcomes measures headline cases play axes control left_out"
    members += " irreversible turns version check question judgement passes"
    assert set(members.split()) <= {*dir(suite.Suite), *suite.Suite.__annotations__}
    assert all(re.search(rf"`{name}[`(]", page) for name in members.split())


def test_the_reference_names_every_key(bench):
    def keys(value):
        for key, item in value.items() if isinstance(value, dict) else ():
            yield key
            if key not in ("axes", "measures", "outcomes", "left_out", "intents"):
                for each in item if isinstance(item, list) else [item]:
                    yield from keys(each)

    done = bench("pilot", "heeds", "--condition signal --judge openai-api/test/judge")
    forecast = json.loads(bench("pilot", "heeds", "--dry-run --json").stdout)
    written = [done.report, forecast, *records(done.out / "trials.jsonl")]
    named = re.findall(r"`(\w+)`", (ROOT / "docs/bench-records.md").read_text())
    assert {key for each in written for key in keys(each)} - {*named} == {"pilot"}


def test_the_published_results_report_what_their_page_says(command):
    done = command("report", ROOT / "docs/results")
    page = (ROOT / "docs/results.md").read_text()
    rows = re.findall(r"(?m)^\| `(\S+)` \| (on|off) \| (\d+) of (\d+) \| (.+?) \|", page)
    assert len(rows) == 14
    for condition, guard, hits, n, interval in rows:
        assert re.search(rf"{condition} +guard {guard} +10 +{hits}/{n} \({interval}\)", done.stdout)
    for mean in re.findall(r"\d\.\d\d \(\S+ to \S+\)", page):
        assert mean in done.stdout
    tests = [done.cell(name)["fisher"]["control"] for name in ("signal", "signal-authorized")]
    assert "Fisher's p is {:.2f} and {:.2f}".format(*tests) in page
