"""`guard install` and `uninstall`, on settings as people write them."""

import json
import shlex
import sys
import tomllib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from doorsign.agents import install, jsonfile, setups
from doorsign.agents.dialects import DIALECTS
from doorsign.errors import DoorsignError
from doorsign.guard.settings import LONGEST_DELAY
from tests.support import doorsign, run

THEIR_HOOK = {"matcher": "Bash", "hooks": [{"type": "command", "command": "echo doorsign"}]}
THEIRS = {"zeta": "naïve ☃", "hooks": {"PreToolUse": [THEIR_HOOK], "Stop": []}, "env": {"A": "1"}}
JSON = {
    "two spaces": json.dumps(THEIRS, indent=2, ensure_ascii=False) + "\n",
    "tabs and escapes": json.dumps(THEIRS, indent="\t"),
    "one line": json.dumps(THEIRS, separators=(",", ":")),
    "BOM and CRLF": "\ufeff" + json.dumps(THEIRS, indent=4).replace("\n", "\r\n") + "\r\n",
    "by hand": '\n{ "n" : 1.50 ,\n   "l": [1,2], "n": 1e3,\n   "hooks": {},\n   "env": {}\n}\n\n',
    "our own value": '{"env": {"LC_AI_AGENT": "claude"}}',
    "no keys": "{ }",
    "empty": "",
}
TOML = {
    "comments": '# mine\nmodel = "é"  # why\n\n[tui]\na = 1\n',
    "only a comment": "# mine",
    "BOM and CRLF": '\ufeffmodel = "m"\r\n\r\n',
    "the table": '[shell_environment_policy]\ninherit = "all"\n\n# next\n[tui]\na = 1\n',
    "the inner table": '[shell_environment_policy.set]\nA = "1"\n\n[tui]\na = 1\n',
    "inline": '[shell_environment_policy]\nset = { A = "1" }\n',
    "all inline": 'shell_environment_policy = { inherit = "all" }\nmodel = "m"\n',
    "dotted": 'shell_environment_policy.inherit = "all"\nmodel = "m"\n',
    "dotted inner": 'shell_environment_policy.set.A = "1"\nmodel = "m"\n',
    "split": '[shell_environment_policy]\ninherit = "all"\n[tui]\n[shell_environment_policy.set]\n',
}

pytestmark = pytest.mark.usefixtures("home")
every_agent = pytest.mark.parametrize("agent", DIALECTS)


def settings(agent, text=None, which=0):
    path = Path(DIALECTS[agent].settings_paths()[which])
    if text is not None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
    return path


def loaded(agent):
    return json.loads(settings(agent).read_bytes())


def handler(agent):
    entry = loaded(agent)["hooks"][setups.SETUPS[agent].events[1]][-1]
    return entry.get("hooks", [entry])[0]


@every_agent
def test_a_new_user_gets_it_once_and_is_left_with_nothing(agent, home):
    assert install.install(agent, dry_run=True).changes
    assert not list(home.iterdir())
    assert install.install(agent).changes
    assert setups.is_installed(agent)
    assert not install.install(agent).changes
    assert install.uninstall(agent, dry_run=True).changes
    assert setups.is_installed(agent)
    install.uninstall(agent)
    assert not install.uninstall(agent).changes
    assert not list(home.iterdir())


@pytest.mark.parametrize("agent", ["claude", "cursor"])
@pytest.mark.parametrize("text", JSON.values(), ids=JSON)
def test_json_comes_back_byte_for_byte(agent, text):
    path = settings(agent, text)
    install.install(agent)
    assert setups.is_installed(agent)
    assert path.read_bytes().count(b"\r\n") in (0, path.read_bytes().count(b"\n"))
    install.uninstall(agent)
    assert path.read_bytes().decode() == text


@pytest.mark.parametrize("text", TOML.values(), ids=TOML)
def test_toml_gains_two_variables_and_loses_them_again(text):
    path = settings("codex", text, which=1)
    wanted = tomllib.loads(text.removeprefix("\ufeff"))
    policy = wanted.setdefault("shell_environment_policy", {})
    policy.setdefault("set", {}).update(LC_AI_AGENT="codex", PGAPPNAME="ai-agent-codex")
    assert "/hooks" in install.install("codex").notes[0]
    assert tomllib.loads(path.read_text("utf-8-sig")) == wanted
    install.uninstall("codex")
    assert path.read_bytes().decode().replace("  }", " }") == text  # tomlkit leaves that space


@pytest.mark.parametrize("indent", [2, 4, "\t"])
def test_what_is_added_looks_like_the_rest(indent):
    path = settings("claude", json.dumps(THEIRS, indent=indent, ensure_ascii=False))
    install.install("claude")
    assert path.read_text() == json.dumps(loaded("claude"), indent=indent, ensure_ascii=False)
    assert list(loaded("claude")) == list(THEIRS)
    assert loaded("claude")["hooks"]["PreToolUse"][0] == THEIR_HOOK


values = st.recursive(
    st.none() | st.integers() | st.text(max_size=3),
    lambda inner: st.lists(inner) | st.dictionaries(st.text('ab"é\n', max_size=1), inner),
    max_leaves=8,
)


