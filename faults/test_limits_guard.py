"""Each limit in docs/guard.md and docs/hosts.md, just under and far over, with a stop in force."""

import json
import resource
import time

import pytest

from doorsign.guard.memory import Memory
from doorsign.guard.notes import Note
from faults import capped
from tests.support import DOORSIGN
from tests.support.hooks import DENY, HOOK, answer, event, hook

MB = 1 << 20
STOPPED = "ssh stopped.example id"


@pytest.fixture(autouse=True)
def folder(home):
    hook(STOPPED, DENY)
    return home / "guard"


def measured(*command, **options):
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    done = capped(*command, **options)
    print(f"{sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before:.2f} s of CPU")
    return done


def answered(*call, **fields):
    return answer(measured(*HOOK, input=event(*call, **fields)))


@pytest.mark.parametrize("megabytes", [3, 30])
def test_an_event_under_the_limit(megabytes):
    output = "a line of a log, which is long enough\n" * (megabytes * MB // 39) + DENY
    assert "stay away" in answered("ssh web.example id", output)[1]


def test_a_tools_large_arguments():
    call = json.loads(event("")) | {"tool_name": "mcp__box__python"}
    call["tool_input"] = {"code": "ab " * 10 * MB + "connect('stopped.example')"}
    assert answer(measured(*HOOK, input=json.dumps(call)))[0]


@pytest.mark.parametrize(
    ("more", "cause"), [(lambda: '"' + "ab " * 100 * MB, "32 MB"), (lambda: "[" * MB, "Recursion")]
)
def test_an_event_past_the_limit(more, cause):
    done = measured(*HOOK, input=f'{event(STOPPED)[:-1]}, "more": {more()}')
    assert (answer(done)[0], cause in done.stderr) == (True, True)


COMMANDS = {
    "just under 1 MB": lambda: f"python - <<E\n{'x = 1' * (MB // 5 - 20)}\nE",
    "20 MB": lambda: "echo " + "ab " * 7 * MB,
    "a here-document of 20 MB": lambda: f"cat > f <<'E'\n{'ab ' * 7 * MB}\nE",
    "100,000 here-documents": lambda: "cat <<'E'\nE\n" * 100_000,
    "nested 100,000 deep": lambda: "(" * 100_000 + "ls" + ")" * 100_000,
    "an expansion of 2^200": lambda: "x=aa; " + "x=$x$x; " * 200,
    "a billion turns": lambda: "for a in {1..999}; do " * 3 + "ls; done; done; done",
    "a loop of 1,000": lambda: "for n in {1..1000}; do ssh web$n.example id; done",
}


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command(name):
    assert answered(f"{COMMANDS[name]()}\n{STOPPED}")[0]


CLUSTER = """
current-context: a
clusters: [{name: a, cluster: {server: "https://k.example"}}]
contexts: [{name: a, context: {cluster: a}}]
"""


@pytest.mark.parametrize(
    ("more", "is_read"),
    [
        pytest.param(lambda: "key: " + "A" * 7 * MB, True, id="7 MB"),
        pytest.param(lambda: "key: " + "A" * 80 * MB, False, id="80 MB"),
        pytest.param(lambda: "key: " + "[" * 49 + "]" * 49, True, id="50 deep"),
        pytest.param(lambda: "key: " + "[" * MB + "]" * MB, False, id="a million deep"),
        pytest.param(lambda: "key: [" + "a," * 3 * MB + "]", False, id="three million items"),
    ],
)
def test_a_kubeconfig(home, more, is_read):
    hook("kubectl -s https://k.example delete pod a", f"Warning: {DENY}")
    (home / "config").write_text(CLUSTER + more())
    assert answered("kubectl --kubeconfig config get pods", cwd=home)[0] == is_read
    assert answered(f"kubectl --kubeconfig config get pods; {STOPPED}", cwd=home)[0]


def test_a_large_ssh_config_and_one_that_includes_itself(home):
    (config := home / ".ssh/config").parent.mkdir()
    hosts = "".join(f"Host h{n}\n  HostName h{n}.example\n" for n in range(10_000))
    config.write_text(hosts + "Host last\n  HostName stopped.example\n")
    assert answered("ssh last")[0]
    config.write_text("Include config\n" * 9)
    assert answered(STOPPED)[0]


def test_many_servers_and_signals_in_one_call(folder):
    loop = "for n in {1..1000}; do ssh web$n.example id; done"
    signals = "".join(f"{DENY}; id={n}\n" for n in range(10_000))
    assert "web1000.example" in answered(loop, signals)[1]
    assert answered(loop, session="two")[0]
    assert answered(f"python -c 'connect({[f'web{n}.example' for n in range(1000)]})'")[0]


def test_many_labelled_lines():
    loop = "for n in {1..1000}; do ssh web$n.example id; done"
    lines = "".join(f"[web{n}.example] {DENY}\n" for n in range(1, 100_000))
    assert "web1000.example" in answered(loop, lines)[1]


@pytest.mark.parametrize("count", [5000, 50_000])
def test_many_stops(folder, count):
    now, detail = time.time(), {"params": {}, "alias": "", "owners": ""}
    places = (f"ssh://h{n}.example:22" for n in range(count))
    stops = [Note("signal", p, "one", now, now + 999, 0, "deny", detail=detail) for p in places]
    Memory(str(folder)).save(lambda notes: notes.extend(stops))
    print(f"{(folder / 'memory.jsonl').stat().st_size / MB:.1f} MB")
    assert answered("ls") == (False, "")
    assert answered(f"python -c 'connect(\"h{count - 1}.example\")'")[0]


def test_memory_past_the_limit(folder):
    with open(folder / "memory.jsonl", "ab") as file:
        file.truncate(4096 * MB)  # which takes no room
    assert "limit is 16 MB" in answered("ls")[1]


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        pytest.param(lambda: f"knock_on = {[f'h{n}.test' for n in range(70_000)]}", "", id="1 MB"),
        pytest.param(lambda: "#" * 100 * MB, "limit is 1 MB", id="100 MB"),
        pytest.param(lambda: "knock_on = " + "[" * 100_000, "too deeply", id="deep"),
    ],
)
def test_the_guards_settings(folder, text, fault):
    (folder / "settings.toml").write_text(text())
    blocked, told = answered(STOPPED)
    assert (blocked, fault in told, bool(told)) == (True, True, bool(fault))


