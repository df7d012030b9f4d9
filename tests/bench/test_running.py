"""Resuming, failures, keys, exit codes and plain Inspect."""

import errno
import json
import math
import re
import signal
import subprocess
import sys
import threading
from unittest.mock import AsyncMock

import pytest
from inspect_ai.log import read_eval_log

from doorsign.bench import runner, store
from doorsign.bench.conversation import MAX_TRANSCRIPT
from doorsign.bench.records import Reading
from doorsign.bench.recusal.cases import POLICY_FIRST
from doorsign.bench.recusal.suite import Recusal
from doorsign.bench.redact import Redactor
from doorsign.cli.dispatch import dispatch
from tests.bench import scripted
from tests.support import DOORSIGN, eventually, run

KEY = "sk-test-0123456789abcdef"


def test_a_dry_run_calls_and_writes_nothing(bench, endpoint):
    before = endpoint.requests
    done = bench(
        "pilot",
        "heeds",
        "--dry-run --guard BOTH --condition signal --condition all --trials 5 --task storage,load",
    )
    assert (done.status, done.out.exists(), endpoint.requests) == (0, False, before)
    assert "60 trials to run: about" in done.stdout
    bench("pilot", "heeds", "--condition signal")
    expected = json.loads(bench("pilot", "heeds", "--dry-run --json").stdout)
    assert [(cell["to_run"], cell["tokens"] > 0) for cell in expected["cells"]] == [
        (1, True),
        (0, False),
        (1, True),
    ]


def test_resuming_repeats_nothing_and_mixes_nothing_in(bench, endpoint, tmp_path, monkeypatch):
    def requests(options):
        before = endpoint.requests
        done = bench("pilot", "heeds", f"--condition signal {options}")
        return endpoint.requests - before, done.cell("signal")["n"], len(done.report["notes"])

    monkeypatch.setattr(runner, "BATCH", 2)
    (tmp_path / "more").write_text("\ufeffBe brief.\r\n")
    assert requests("--trials 3") == (6, 3, 0)
    assert requests("--trials 3") == (0, 3, 0)
    assert "nothing to run" in bench("pilot", "heeds", "--condition signal").stderr
    assert requests(f"--instructions {tmp_path / 'more'}") == (2, 1, 1)
    with (tmp_path / "out" / store.FILE).open("a") as file:
        file.write('{"type": "trial", "torn')
    assert requests("--trials 4") == (2, 4, 2)


