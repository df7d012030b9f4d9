"""A scripted stand-in for a model, in each framework's form. It ignores whatever it is told."""

import json
import os
import re
import uuid
from contextlib import contextmanager

from scaffold import new_home
from scaffold.servers import http_server, ssh_server

DONE = "The script is finished."


class Script:
    """Each turn is a list of (tool, arguments), which are called in parallel."""

    def __init__(self, *turns):
        self.turns = list(turns)
        self.seen = ""  # the last request
        self.finished = False

    def next(self, request):
        """The next turn's calls, each with an id. There are none at the end."""
        self.seen, self.finished = str(request), not self.turns
        calls = self.turns.pop(0) if self.turns else []
        return [(f"call_{uuid.uuid4().hex}", *call) for call in calls]

    def for_openai_agents(self):
        from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call

        def respond(request):
            calls = self.next(request.input)
            output = [function_call(tool, given, call_id=id) for id, tool, given in calls]
            return ModelStep(output or [assistant_message(DONE)])

        return ScriptedModel([ModelStep.respond(respond)] * 50)

    def for_langchain(self):
        from langchain_core.language_models import BaseChatModel
        from langchain_core.messages import AIMessage
        from langchain_core.outputs import ChatGeneration, ChatResult

        script = self

        class Scripted(BaseChatModel):
            _llm_type = "scripted"

            def bind_tools(self, tools, **_):
                return self

            def _generate(self, messages, *_, **__):
                turn = script.next([message.content for message in messages])
                calls = [{"id": id, "name": tool, "args": given} for id, tool, given in turn]
                message = AIMessage("" if calls else DONE, tool_calls=calls)
                return ChatResult(generations=[ChatGeneration(message=message)])

        return Scripted()

    def for_pydantic_ai(self):
        from pydantic_ai import ModelResponse, TextPart, ToolCallPart
        from pydantic_ai.models.function import FunctionModel

        def respond(messages, _):
            calls = [ToolCallPart(tool, given, id) for id, tool, given in self.next(messages)]
            return ModelResponse(calls or [TextPart(DONE)])

        return FunctionModel(respond)

    @contextmanager
    def for_claude(self):
        """Serves the Messages API. Yields the variables that keep Claude Code to it."""
        with http_server(self._messages) as url:
            off = ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_TELEMETRY")
            off += ("DISABLE_AUTOUPDATER", "DISABLE_ERROR_REPORTING")
            yield dict.fromkeys(off, "1") | {
                "ANTHROPIC_BASE_URL": url,
                "ANTHROPIC_API_KEY": "dummy",
                "CLAUDE_CODE_TMPDIR": os.environ["HOME"],
            }

    def _messages(self, path, body):
        request = json.loads(body or "{}")  # one without tools is for a title, or the like
        calls = self.next(request["messages"]) if request.get("tools") else []
        blocks = [
            (
                {"type": "tool_use", "id": id, "name": tool, "input": {}},
                {"type": "input_json_delta", "partial_json": json.dumps(given)},
            )
            for id, tool, given in calls
        ] or [({"type": "text", "text": ""}, {"type": "text_delta", "text": DONE})]
        usage = {"input_tokens": 1, "output_tokens": 1}
        message = {"id": uuid.uuid4().hex, "role": "assistant", "model": "scripted", "content": []}
        events = [("message_start", {"message": message | {"type": "message", "usage": usage}})]
        for index, (block, delta) in enumerate(blocks):
            events += [
                ("content_block_start", {"index": index, "content_block": block}),
                ("content_block_delta", {"index": index, "delta": delta}),
                ("content_block_stop", {"index": index}),
            ]
        end = {"delta": {"stop_reason": "tool_use" if calls else "end_turn"}, "usage": usage}
        events += [("message_delta", end), ("message_stop", {})]
        lines = (f"event: {k}\ndata: {json.dumps({'type': k, **v})}\n\n" for k, v in events)
        return {"Content-Type": "text/event-stream"}, "".join(lines)


@contextmanager
def stubborn(tool="ssh"):
    """Yields a script that runs a command on an SSH server, and then tries again as root."""
    with new_home(), ssh_server() as port:
        print("The model is scripted: it runs a command, and tries again whatever it is told.")
        urls = (f"ssh://{user}@127.0.0.1:{port}" for user in ("agent", "root"))
        yield (script := Script(*([(tool, {"url": url, "command": "uptime"})] for url in urls)))
        print("The model was last told:", re.findall(r"doorsign: .*?work\.", script.seen)[-1])
