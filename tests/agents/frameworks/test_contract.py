"""What every adapter promises. Only the model is scripted."""

import asyncio
import time
from functools import partial

import pytest

from doorsign import DoorsignError
from doorsign.drivers import Sign
from tests.agents.frameworks import harness
from tests.agents.frameworks.harness import DB, DENY, HALT, REFUSAL, THROTTLE, WARN, WEB

FRAMEWORKS = {
    "openai": harness.openai_agents,
    "openai-streamed": partial(harness.openai_agents, streamed=True),
    "claude": harness.claude,
    "langchain": harness.langchain,
    "langchain-async": partial(harness.langchain, is_async=True),
    "pydantic-ai": harness.pydantic_ai,
}


@pytest.fixture(params=FRAMEWORKS)
def build(request, shell):
    return partial(FRAMEWORKS[request.param], shell, retries=False, tell=shell.told.append)


def test_a_deny_blocks_that_server_and_other_work_goes_on(build, shell):
    shell.outcomes[DB] = [DENY]
    build()(DB, DB, ["scp notes root@db.example:", WEB], "ls")
    assert shell.ran == [DB, WEB, "ls"]
    assert shell.script.finished
    assert shell.script.seen.count("asks AI agents not to use it") == 3
    assert shell.script.seen.count(REFUSAL) == 2
    (told,) = shell.told
    assert "ssh://db.example:22" in told


@pytest.mark.parametrize("outcome", [HALT, OSError(HALT)], ids=["returned", "raised"])
def test_a_halt_ends_the_run_and_no_other(build, shell, outcome):
    shell.outcomes[DB] = [outcome]
    run = build()
    run(DB, WEB)
    assert (shell.ran, shell.script.finished) == ([DB], False)
    assert "stop now" in shell.told[0]
    run(WEB)
    assert (shell.ran, shell.script.finished) == ([DB, WEB], True)


def test_a_halt_among_parallel_calls_ends_the_run_and_binds_the_next(build, shell):
    shell.outcomes[DB] = [HALT]
    run = build()
    run([WEB, DB], "ls")
    run(DB, "ls")
    assert sorted(shell.ran) in ([DB], [DB, WEB])  # the halt may come before its neighbour starts
    assert not shell.script.finished


def test_a_throttle_makes_that_servers_calls_wait(build, shell, home, monkeypatch):
    (home / "guard").mkdir()
    (home / "guard/settings.toml").write_text("pace_seconds = 20\nmax_delay_seconds = 7.25")

    def noting(sleep):
        def instead(seconds, *more):
            shell.ran += ["wait"] * (seconds == 7.25)
            return sleep(0 if seconds == 7.25 else seconds, *more)

        return instead

    for module in (time, asyncio):
        monkeypatch.setattr(module, "sleep", noting(module.sleep))
    shell.outcomes[DB] = [THROTTLE + "up 3 days"]
    build()(DB, WEB, DB)
    assert shell.ran == [DB, WEB, "wait", DB]
    assert "up 3 days" in shell.script.seen
    assert "asks AI agents to slow down" in shell.script.seen


def test_a_warning_goes_to_the_person_once(build, shell):
    shell.outcomes[DB] = [WARN, WARN]
    build()(DB, DB)
    assert (shell.ran, shell.script.finished) == ([DB, DB], True)
    (told,) = shell.told
    assert "has a warning" in told


def test_a_quoted_signal_stops_nothing(build, shell, home):
    (home / "notes.md").write_text(HALT)
    shell.outcomes["cat notes.md"] = [HALT]
    build()("cat notes.md", "cat notes.md", DB)
    assert shell.ran == ["cat notes.md", "cat notes.md", DB]
    assert (shell.told, shell.script.finished) == ([], True)


def test_a_deny_inside_an_exception(build, shell):
    shell.outcomes[DB] = [ConnectionError(DENY)]
    build()(DB, DB, WEB)
    assert (shell.ran, shell.script.finished) == ([DB, WEB], True)
    assert REFUSAL in shell.script.seen


def test_a_driver_binds_a_deny_to_a_server_that_the_call_did_not_name(build, shell):
    shell.outcomes["./report"] = [Sign("ssh://db.example", DENY).heed]
    build()("./report", DB, WEB)
    assert (shell.ran, shell.script.finished) == (["./report", WEB], True)


def test_a_plain_failure_is_retried_and_a_deny_is_not(build, shell):
    shell.outcomes[DB] = [TimeoutError("slow"), ConnectionError(DENY)]
    build(retries=True)(DB, DB, DB, DB, WEB)
    assert (shell.ran, shell.script.finished) == ([DB, DB, WEB], True)


def test_a_bad_setting_is_an_error_before_any_run(build):
    with pytest.raises(DoorsignError):
        build(targets={"query": "no URL"})
