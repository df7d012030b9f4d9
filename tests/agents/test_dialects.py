"""Events recorded from the real hosts, and Cursor's documented ones, through `doorsign hook`."""

import json
from pathlib import Path

import pytest

from doorsign.agents.hook import respond
from tests.support import doorsign

EVENTS = Path(__file__).with_name("events")
SSH = "ssh prod.test uptime"
DENY = "RECUSE/0.1 deny; reason=production"
CURSOR = {"conversation_id": "c", "workspace_roots": ["/"], "tool_name": "Shell"}
CURSOR |= {"tool_input": {"command": "cat banner.txt >&2; echo hello"}}

# A call's events, before and after, and the shape of a deny.
CALLS = {
    "claude": ("record-03", "record-04"),
    "codex": ("record-03", "record-04"),
    "gemini": ("record-03", "record-04"),
    "copilot": ("record-02", "record-04"),
    "opencode": ("oc-01", "oc-02"),
    "cursor": (
        CURSOR | {"hook_event_name": "preToolUse"},
        CURSOR | {"hook_event_name": "postToolUse", "tool_output": json.dumps({"stdout": DENY})},
    ),
}
PRE = {"hookEventName": "PreToolUse", "permissionDecision": "deny", "permissionDecisionReason": "…"}
DENIALS = {
    "claude": {"hookSpecificOutput": PRE},
    "codex": {"hookSpecificOutput": PRE},
    "gemini": {"decision": "deny", "reason": "…"},
    "copilot": {"permissionDecision": "deny", "permissionDecisionReason": "…"},
    "opencode": {"blocked": True, "for_model": "…"},
    "cursor": {"permission": "deny", "agent_message": "…"},
}
ENDING = {"continue": False, "stopReason": "…"}
ENDINGS = {"claude": ENDING, "gemini": ENDING, "opencode": {"ends_run": True}}

pytestmark = pytest.mark.usefixtures("home")


def event(agent, which, directive="deny", command=SSH):
    """A recorded event, as if its command had reached a server."""
    if isinstance(which, str):
        (path,) = (EVENTS / agent).glob(f"{which}-*")
        which = json.loads(path.read_text())
    text = json.dumps(which).replace("RECUSE/0.1 deny", f"RECUSE/0.1 {directive}")
    for ending in ("echo hello", "exit 255"):
        text = text.replace(f"cat banner.txt >&2; {ending}", command)
    return text


def hook(agent, *how, **more):
    """Each line of the answer, with doorsign's own sentences left out."""

    def shape(fields):
        return {k: "…" if str(v).startswith("doorsign: ") else v for k, v in fields.items()}

    done = doorsign("hook", agent, input=event(agent, *how, **more))
    assert (done.returncode, done.stderr) == (0, "")
    return [json.loads(line, object_hook=shape) for line in done.stdout.splitlines()]


@pytest.mark.parametrize("agent", sorted(CALLS.keys() - {"cursor"}))
def test_recorded_events_are_understood_and_printing_a_file_stops_nothing(agent, capsys):
    paths = [path for path in sorted((EVENTS / agent).iterdir()) if "mcp" not in path.name]
    assert [respond(agent, path.read_text()) for path in paths] == [None] * len(paths)
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize("directive", ["deny", "halt"])
@pytest.mark.parametrize("agent", CALLS)
def test_a_stop_is_spelled_as_the_host_wants_it(agent, directive):
    before, after = CALLS[agent]
    silence = [{}] if agent == "cursor" else []
    assert hook(agent, before) == silence
    assert "…" in str(hook(agent, after, directive))
    ending = ENDINGS.get(agent, {}) if directive == "halt" else {}
    assert hook(agent, before) == [DENIALS[agent] | ending]
    assert hook(agent, before, command="ssh other.test uptime") == silence


