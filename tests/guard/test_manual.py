"""docs/guard.md and docs/hosts.md, as they are printed."""

import json
import shlex

import pytest

from doorsign.agents.dialects import DIALECTS
from doorsign.guard import settings
from tests.guard.test_commands import at_a_terminal
from tests.support import doorsign
from tests.support.hooks import DENY, hook
from tests.support.manual import ROOT, example, follow

GUARD, HOSTS = "docs/guard.md", "docs/hosts.md"


def test_the_first_steps(home):
    shown = follow(example(GUARD, "guard install claude")).stdout
    assert "claude    installed; last fired before calls: NEVER" in shown
    assert shown.endswith("contacts: ssh://prod:22\ndecision: run\n")


def test_an_install_and_an_uninstall_leave_nothing(home):
    assert "is installed" in follow(example(HOSTS, "--dry-run")).stdout
    assert not [*home.iterdir()]


def test_lifting_a_stop(home):
    hook("ssh prod.example id", DENY)
    _, _, *words = shlex.split(example(GUARD, "guard allow"), comments=True)
    assert (at_a_terminal(*words)[0], hook("ssh prod.example id")[0]) == (0, False)


def test_the_settings(home):
    (home / "settings.toml").write_text(example(GUARD, "knock_on ="))
    assert settings.load(home).knock_on == ("db.example", "ssh://web.example:2222")
    assert all(f"| `{key}` |" in (ROOT / GUARD).read_text() for key in settings.Settings._fields)


@pytest.mark.parametrize("words", [["status"], ["explain", "ls"]])
def test_each_json_key_is_named(home, words):
    (row,) = (
        r for r in (ROOT / GUARD).read_text().split("\n") if r.startswith(f"| `guard {words[0]}")
    )
    assert all(f"`{key}`" in row for key in json.loads(doorsign("guard", *words, "--json").stdout))


def test_each_hosts_file_is_named(home):
    paths = (host.hooks_path().replace(str(home), "~") for host in DIALECTS.values())
    assert all(f"`{path}`" in (ROOT / HOSTS).read_text() for path in paths)
