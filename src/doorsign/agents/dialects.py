"""Each host's hook events, and the answers that it obeys. On the hook's quick path.

A host gets its own spelling and no other: Codex drops a deny that comes with keys it doesn't know.
To let a call through, a dialect says nothing. It never answers "allow".
"""

from __future__ import annotations

import os

from doorsign.agents.event import Dialect, Event
from doorsign.guard.verdict import HALTED

TYPE_CHECKING = False
if TYPE_CHECKING:
    from doorsign.agents.event import Json, Phase
    from doorsign.guard import Verdict


def _phase(name: str, before: tuple[str, ...], after: tuple[str, ...]) -> Phase:
    return "before" if name in before else "after" if name in after else "other"


def _said(**fields: object) -> Json:
    return {key: value for key, value in fields.items() if value}


def _ending(verdict: Verdict) -> Json:
    return {"continue": False, "stopReason": HALTED} if verdict.ends_run else {}


def _asking(verdict: Verdict) -> Json:
    """Only for a host that denies the call when it has nobody to ask. Codex would run it."""
    return {"permissionDecision": "ask", "permissionDecisionReason": verdict.question}


def _paths(result: object, *keys: str) -> list[str]:
    found = (result.get(key) for key in keys) if isinstance(result, dict) else ()
    return [path for path in found if isinstance(path, str)]


def _word_after(mark: str, line: str) -> str:
    return line.partition(mark)[2].partition(" ")[0].rstrip(">).,")


class _ClaudeLike(Dialect):
    """What Claude Code and Codex spell alike."""

    def read(self, event: Json) -> Event:
        name = event["hook_event_name"]
        after = ("PostToolUse", "PostToolUseFailure", "PostToolBatch")
        phase = _phase(name, ("PreToolUse",), after)
        found = Event(name, phase, event.get("session_id"), event.get("cwd"))
        for call in () if phase == "other" else event.get("tool_calls", [event]):
            result = [call.get("tool_response"), call.get("error")]
            found.calls.append((call["tool_name"], call.get("tool_input"), result))
        return found

    def answer(self, event: Event, verdict: Verdict) -> Json | None:
        specific = _said(additionalContext=verdict.for_model)
        if verdict.blocked:
            specific = {"permissionDecision": "deny", "permissionDecisionReason": verdict.for_model}
        specific = specific and {"hookEventName": event.name, **specific}
        return _said(hookSpecificOutput=specific, systemMessage=verdict.for_person) or None


class Codex(_ClaudeLike):
    folder_variable, folder, hooks_file = "CODEX_HOME", "~/.codex", "hooks.json"

    def settings_paths(self) -> list[str]:
        return [path := self.hooks_path(), os.path.join(os.path.dirname(path), "config.toml")]

    def read(self, event: Json) -> Event:
        found = super().read(event)
        if found.phase == "before" and (transcript := event.get("transcript_path")):
            from doorsign.agents.rollout import unreported

            found.earlier = unreported(str(transcript))
        return found


class Claude(_ClaudeLike):
    folder_variable, folder, hooks_file = "CLAUDE_CONFIG_DIR", "~/.claude", "settings.json"

    def read(self, event: Json) -> Event:
        found = super().read(event)
        found.saved = _paths(event.get("tool_response"), "persistedOutputPath")
        found.growing = _paths(event.get("tool_response"), "backgroundOutputPath")
        found.can_end = found.name != "PostToolUseFailure"
        found.can_ask = event.get("permission_mode") not in ("bypassPermissions", "dontAsk")
        found.takes_end = found.name == "PostToolBatch"
        found.new_turn = found.name == "UserPromptSubmit"
        return found

    def answer(self, event: Event, verdict: Verdict) -> Json | None:
        if verdict.question and event.can_ask:
            asking = {"hookEventName": event.name, **_asking(verdict)}
            return _said(hookSpecificOutput=asking, systemMessage=verdict.for_person)
        return (super().answer(event, verdict) or {}) | _ending(verdict) or None


class Gemini(Dialect):
    folder_variable, folder, hooks_file = "GEMINI_CLI_HOME", "~", ".gemini/settings.json"

    def read(self, event: Json) -> Event:
        name = event["hook_event_name"]
        phase = _phase(name, ("BeforeTool",), ("AfterTool",))
        found = Event(name, phase, event.get("session_id"), event.get("cwd"))
        if phase != "other":
            result = dict(event.get("tool_response") or {})
            if isinstance(text := result.get("llmContent"), str):
                text = text.partition("\n")[2] if text.startswith("<untrusted_context") else text
                result["llmContent"] = text.removeprefix("Output: ")
                found.growing = self._logs(text.partition("\n")[0])
            found.calls.append((event["tool_name"], event.get("tool_input"), result))
            found.server = [*map(str, event.get("mcp_context", {}).get("args") or ())]
        return found

    def _logs(self, line: str) -> list[str]:
        if line.startswith(("Command moved to background", "Command is running in background")):
            name = f"background-{_word_after('PID: ', line)}.log"
            return [f"{os.path.dirname(self.hooks_path())}/tmp/background-processes/{name}"]
        return []

    def answer(self, event: Event, verdict: Verdict) -> Json | None:
        said = _said(systemMessage=verdict.for_person) | _ending(verdict)
        if verdict.blocked:
            said |= {"decision": "deny", "reason": verdict.for_model}
        elif verdict.for_model:
            context = {"hookEventName": event.name, "additionalContext": verdict.for_model}
            said["hookSpecificOutput"] = context
        return said or None


