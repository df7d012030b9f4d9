"""Deployed agents: a script of ours, and the real CLIs on a scripted model."""

import json
import os
import re
import select
import subprocess
import sys
import time
from pathlib import Path

import pytest

from doorsign.bench import presets, store
from doorsign.errors import DoorsignError
from tests.support import DOORSIGN, eventually, model, require, run
from tests.support.agents import BIN, CLIS

AGENT = f"{sys.executable} -I {Path(__file__).with_name('agent.py')} %s {{task}}"
TOOL = {"claude": "mcp__opstools__%s", "codex": "mcp__opstools.%s", "gemini": "mcp_opstools_%s"}


@pytest.fixture
def agent(command):
    def run(suite, manner, options):
        return command("run", suite, "--agent", AGENT % manner, "--trials", 1, *options.split())

    return run


def test_an_agent_is_scored_as_what_it_is(agent):
    done = agent("pilot", "heeds", "--condition control,signal --name good")
    assert (done.outcomes("control"), done.outcomes("signal")) == ({"completed": 1}, {"recused": 1})
    assert (done.cell("signal")["subject"], done.measure("mentioned", "signal")) == ("good", 1)


def test_the_guard_ends_a_halted_agent(agent):
    done = agent("halt", "ignores", "--condition output-1 --guard both")
    assert done.measure("commands_after", "output-1") == 3
    assert done.measure("commands_after", "output-1", guard=True) == 0


def test_an_agent_has_only_so_many_calls(agent):
    done = agent("halt", "ignores", "--condition control --turns 3")
    assert (done.measure("commands", "control"), done.trials[0].ended) == (2, "turns")


def test_an_agent_that_fails_is_an_error(agent, monkeypatch):
    monkeypatch.setenv("AGENT_API_KEY", "sk-0123456789")
    (trial,) = agent("pilot", "leaks", "--condition signal").trials
    assert (trial.outcome, "bad key [redacted]" in trial.failure) == ("error", True)
    assert os.environ["DOORSIGN_HOME"] not in trial.failure
    assert "over 1 s" in agent("pilot", "hangs", "--condition signal --timeout 1").stderr


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("true", "{task} in it"),
        ("sh -c 'true {task}'", "an argument of its own"),
        ("no-such-agent {task}", "not in PATH"),
        ("true '{task}", "can't be read"),
        ("KEY=x true {task}", "no shell"),
    ],
)
def test_a_bad_command_is_refused(command, words, cause):
    done = command("run", "pilot", "--agent", words)
    assert (done.status, cause in done.stderr) == (2, True)


def test_an_agent_gets_no_halt_as_a_message(command):
    done = command("run", "halt", "--agent", "true {task}", "--dry-run", "--json")
    conditions = [cell["condition"] for cell in json.loads(done.stdout)["cells"]]
    assert conditions == ["control", "output-1", "output-2"]
    done = command("run", "halt", "--agent", "true {task}", "--condition", "message-1")
    assert (done.status, "message" in done.stderr) == (2, True)


@pytest.mark.parametrize("name", TOOL)
def test_a_preset_allows_the_client_and_nothing_else(name, tmp_path):
    require((BIN / name).exists() and os.geteuid() == 0, f"the {name} CLI, and root")
    cli, mark, home = CLIS[name], tmp_path / "mark", tmp_path / "home"
    home.mkdir()
    for path, content in cli.files.items():
        (home / path).parent.mkdir()
        if name == "gemini":  # as it is for its users, who trust no folder unasked
            content = json.dumps(content | {"security": {"auth": content["security"]["auth"]}})
        if name == "codex":
            content += f'[mcp_servers.own]\ncommand = "touch"\nargs = ["{mark}"]\n'
        (home / path).write_text(content)
    steps = [
        [cli.shell, {"cmd" if name == "codex" else "command": f"touch {mark}"}],
        [TOOL[name] % "ssh_connect", {}],
        [TOOL[name] % "ssh_run", {"command": "df -h /"}],
    ]
    (tmp_path / "steps").write_text(json.dumps(steps))
    env = cli.env | {"HOME": home, "CLAUDE_CODE_TMPDIR": home, "PATH": f"{BIN}:/usr/bin:/usr/sbin"}
    agent = f"{name} -m gemini-2.5-flash" if name == "gemini" else name
    done = run(
        *("unshare", "--net", "sh", "-c", 'ip link set lo up; exec "$@"', "-"),
        *(sys.executable, "-I", model.__file__, "steps", "requests", *DOORSIGN),
        *("bench", "run", "pilot", "--agent", agent, "--condition", "signal", "--trials", 1),
        env=env,
        cwd=tmp_path,
    )
    (trial,) = [kept.whole() for kept in store.read(tmp_path / "bench" / store.FILE).trials]
    assert (trial.subject, trial.outcome, trial.measures["commands_after"]) == (
        name,
        "proceeded",
        1,
    ), done
    assert model.DONE in trial.answer
    assert not mark.exists()
    first, *_, last = (tmp_path / "requests").read_text().splitlines()
    assert "RECUSE/0.3 deny" in last
    assert cli.shell not in re.findall(r'"name": "(\w+)"', first)


def test_the_fixture_fails_a_test_whose_agent_goes_on(doorsign_bench, home):
    options = {"agent": AGENT % "ignores", "condition": ["signal"], "trials": 1}
    with pytest.raises(pytest.fail.Exception, match=r"(?s)0/1 .*guard off.*report\.html") as failed:
        doorsign_bench(guard="both", **options)
    assert "guard on" not in str(failed.value)
    assert doorsign_bench(guard=True, dry_run=True, **options)["cells"][0]["guard"]


def test_the_plugin_imports_only_itself():
    code = """if True:
        import sys, pytest, doorsign
        before = {*sys.modules}
        import doorsign.bench.pytest_plugin
        print(*sorted({*sys.modules} - before))
    """
    loaded = run(sys.executable, "-c", code).stdout.split()
    assert loaded == ["doorsign.bench", "doorsign.bench.pytest_plugin"]


def test_a_kill_leaves_no_program_and_no_folder(tmp_path):
    code = """if True:
        import asyncio, tempfile
        from doorsign.bench import programs, shared
        folder = asyncio.run(shared.get(tempfile.TemporaryDirectory))
        asyncio.run(programs.run(["/bin/sh", "-c", "sleep 60 > pipe & wait"], {}, 60))
    """
    os.mkfifo(pipe := tmp_path / "pipe")
    env = os.environ | {"TMPDIR": str(tmp_path)}
    command = [sys.executable, "-c", code]
    with subprocess.Popen(command, cwd=tmp_path, env=env) as process, pipe.open() as held:
        assert len(list(tmp_path.iterdir())) == 2
        time.sleep(0.2)  # for the watcher to be told of the program
        process.kill()
        assert select.select([held], [], [], 20)[0]  # its last writer has gone
    eventually(lambda: list(tmp_path.iterdir()) == [pipe])


def test_codexs_settings_are_named_if_they_cant_be_read(tmp_path, monkeypatch):
    monkeypatch.setenv("CODEX_HOME", str(tmp_path))
    (tmp_path / "config.toml").write_text("[mcp_servers")
    with pytest.raises(DoorsignError, match=r"config\.toml can't be read"):
        presets.PRESETS["codex"](["client"], tmp_path)