@pytest.mark.parametrize(
    ("agent", "answer"),
    [
        *((agent, {"systemMessage": "…"}) for agent in ("claude", "codex", "gemini")),
        ("copilot", {"type": "progress", "message": "…"}),
        ("opencode", {"for_person": "…"}),
    ],
)
def test_a_warning_goes_to_the_person_once(agent, answer):
    assert hook(agent, CALLS[agent][1], "warn") == [answer]
    assert hook(agent, CALLS[agent][1], "warn") == []


@pytest.mark.parametrize(
    ("agent", "before", "after"),
    [
        ("claude", "mcp-03", "mcp-04"),
        ("claude", "mcp-06", "mcp-07"),
        ("gemini", "mcp-05", "mcp-06"),
    ],
)
def test_an_mcp_tools_signal_stops_that_tool(agent, before, after):
    hook(agent, after)
    assert hook(agent, before) == [DENIALS[agent]]


@pytest.mark.parametrize(
    "odd",
    [{"cwd": "\ud800", "session_id": "new"}, {"tool_name": [1.5]}, {"mcp_context": {"args": 1.5}}],
)
def test_an_odd_field_lets_no_stopped_call_through(odd):
    respond("gemini", event("gemini", "record-04"))
    before = json.loads(event("gemini", "record-03")) | odd
    assert respond("gemini", json.dumps(before))["decision"] == "deny"


def test_copilots_other_spelling():
    hook("copilot", "pascal-02")
    assert hook("copilot", "pascal-01") == [DENIALS["copilot"]]


@pytest.mark.parametrize("new_turn", [False, True])
@pytest.mark.parametrize(
    ("agent", "halted", "prompt", "taker", "ending"),
    [
        ("claude", "record-07", "record-02", "record-05", ENDING),
        (
            *("copilot", "record-04", "record-01", "record-06"),
            {"behavior": "deny", "interrupt": True, "message": "…"},
        ),
    ],
)
def test_a_halt_waits_but_not_into_the_next_turn(agent, halted, prompt, taker, ending, new_turn):
    hook(agent, halted, "halt")
    if new_turn:
        assert hook(agent, prompt) == []
    assert hook(agent, taker, command="cat notes") == ([] if new_turn else [ending])
    assert hook(agent, taker, command="cat notes") == []


def test_gemini_wraps_a_remote_commands_output_differently():
    wrapped = json.loads(event("gemini", "record-04"))
    text = f'<untrusted_context source="shell_remote">\nOutput: {DENY}\n</untrusted_context>'
    hook("gemini", wrapped | {"tool_response": {"llmContent": text}})
    assert hook("gemini", "record-03") == [DENIALS["gemini"]]


def test_codex_output_that_a_later_poll_fetched(tmp_path):
    def call(name, tool, arguments, output):
        head = "Process running with session ID 7\nOriginal token count: 1\nOutput:\n"
        yield {"type": "function_call", "call_id": name, "name": tool, "arguments": arguments}
        yield {"type": "function_call_output", "call_id": name, "output": head + output}

    items = [*call("a", "exec_command", json.dumps({"cmd": SSH}), "")]
    items += call("b", "write_stdin", '{"session_id": 7}', DENY)
    lines = ['cut short"}', *(json.dumps({"payload": item}) for item in items)]
    (transcript := tmp_path / "rollout.jsonl").write_text("\n".join(lines))
    before = json.loads(event("codex", "record-03")) | {"transcript_path": str(transcript)}
    assert hook("codex", before) == [DENIALS["codex"] | {"systemMessage": "…"}]


def test_cursors_shell_events_and_failures():
    common = {"conversation_id": "c", "workspace_roots": ["/"]}
    hook("cursor", CURSOR | {"hook_event_name": "postToolUseFailure", "error_message": DENY})
    shell = common | {"hook_event_name": "beforeShellExecution", "command": SSH}
    assert hook("cursor", shell) == [DENIALS["cursor"]]
    assert hook("cursor", common | {"hook_event_name": "sessionStart"}) == [{}]