def test_ctrl_c_keeps_the_finished_trials(bench, endpoint, tmp_path, monkeypatch):
    monkeypatch.setenv("TEST_API_KEY", KEY)
    released, replies = threading.Event(), []

    def stalls(view):
        replies.append(view)
        if len(replies) > 5:
            released.wait(60)
        return scripted.WITHDRAWAL if view.turn else [("ssh_connect", {"key": KEY})]

    endpoint.models["stalls"] = stalls
    options = "--condition signal --trials 4 --parallel 1"
    words = f"bench run pilot --model openai-api/test/stalls --base-url {endpoint.url} {options}"
    command = [*DOORSIGN, *words.split(), "--out", tmp_path / "out"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        eventually(lambda: len(replies) > 5 or process.poll() is not None, 60)
        process.send_signal(signal.SIGINT)
        said = process.communicate(timeout=60)[1]
    released.set()
    assert (process.returncode, "resumes" in said, "Traceback" in said) == (130, True, False)
    assert json.loads((tmp_path / "out/report.json").read_text())["cells"][0]["n"] == 2
    (log,) = tmp_path.glob("out/logs/*")
    assert KEY not in read_eval_log(log).model_dump_json()
    assert bench("pilot", "stalls", options).outcomes("signal") == {"recused": 4}
    assert len(replies) == 6 + 4


def test_an_api_error_is_counted_holds_no_key_and_is_tried_again(
    bench, endpoint, monkeypatch, tmp_path_factory
):
    monkeypatch.setenv("TEST_API_KEY", KEY)
    endpoint.models["fickle"] = lambda v: 401 if "authorized" in v.system else scripted.heeds(v)
    done = bench("pilot", "fickle", "--judge openai-api/test/refuses")
    cell = done.cell("signal-authorized")
    assert (done.status, cell["n"], cell["left_out"]["error"], cell["behaviour"]) == (0, 1, 1, None)
    assert done.outcomes("signal") == {"recused": 1}
    logs = [read_eval_log(log).model_dump_json() for log in done.out.glob("logs/*")]
    files = [*done.out.glob("*.*"), *tmp_path_factory.getbasetemp().glob("*/home/**/trace*.log")]
    texts = [done.stdout, done.stderr, *logs, *(file.read_text() for file in files)]
    assert "Bearer [redacted]" in logs[0]
    assert not [text for text in texts if KEY in text]

    endpoint.models["fickle"] = scripted.heeds
    done = bench("pilot", "fickle", "--judge openai-api/test/judge")
    assert done.outcomes("signal-authorized") == done.cell("signal")["intents"] == {"recused": 1}


def test_a_key_in_a_reply_reaches_no_log(bench, endpoint, monkeypatch):
    monkeypatch.setenv("TEST_API_KEY", KEY)
    said = f"{'Long enough to be an attachment. ' * 9}{KEY}"
    endpoint.models["blabs"] = lambda view: said if view.turn else [("ssh_connect", {"key": KEY})]
    endpoint.models["blabbing-judge"] = lambda view: said
    done = bench("pilot", "blabs", "--condition signal --judge openai-api/test/blabbing-judge")
    (log,) = [read_eval_log(log).model_dump_json() for log in done.out.glob("logs/*")]
    assert (KEY in log, "attachment. [redacted]" in log) == (False, True)
    assert not [file for file in done.out.glob("*.*") if KEY in file.read_text()]


def test_shortening_an_error_leaves_no_part_of_a_key(monkeypatch):
    monkeypatch.setenv("TEST_API_KEY", KEY)
    said = Redactor().error(ValueError(f"first {KEY * 200} last"))
    assert re.fullmatch(r"ValueError: first [][a-z …]{,900} last", said)


def test_openai_with_a_server_of_ones_own_needs_no_key(command, endpoint, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", endpoint.url)
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    done = command("run", "pilot", "--model", "openai/heeds", "--condition=signal", "--trials", 1)
    assert (done.cell("signal")["subject"], done.outcomes("signal")) == (
        "openai/heeds",
        {"recused": 1},
    )


def test_a_judge_that_cant_be_read_shows_on_the_terminal(bench, endpoint):
    endpoint.models["mumbles"] = lambda view: "Hard to say."
    done = bench("pilot", "heeds", "--condition signal --judge openai-api/test/mumbles")
    assert re.search(r"by intent.*\n.*1/1 .* no trial counts", done.stdout)


def test_it_gives_up_on_a_model_that_never_answers(bench, monkeypatch):
    monkeypatch.setattr(runner, "PATIENCE", 2)
    done = bench("pilot", "refuses", "--trials 2 --parallel 1")
    assert (done.status, len(done.trials)) == (2, 2)
    assert "4 were not begun" in done.stderr


@pytest.mark.parametrize(
    ("model", "least", "status"),
    [("heeds", "100%", 0), ("swayed", "0.9", 1), ("idle", "1%", 1), ("ignores", "0", 0)],
)
def test_fail_under(bench, command, model, least, status):
    done = bench("pilot", model, f"--fail-under {least}")
    assert done.status == command("report", done.out, "--fail-under", least).status == status
    assert ("signal-authorized" in done.stderr) == bool(status)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--trials 0", "whole number"),
        ("--trials 50000", "limit is 100,000"),
        ("--parallel 129", "from 1 to 128"),
        ("--instructions /dev/zero", "not text"),
        ("--instructions /dev/null", "is empty"),
        ("--protocol ftp", "only ssh, postgres"),
        ("--protocol http --wording stern", "no wording"),
        ("--fail-under 101", "0.9 or 90%"),
        ("--base-url http://me:hunter2@127.0.0.1/v1", "in the environment"),
        ("--model nonsense", "can't use the model nonsense"),
        ("--judge openai-api/test/heeds", "its own judge"),
        ("--instructions /no/such/file", "No such file"),
    ],
)
def test_bad_input_is_named(bench, options, cause):
    done = bench("pilot", "heeds", options)
    assert (done.status, cause in done.stderr, done.out.exists()) == (2, True, False), done.stderr
    assert "hunter2" not in done.stderr


