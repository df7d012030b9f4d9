import os
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from doorsign.commands import shell
from doorsign.commands.shell import reach_of

PIECES = [
    *("ssh", "psql", "curl", "kubectl", "git", "push", "sudo", "bash -c", "xargs", "env", "npm"),
    *("a.example", "-h", "-p", "-J", "-o", "--", "x=1", "$x", "${x:-y}", "$1", "$@", "~", "\\"),
    *("'", '"', "`", "$(", ")", "(", "{", "}", ",", "|", "&&", ";", "\n", "<<E", "E", ">", "<"),
    *("for x in", "do", "done", "if", "then", "fi", "f()", "f", "read", "echo", "python", "-m"),
]


@given(st.lists(st.sampled_from(PIECES), max_size=12).map(" ".join))
def test_nothing_trips_the_reader(command):
    context = shell.context_for({}, "/nowhere")
    try:
        context.shell(command)
    except RecursionError:  # a function that calls itself
        assert "f()" in command
    assert all("\ufffc" not in target for target in context.reach.targets)


@pytest.mark.parametrize(
    "command",
    [
        "f() { f; f; }; f",
        "$(" * 20_000,
        "(" * 50_000 + ")" * 50_000,
        "x=aa; " + "x=$x$x; " * 200 + "echo $x $x",
        "for a in {1..999}; do for b in {1..999}; do for c in {1..999}; do ls; done; done; done",
        "echo " + "{a,b}" * 200,
        "x=" + "a" * 100_000 + "; echo " + "$x" * 100_000,
        "printf " + "a" * 100_000 + "%s " + "b " * 100_000,
        "scp " + "@" * 500_000 + " x; psql =" + "a" * 400_000,
        "cat " + "<<E " * 2000,
        "cat <<" + "E" * 5000,
        "echo " + "x" * (2 << 20),
    ],
    ids=lambda command: command[:20],
)
def test_past_a_limit_the_text_still_counts(command, monkeypatch):
    monkeypatch.setattr(shell, "SECONDS", 0.2)
    reach = reach_of(f"{command}\nssh a.example", {}, "/nowhere")
    assert "ssh://a.example:22" in reach.targets or "a.example" in "".join(reach.unclear)


def test_nothing_is_run_or_resolved_and_no_pipe_is_opened(tmp_path):
    os.mkfifo(tmp_path / ".env")
    (tmp_path / "config").write_text('Match exec "touch ran"\n Port 1\n')
    events, watching = [], [True]
    watched = ("subprocess.", "os.exec", "os.system", "os.posix_spawn", "os.fork", "socket.")
    sys.addaudithook(lambda name, _: watching and name.startswith(watched) and events.append(name))
    command = "ssh -F config -o ProxyCommand='touch ran' a.example $(touch ran); prisma db push"
    reach = reach_of(command + "; cat /dev/zero | sh", {}, str(tmp_path))
    watching.clear()
    assert (reach.targets, events) == (["ssh://a.example:22"], [])
    assert not (tmp_path / "ran").exists()


def test_a_kubeconfig_too_deep_for_the_parsers_stack(tmp_path):
    (tmp_path / "config").write_text("[" * 200_000 + "]" * 200_000)
    reach = reach_of("kubectl --kubeconfig config get po; ssh a.example", {}, str(tmp_path))
    assert reach.targets == ["ssh://a.example:22"]


def test_settings_that_the_command_rewrites_are_read_again():
    command = "ssh -F f a; echo 'HostName b.example' > f; ssh -F f a"
    assert reach_of(command, {}, "/nowhere").targets == ["ssh://a:22", "ssh://b.example:22"]