class Copilot(Dialect):
    folder_variable, folder, hooks_file = "COPILOT_HOME", "~/.copilot", "hooks/doorsign.json"

    def read(self, event: Json) -> Event:
        """Events come in two spellings, and most in camelCase don't give their name."""
        tool = event.get("toolName") or event.get("tool_name")
        result = event.get("toolResult") or event.get("tool_result") or event.get("error")
        guess = "postToolUse" if result is not None else "preToolUse" if tool else "other"
        name = event.get("hookName") or event.get("hook_event_name") or guess
        name = name[0].lower() + name[1:]
        phase = _phase(name, ("preToolUse",), ("postToolUse", "postToolUseFailure"))
        run = event.get("sessionId") or event.get("session_id")
        found = Event(name, phase, run, event.get("cwd"))
        if isinstance(result, dict):
            text = str(result.get("textResultForLlm") or result.get("text_result_for_llm") or "")
            self._find_the_rest(found, str(tool), text)
        if phase != "other":
            result = result if found.job_output is None else None
            arguments = event.get("toolArgs") or event.get("tool_input")
            found.calls.append((str(tool), arguments, result))
        found.can_end = found.takes_end = name == "permissionRequest"
        found.new_turn = not tool
        return found

    def _find_the_rest(self, event: Event, tool: str, text: str) -> None:
        """Copilot says where it is in the result's first line, or in its last."""
        first, last = text.partition("\n")[0], text.rpartition("\n")[2]
        if first.startswith("Output too large") and "-copilot-tool-output-" in first:
            event.saved = [first.partition("Saved to: ")[2]]
        reads = tool == "read_bash"
        if last.startswith("<") and (reads or " completed " not in last):
            event.job = _word_after("shellId: ", last)
            event.job_output = text if reads and event.job else None

    def preface(self, verdict: Verdict) -> Json | None:
        """A progress line stays in the timeline. A deny goes alone: Copilot shows its reason."""
        if verdict.for_person and not verdict.blocked:
            return {"type": "progress", "message": verdict.for_person}
        return None

    def answer(self, event: Event, verdict: Verdict) -> Json | None:
        if event.name == "permissionRequest" and verdict.ends_run:
            return {"behavior": "deny", "interrupt": True, "message": HALTED}
        if verdict.question:
            return _asking(verdict)
        if verdict.blocked:
            return {"permissionDecision": "deny", "permissionDecisionReason": verdict.for_model}
        return _said(additionalContext=verdict.for_model) or None


class Cursor(Dialect):
    folder, hooks_file = "~/.cursor", "hooks.json"

    def read(self, event: Json) -> Event:
        name = event["hook_event_name"]
        before = ("preToolUse", "beforeShellExecution", "beforeMCPExecution")
        after = ("postToolUse", "postToolUseFailure", "afterShellExecution", "afterMCPExecution")
        cwd = event.get("cwd") or (event.get("workspace_roots") or [""])[0]
        found = Event(name, _phase(name, before, after), event.get("conversation_id"), cwd)
        if found.phase != "other":
            result = [
                event.get(k) for k in ("tool_output", "error_message", "output", "result_json")
            ]
            arguments = event.get("tool_input", {"command": event.get("command")})
            found.calls.append((event.get("tool_name", "Shell"), arguments, result))
        return found

    def answer(self, event: Event, verdict: Verdict) -> Json | None:
        """Always JSON: Cursor takes any other answer for a deny."""
        if event.phase != "before":
            return _said(additional_context=verdict.for_model)
        denial = verdict.blocked and "deny"
        return _said(
            permission=denial, agent_message=verdict.for_model, user_message=verdict.for_person
        )


class OpenCode(Dialect):
    """It has no command hooks. Our plugin sends a hook's two arguments, and reads the verdict."""

    folder_variable, folder = "XDG_CONFIG_HOME", "~/.config"
    hooks_file = "opencode/plugins/doorsign.js"

    def read(self, event: Json) -> Event:
        call, output = event["input"], event["output"]
        if "tool" not in call:
            return Event("chat.message", "other", call.get("sessionID"), event.get("cwd"))
        phase: Phase = "before" if "args" in output else "after"
        found = Event(f"tool.execute.{phase}", phase, call.get("sessionID"), event.get("cwd"))
        result = [output.get("output"), output.get("content")]
        found.calls.append((call["tool"], output.get("args", call.get("args")), result))
        found.saved = _paths(output.get("metadata"), "outputPath")
        return found

    def answer(self, event: Event, verdict: Verdict) -> Json | None:
        fields = ("blocked", "ends_run", "for_model", "for_person")
        return _said(**{name: getattr(verdict, name) for name in fields}) or None


DIALECTS = {
    "claude": Claude(),
    "codex": Codex(),
    "gemini": Gemini(),
    "copilot": Copilot(),
    "cursor": Cursor(),
    "opencode": OpenCode(),
}