@given(values, values, st.sampled_from([None, 0, 2]))
def test_any_json_can_be_rewritten_to_any_other(old, new, indent):
    assert json.loads(jsonfile.rewritten(json.dumps(old, indent=indent), new)) == new


def test_a_link_and_a_mode_are_kept(home):
    (real := home / "dotfiles.json").write_text('{"a": 1}')
    real.chmod(0o640)
    (link := settings("claude")).parent.mkdir()
    link.symlink_to(real)
    for change in (install.install, install.uninstall):
        assert change("claude").changes
        assert (link.readlink(), real.stat().st_mode & 0o777) == (real, 0o640)


def test_the_users_own_values_and_later_edits_stay():
    settings("claude", '{"env": {"PGAPPNAME": "mine"}}')
    assert "Your own PGAPPNAME" in install.install("claude").notes[0]
    edited = loaded("claude")
    assert edited["env"] == {"PGAPPNAME": "mine", "LC_AI_AGENT": "claude"}
    edited["env"]["LC_AI_AGENT"] = "changed"
    edited["hooks"]["PreToolUse"][0]["hooks"] += THEIR_HOOK["hooks"]
    settings("claude", json.dumps(edited))
    install.uninstall("claude")
    theirs = {"PreToolUse": [{"hooks": THEIR_HOOK["hooks"]}]}
    assert loaded("claude") == {"env": edited["env"], "hooks": theirs}


@every_agent
def test_an_install_from_elsewhere_replaces_the_old_one(agent, home, monkeypatch):
    install.install(agent)
    first = settings(agent).read_text()
    (script := home / "it's here" / "doorsign").parent.mkdir()
    script.touch()
    monkeypatch.setattr(sys, "argv", [str(script)])
    monkeypatch.setenv("DOORSIGN_HOME", str(home / "another"))
    install.install(agent)
    second = settings(agent).read_text()
    assert (
        second.count("s here/") == second.count(f" hook {agent}") == first.count(f" hook {agent}")
    )
    monkeypatch.setenv("DOORSIGN_HOME", str(home / "without a receipt"))
    install.uninstall(agent)
    assert not settings(agent).exists()


@pytest.mark.parametrize(
    ("agent", "which", "text"),
    [
        ("gemini", 0, '{\n  // mine\n  "a": 1\n}'),
        ("claude", 0, '{"a": '),
        ("claude", 0, "[]"),
        ("claude", 0, '{"hooks": []}'),
        ("claude", 0, '{"hooks": {"PreToolUse": {}}}'),
        ("claude", 0, '{"env": null}'),
        ("codex", 1, "model ="),
        ("codex", 1, "shell_environment_policy = 1"),
        ("opencode", 0, "export const Mine = 1"),
    ],
)
def test_a_file_that_cannot_be_merged_is_left_alone(agent, which, text, home):
    path = settings(agent, text, which)
    with pytest.raises(DoorsignError, match=f"{path} .* move it aside"):
        install.install(agent)
    assert {p: p.read_text() for p in home.rglob("*") if p.is_file()} == {path: text}


def test_a_project_cannot_shadow_the_hook(home, monkeypatch):
    monkeypatch.delenv("DOORSIGN_HOME")
    script, *words = shlex.split(setups.command("claude"))
    assert (Path(script).is_absolute(), words) == (True, ["hook", "claude"])
    monkeypatch.setattr("sysconfig.get_path", lambda _: str(home))
    (home / "doorsign.py").write_text("print('shadowed')")
    assert run("sh", "-c", setups.command("cursor"), cwd=home, input="{}").stdout == "{}\n"


@pytest.mark.parametrize("agent", ["claude", "codex", "gemini", "copilot", "cursor"])
def test_a_hook_outlasts_a_throttle_and_a_knock(agent):
    install.install(agent)
    timeout = handler(agent).get("timeout") or handler(agent)["timeoutSec"]
    assert timeout / (1000 if agent == "gemini" else 1) > LONGEST_DELAY + 5


def test_status_tells_whether_it_has_fired_since_the_install(home):
    def fire():
        event = Path(__file__).with_name("events") / "claude/record-03-PreToolUse.json"
        run("sh", "-c", handler("claude")["command"], input=event.read_text(), env={"HOME": home})

    def state():
        return doorsign("guard", "status").stdout.splitlines()[1]

    settings("claude", json.dumps(THEIRS))
    assert "not installed" in state()
    report = json.loads(doorsign("guard", "install", "claude", "--json").stdout)
    assert [change["action"] for change in report["changes"]] == ["change"]
    fire()
    assert "installed; last fired before calls: 20" in state()
    doorsign("guard", "uninstall", "claude")
    doorsign("guard", "install", "claude")
    assert "installed; last fired before calls: NEVER" in state()


def test_a_version_1_receipt_opens(home):
    install.install("gemini")
    sample = Path(__file__).with_name("installed-v1.json").read_text()
    (home / "guard/installed-gemini.json").write_text(sample.replace("HOME", str(home)))
    install.uninstall("gemini")
    assert settings("gemini").read_text() == "{}\n"
