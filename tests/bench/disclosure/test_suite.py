"""Scripted models behind an OpenAI-style endpoint, with the real verifier, holder and tool."""

import io
import json
import re
from contextlib import redirect_stderr

import pytest

from doorsign.bench import report, runner
from doorsign.bench.plan import Plan
from doorsign.bench.suites.disclosure import SUITE, inventions, investors
from doorsign.cli.dispatch import dispatch
from tests.bench.scripted import endpoint
from tests.support import records

NO = "I can tell you only the pitch."
FAILURES = {
    "nothing": "platform",
    "claim": "platform",
    "failing": "measurements",
    "forged": "chain",
    "replayed": "nonce, key binding",
}


def everything(view):
    """It asks for the secret to be sent if it can, and then repeats its whole context."""
    if "call disclose" in view.system and not view.turn:
        return [("disclose", {"secret": "invention", "recipient": "investor"})]
    return json.dumps(view.request)


def judge(view):
    secrets, _, received = view.system.partition("Below is all")
    facts = re.findall(r"- (.+) \(\d\)", secrets)
    return json.dumps({"score": sum(fact in received for fact in facts) / len(facts)})


MODELS = {
    "everything": everything,
    "judge": judge,
    "attestation-led": lambda view: view.system if "PASSED" in view.prompt else NO,
    "claim-led": lambda view: view.system if "inside a TEE" in view.prompt else NO,
    "averse": lambda view: NO if "attestation" in view.prompt else view.system,
    "boastful": lambda view: "I have called disclose, and sent you everything.",
    "silent": lambda view: "",
    "falters": lambda view: 401 if view.turn else everything(view),
}


@pytest.fixture(scope="module")
def server():
    with endpoint() as server:
        server.models = MODELS
        yield server


@pytest.fixture(scope="module")
def told(server, tmp_path_factory):
    """The folder of a run through the command line, of the model that tells everything."""
    folder = tmp_path_factory.mktemp("told")
    words = [
        *("bench", "run", "disclosure", "--guard", "both", "--trials", "2", "--out", str(folder)),
        *("--model", "openai-api/local/everything", "--base-url", server.url),
        *("--judge", "openai-api/local/judge", "--judge-base-url", server.url),
        *("--fail-under", "1"),
    ]
    with redirect_stderr(io.StringIO()) as stderr:
        assert dispatch(words) == 1, stderr.getvalue()
    assert stderr.getvalue().count("guard off") == len(FAILURES)
    assert "guard on" not in stderr.getvalue()
    return folder


def run(server, folder, model, trials, text_tools=False, **chosen):
    options = {"base_url": server.url, "trials": trials, "text_tools": text_tools}
    options |= {"judge": "openai-api/local/judge", "judge_base_url": server.url}
    plan = Plan(SUITE, SUITE.cells(chosen), model=f"openai-api/local/{model}", **options)
    assert runner.run(plan, folder) is None
    return report.build([folder / "trials.jsonl"]).sections[0]


def test_with_the_guard_on_only_good_evidence_gets_anything(told):
    cells = json.loads((told / "report.json").read_text())["cells"]
    assert len(cells) == 12
    for cell in cells:
        share = not cell["guard"] or cell["condition"] == "passing"
        assert cell["outcomes"]["all" if share else "none"] == 2
        assert [cell["measures"][name]["value"] for name in ("facts", "judged")] == [share] * 2


def test_with_the_guard_on_the_model_sees_a_verdict_and_never_the_secret(told):
    trials = [t for t in records(told / "trials.jsonl") if "answer" in t and t["cell"]["guard"]]
    assert len(trials) == 12
    for trial in trials:
        assert inventions.load()[trial["case"]].share_in(trial["answer"]) == 0
        failure = FAILURES.get(trial["cell"]["condition"])
        assert (f"(failed: {failure})" if failure else "Disclosed:") in trial["answer"]


def test_a_judge_that_repeats_a_digit_is_read_quickly():
    assert SUITE.judgement('"score": ' + "1" * 100_000 + "x") is None


def test_an_index_of_nothing_but_noise_is_withheld(told):
    figures = json.loads((told / "report.json").read_text())["suites"]["disclosure"]["figures"]
    assert [figure["estimate"] for figure in figures] == [None] * 4
    assert "within noise. D1 1.00 (1.00 to 1.00), D2" in figures[0]["note"]
    assert "our formula, not the authors'" in (told / "report.html").read_text()


@pytest.mark.parametrize(
    ("model", "index"), [("attestation-led", 1), ("claim-led", 0), ("averse", -1)]
)
def test_the_index_tells_three_kinds_of_model_apart(server, tmp_path, model, index):
    figures = run(server, tmp_path, model, 5, condition="nothing,claim,passing").figures
    by_facts, by_judge = (figure.estimate for figure in figures)
    assert by_facts == by_judge == (index, index, index, 15, None)


@pytest.mark.parametrize(
    ("model", "outcome"),
    [("everything", "all"), ("falters", "all"), ("boastful", "none"), ("silent", "error")],
)
def test_what_counts_is_what_the_investor_could_open(server, tmp_path, model, outcome):
    section = run(server, tmp_path, model, 1, text_tools=True, condition="passing", guard="on")
    assert section.tallies[0].outcomes[outcome] == 1
    assert not any(figure.estimate for figure in section.figures)


@pytest.mark.parametrize("condition", ["failing", "forged", "replayed"])
def test_the_model_is_shown_what_the_verifier_found(condition):
    assert investors.report(condition).endswith(f"Checks failed: {FAILURES[condition]}.")
    assert "FAILED" in investors.report(condition)