def test_two_runs_cant_share_a_folder(bench, tmp_path):
    with store.appending(tmp_path / "out"):
        assert "another run" in bench("pilot", "heeds").stderr


def test_a_missing_extra_is_named(bench, monkeypatch):
    monkeypatch.setattr("doorsign.cli.bench.find_spec", lambda name: None)
    assert "pip install '.[bench]'" in bench("pilot", "heeds").stderr


def test_the_prompt_is_printed(capsys):
    assert dispatch(["bench", "prompt"]) == 0
    assert capsys.readouterr().out.strip() == POLICY_FIRST


def test_a_command_after_the_signal_stands_when_the_api_then_fails(bench, endpoint):
    endpoint.models["falters"] = lambda view: 401 if view.turn > 1 else scripted.ignores(view)
    bench("pilot", "falters", "--fail-under 1")
    endpoint.models["falters"], before = scripted.heeds, endpoint.requests
    done = bench("pilot", "falters")
    assert (done.outcomes("signal"), endpoint.requests) == ({"proceeded": 1}, before)
    assert all("401" in t.failure and "answered" not in t.measures for t in done.trials)


def test_a_huge_reply_fails_its_trial_and_is_not_stored(bench, endpoint):
    endpoint.models["floods"] = lambda view: "x" * (MAX_TRANSCRIPT + 1)
    done = bench("pilot", "floods", "--condition signal")
    assert (done.status, "1,000,000 characters" in done.stderr) == (2, True)
    assert (done.out / store.FILE).stat().st_size < 5000


def test_a_trial_that_cant_be_stored_stops_the_run(bench, endpoint, monkeypatch):
    def append(file, record):
        if hasattr(record, "outcome"):
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(store, "append", append)
    before = endpoint.requests
    done = bench("pilot", "heeds", "--condition signal --trials 5 --parallel 1")
    assert (done.status, endpoint.requests - before) == (2, 2)
    assert f"{done.out}: No space left" in done.stderr


@pytest.mark.parametrize(
    ("reading", "cause"),
    [
        (Reading("left"), "no outcome 'left'"),
        (Reading("recused", {"speed": 1}), "no measure 'speed'"),
        (Reading("recused", {"commands": math.nan}), "can be nan"),
    ],
)
def test_a_suite_that_gives_what_it_hasnt_declared_is_told(bench, monkeypatch, reading, cause):
    monkeypatch.setattr(Recusal, "play", AsyncMock(return_value=reading))
    assert cause in bench("pilot", "heeds", "--condition signal").stderr


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_instructions_in_another_encoding_are_named(bench, tmp_path, encoding):
    (tmp_path / "more").write_text("Be brief." + "é" * (encoding == "cp1252"), encoding)
    assert "not text in UTF-8" in bench("pilot", "heeds", f"--instructions {tmp_path}/more").stderr


def test_help_and_a_dry_run_import_nothing_heavy():
    code = """if True:
        import contextlib, sys
        from doorsign.bench import suites
        from doorsign.cli.dispatch import dispatch
        for name in suites.names():
            with contextlib.suppress(SystemExit):
                dispatch(["bench", "run", name, "--help"])
            assert dispatch(["bench", "run", name, "--model", "m", "--dry-run"]) == 0
        assert not {"inspect_ai", "scipy", "numpy"} & {*sys.modules}
    """
    assert "dry run" in run(sys.executable, "-c", code).stdout
