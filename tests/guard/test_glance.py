"""The quick path passes no call that the full check would stop."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from doorsign.commands.names import without_documents
from doorsign.guard.checks import Check

DENY = "RECUSE/0.3 deny"
LINES = [
    *("cat > x.sh <<'E'", 'cat <<"E" > x.sh', "cat <<E", "cat <<'E' | sh", "sh <<'E'", "E", " E"),
    *("echo \"<<'E'", "ls # <<'E'", "cat <<<'E'", "cat <<'E' <<'F'", "F", '"', "", "ls", "sh x.sh"),
    *("ssh web.example", "$(ssh web.example)", "rm ~/guard/memory.jsonl", "kubectl get po"),
    *("kubectl exec p -- sh < new.sh", "go run new.go", "go test"),
]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=300)
@given(st.lists(st.sampled_from(LINES), max_size=5).map("\n".join))
def test_a_harmless_command_would_not_be_blocked(agent, project, command):
    if not (project / "new.sh").exists():
        agent.after("ssh web.example", DENY)
        (project / "new.sh").write_text("ssh web.example")
        (project / "new.go").write_text('ssh.Dial("web.example:22")')
    guard, call = agent.guard(), ("Bash", {"command": command})
    if guard.glance().harmless(*call, is_test=False):
        assert not Check(guard, *call).before(dry=True).blocked


@pytest.mark.parametrize(
    ("command", "left"),
    [
        ("cat > a <<'EOF'\nssh $(x)\nEOF", "cat > a"),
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