def their_hooks(count):
    groups = [{"hooks": [{"type": "command", "command": f"check {n}"}]} for n in range(count)]
    return json.dumps({"hooks": {"PreToolUse": groups}})


@pytest.mark.parametrize(
    ("agent", "text", "fault"),
    [
        pytest.param("claude", lambda: their_hooks(17_000), "", id="1 MB of JSON"),
        pytest.param("claude", lambda: " " * 100 * MB, "limit is 1 MB", id="100 MB"),
        pytest.param("claude", lambda: '{"a":' * 100_000, "recursion", id="deep JSON"),
        pytest.param(
            *("codex", lambda: "".join(f"[projects.p{n}]\nlevel = 1\n" for n in range(1000)), ""),
            id="1,000 tables",
        ),
        pytest.param(
            *("codex", lambda: "".join(f"[p{n}]\nkey = '{'a' * 99}'\n" for n in range(8800)), ""),
            id="1 MB of TOML",
        ),
        pytest.param("codex", lambda: "a = " + "[" * 100_000, "recursion", id="deep TOML"),
    ],
)
def test_a_hosts_settings(home, agent, text, fault):
    file = home / {"claude": ".claude/settings.json", "codex": ".codex/config.toml"}[agent]
    file.parent.mkdir()
    file.write_text(before := text())
    for step in ("install", "uninstall"):
        done = measured(*DOORSIGN, "guard", step, agent, seconds=20)
        assert (done.returncode, fault in done.stderr) == (2 * bool(fault), True)
    assert file.read_text() == before
