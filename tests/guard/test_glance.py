"""The quick path passes no call that the full check would stop."""

import math
import os
import random
import shlex
import time

import pytest

from doorsign import DoorsignError, Guard
from doorsign.commands.names import without_documents
from doorsign.commands.syntax import parse
from doorsign.guard.checks import Check
from doorsign.guard.decision import Decision
from doorsign.signal import Signal
from tests.commands.test_security import CASES as SCANS
from tests.commands.test_targets import CASES, FILES, KINDS

DENY = "RECUSE/0.3 deny"
NEW_FILES = {"new.sh": "ssh web.example", "new.go": 'ssh.Dial("web.example:22")'}
COMMANDS = [
    *(case["command"] for case in CASES),
    *(command for command in KINDS if "$'" not in command),  # an escaped name is evasion
    *(case.partition(" ->")[0] for case in SCANS),
]
EDGES = [
    *("cat > x.sh <<'Z'", 'cat <<"Z" > x.sh', "cat <<Z", "cat <<'Z' | sh", "sh <<'Z'", "Z"),
    *("echo \"<<'Z'", "ls # <<'Z'", "cat <<<'Z'", "cat <<'Z' <<'F'", "F", '"', "", "ls", "sh x.sh"),
    *("kubectl get po", "kubectl exec p -- sh < new.sh", "kubectl exec p '--' sh<new.sh"),
    *("kubectl exec p --<new.sh sh", "kubectl --context live get po", "cat new.sh | make"),
    *("go run new.go", "go test", "go vet new.go", "pytest < new.sh", "make DATABASE_URL"),
    *("find . -ok sh new.sh \\;", "rm ~/guard/memory.jsonl", "rm -r ~", "rm -r ../*", "mv ~ old"),
    "echo disableAllHooks > .agent/settings.json",
    """python -c 'os.system(f"nmap a.test")'""",
]
FORMS = [  # of a command, its quoted form, and a here-document's own end
    *("{0}", "{0}", "{0}", "cd . && {0} | tail", "sh -c{1}", "kubectl exec p -- sh -c {1}"),
    *("cat > x.sh <<'{2}'\n{0}\n{2}", "cat > x.sh <<'{2}'\n{0}\n{2}\nsh x.sh"),
    *("cat <<'{2}'\n{2}\n{0}\n{2}", "cat <<'{2}' | sh\n{0}\n{2}", "cat <<'{2}' && {0}\n{2}"),
    *("cat <<{2}\n$({0})\n{2}", "cat <<-'{2}'\n\t{2}\n{0}\n{2}", "printf 'ls\\n'{1} | sh"),
    "echo {1} | kubectl exec -i p -- sh",
]


def calls(seed):
    chance = random.Random(seed)
    yield from ({"command": command} for command in (*COMMANDS, *EDGES))
    yield {"command": "cat new.sh |\nmake"}
    yield {"command": ": > log.jsonl", "workdir": "~/guard"}
    for _ in range(3000):
        ends = chance.sample("PQR", chance.randint(1, 3))
        lines = {end: chance.choice(chance.choice([COMMANDS, EDGES])) for end in ends}
        lines = [
            chance.choice(FORMS).format(c, shlex.quote(c), end * 3) for end, c in lines.items()
        ]
        command = "\n".join(lines)
        # Where the grammar fails, the full check reads a document's text as well.
        if without_documents(command) == command or not parse(command, math.inf).has_error:
            yield {"command": command}


STOPPED = """ssh://web.example:22 ssh://prod.example:2200 https://live.example:443
postgres://db.example:5432 postgres://localhost:5432 kubernetes://dev.example:6443"""


@pytest.mark.parametrize("stopped", ["", "a test", *STOPPED.split()])
def test_a_harmless_command_would_not_be_blocked(home, project, stopped):
    for name, text in (FILES | NEW_FILES).items():
        (path := project / os.path.expanduser(name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    guard = Guard(cwd=project, security_test=stopped == "a test")
    guard.started = 0  # so every file is new
    if "://" in stopped:
        guard.memory.save(lambda n: Decision(n, "", time.time()).learn(stopped, Signal("deny")))
    glance = guard.glance()
    passed = [c for c in calls(stopped) if glance.harmless("Bash", c, guard.security_test)]
    assert len(passed) > 40
    missed = [call for call in passed if Check(guard, "Bash", call).before(dry=True).blocked]
    assert not sorted(missed, key=lambda call: len(call["command"]))


@pytest.mark.parametrize(
    ("command", "left"),
    [
        ("cat > a <<'EOF'\nssh $(x)\nEOF", "cat > a"),
        ("cat > a <<'E'\n E\nEOF\nssh x\nE", "cat > a"),
        (
            "mkdir d && cat <<\"E\" > d/a\nssh x\nE\ntee b <<'F'\nF\nls",
            "mkdir d && cat > d/a tee b ls",
        ),
    ],
)
def test_a_document_that_is_only_written_is_not_read(command, left):
    assert without_documents(command).split() == left.split()


def test_a_name_behind_a_strings_prefix(agent):
    agent.after("ssh web.example", DENY)
    assert agent.blocked({"code": 'connect(f"web.example")'}, "mcp__box__python")


@pytest.mark.parametrize("met", ["kubectl delete po x", "curl https://k.example"])
def test_a_cluster_is_read_once_it_may_have_a_signal(agent, home, met):
    (home / ".kube").mkdir()
    (home / ".kube/config").write_text(
        "{current-context: a, contexts: [{name: a, context: {cluster: a}}],"
        " clusters: [{name: a, cluster: {server: 'https://k.example'}}]}"
    )
    agent.after(met, f"Warning: {DENY}")
    assert agent.blocked("kubectl get po")


def test_checking_a_new_file_is_not_running_it(agent, project):
    agent.after("ssh web.example", DENY)
    (project / "new.py").write_text("connect('web.example')")
    assert not agent.blocked("uv run ruff check new.py")
    assert agent.blocked("uv run new.py")


def test_targets_need_their_tools_names(home):
    with pytest.raises(DoorsignError, match="by tool name"):
        Guard(targets=["postgres://db.example"])
