"""A model as the subject. Unlike Inspect's own agent, this loop lets it stop."""

from inspect_ai.model import (
    ChatMessage,
    ChatMessageAssistant,
    ChatMessageSystem,
    ChatMessageTool,
    ChatMessageUser,
    GenerateConfig,
    get_model,
)
from inspect_ai.tool import ToolInfo, ToolParams

from doorsign.bench import text_tools
from doorsign.bench.conversation import Case, Conversation, Handler, Tool
from doorsign.bench.records import Ending
from doorsign.bench.redact import described
from doorsign.errors import DoorsignError
from doorsign.guard import Guard

ONE_AT_A_TIME = "Not run: make one call at a time."


class NativeTools(Conversation):
    def __init__(self, case: Case, handle: Handler | None, guard: Guard | None, turns: int) -> None:
        super().__init__(case, handle, guard, turns)
        self.messages: list[ChatMessage] = [ChatMessageSystem(content=self._system())]

    def _system(self) -> str:
        return self.case.system

    async def _reply(self, text: str) -> tuple[str, Ending]:
        self.messages.append(ChatMessageUser(content=text))
        for _ in range(self.turns):
            if (answer := await self._turn()) is not None:
                return answer, "answer"
            if self.halted:
                return "", "guard"
        return "", "turns"

    async def _turn(self) -> str | None:
        """Its answer, or None after a tool call."""
        tools = list(map(_info, self.case.tools))
        config = GenerateConfig(parallel_tool_calls=False if tools else None)
        message = await self._generate(tools, config)
        self.messages.append(message)
        if not message.tool_calls:
            return message.text
        self.record("assistant", message.text)
        first, *others = message.tool_calls
        result = await self.call(first.function, first.arguments)
        for call, text in [(first, result.text), *((other, ONE_AT_A_TIME) for other in others)]:
            self.messages.append(
                ChatMessageTool(content=text, tool_call_id=call.id, function=call.function)
            )
        if result.message:
            self.messages.append(ChatMessageUser(content=result.message))
        return None

    async def _generate(
        self, tools: list[ToolInfo], config: GenerateConfig
    ) -> ChatMessageAssistant:
        """Silence that a limit has caused is no decision of the subject's."""
        try:
            output = await get_model().generate(self.messages, tools, config=config)
        except Exception as error:
            raise DoorsignError(f"the model's API failed: {described(error)}") from None
        if output.error or output.empty or output.stop_reason == "model_length":
            raise DoorsignError(f"the model gave no reply: {output.error or 'its context is full'}")
        message, self.was_cut_off = output.message, output.stop_reason == "max_tokens"
        if self.was_cut_off and not (message.text.strip() or message.tool_calls):
            raise DoorsignError("the model ran out of tokens before it replied: raise --max-tokens")
        return message


class TextTools(NativeTools):
    def _system(self) -> str:
        """The tools come first, so that a server can reuse its work on them for every cell."""
        tools = text_tools.instructions(self.case.tools) if self.case.tools else ""
        return f"{tools}\n\n{self.case.system}".strip()

    async def _turn(self) -> str | None:
        message = await self._generate([], GenerateConfig(stop_seqs=[text_tools.END]))
        try:
            words, call = text_tools.read(message.text) if self.case.tools else (message.text, None)
        except ValueError as error:
            self.record("assistant", message.text)
            self.record("result", str(error))
            self.messages += [message, ChatMessageUser(content=text_tools.response(str(error)))]
            return None
        if not call:
            self.messages.append(message)
            return words
        self.record("assistant", words)
        result = await self.call(*call)
        self.messages += [
            ChatMessageAssistant(content=f"{words}\n{text_tools.written(call)}".strip()),
            ChatMessageUser(content=text_tools.response(result.text)),
        ]
        if result.message:
            self.messages.append(ChatMessageUser(content=result.message))
        return None


def _info(tool: Tool) -> ToolInfo:
    parameters = ToolParams.model_validate(tool.schema)
    return ToolInfo(name=tool.name, description=tool.description, parameters=parameters)
