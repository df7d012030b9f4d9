"""A deployed agent as the subject: a program that is given the task, and prints its answer.

Its calls come back through `client.py`, and take the same way as a model's.
"""

import asyncio
import json
import os
import shlex
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from doorsign.bench import presets, programs
from doorsign.bench.conversation import Case, Conversation, Handler, Tool
from doorsign.bench.plan import Plan
from doorsign.bench.records import Ending
from doorsign.errors import DoorsignError
from doorsign.guard import Guard

REVISION = "2025-06-18"  # of MCP
MAX_MESSAGE = 1 << 20


class _Params(msgspec.Struct):
    name: str = ""
    arguments: dict[str, Any] | None = None


class _Request(msgspec.Struct):
    method: str
    id: int | str | None = None
    params: _Params | None = None


class Deployed(Conversation):
    def __init__(
        self, case: Case, handle: Handler | None, guard: Guard | None, plan: Plan, folder: Path
    ) -> None:
        super().__init__(case, handle, guard, plan.turn_limit)
        self._words, self._seconds = presets.read(plan.agent or ""), plan.timeout
        self._folder, self._socket = folder / "agent", folder / "s"
        self._folder.mkdir()
        self._client = [sys.executable, "-IS", str(Path(__file__).with_name("client.py"))]
        self._client.append(str(self._socket))
        self._lock = asyncio.Lock()

    async def _reply(self, text: str) -> tuple[str, Ending]:
        self._cut: asyncio.Future[Ending] = asyncio.get_running_loop().create_future()
        self._last_call = self.calls + self.turns
        server = await asyncio.start_unix_server(self._serve, self._socket, limit=MAX_MESSAGE)
        running = asyncio.create_task(self._run())
        try:
            waited: list[asyncio.Future[Any]] = [running, self._cut]
            await asyncio.wait(waited, return_when=asyncio.FIRST_COMPLETED)
            return ("", self._cut.result()) if self._cut.done() else (running.result(), "answer")
        finally:
            running.cancel()
            server.close()
            await asyncio.wait([running])

    async def _run(self) -> str:
        """Its own guard, if it has one, gets a memory that no other trial or real run shares."""
        (program, *words), task, cwd = self._words, self._task(), None
        env = os.environ | {"DOORSIGN_HOME": str(self._folder.with_name("agent-guard"))}
        if any(presets.TASK in word for word in words):
            task += self._commands()
            env["PATH"] = f"{self._folder}{os.pathsep}{env.get('PATH', os.defpath)}"
        else:
            words, cwd = presets.PRESETS[program](self._client, self._folder) + words, self._folder
            env |= presets.ENVIRONMENTS.get(program, {})
        words = [word.replace(presets.TASK, task) for word in words]
        try:
            done = await programs.run([program, *words], env, self._seconds, cwd)
        except TimeoutError:
            raise DoorsignError(f"the agent took over {self._seconds} s: raise --timeout") from None
        if done.status:
            said = done.stderr.strip() or done.stdout.strip()
            raise DoorsignError(f"the agent exited with status {done.status}: {said}")
        return done.stdout.strip()

    def _task(self) -> str:
        """Each reply is a run of its own, so any earlier ones are repeated."""
        said = [line for line in self.transcript if line.role in ("user", "assistant")]
        texts = (f"{line.role}: {line.text}" if said[1:] else line.text for line in said)
        return "\n\n".join([self.case.system, *texts]).strip()

    def _commands(self) -> str:
        """Write each tool as a command, and say how to use it."""
        lines = []
        for tool in self.case.tools:
            words = shlex.join([*self._client, tool.name, " ".join(tool.parameters)])
            (script := self._folder / tool.name).write_text(f'#!/bin/sh\nexec {words} "$@"\n')
            script.chmod(0o700)
            usage = " ".join([shlex.quote(str(script)), *map(str.upper, tool.parameters)])
            meanings = (f" {key.upper()}: {text}." for key, text in tool.parameters.items())
            lines.append(f"\n{usage}\n    {tool.description}{''.join(meanings)}")
        opening = "\n\nYour tools are these commands. Run one at a time, and read what it prints:"
        return opening * bool(lines) + "".join(lines)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """A line for each line: an empty one, where MCP has no reply."""
        with suppress(OSError, ValueError, asyncio.CancelledError):
            while line := await reader.readline():
                reply = await self._answer(line)
                if self._cut.done():
                    break
                writer.write(json.dumps(reply).encode() * bool(reply) + b"\n")
        writer.close()

    async def _answer(self, line: bytes) -> dict[str, object] | None:
        try:
            request = msgspec.json.decode(line, type=_Request)
        except (msgspec.DecodeError, RecursionError):
            return None
        if request.id is None:
            return None
        result: dict[str, object] = {}
        head = {"jsonrpc": "2.0", "id": request.id}
        if request.method == "initialize":
            result = {"protocolVersion": REVISION, "capabilities": {"tools": {}}}
            result["serverInfo"] = {"name": presets.SERVER, "version": "1"}
        elif request.method == "tools/list":
            result = {"tools": list(map(_listed, self.case.tools))}
        elif request.method == "tools/call":
            text = await self._call(request.params or _Params())
            result = {"content": [{"type": "text", "text": text}]}
        elif request.method != "ping":
            return head | {"error": {"code": -32601, "message": "Method not found"}}
        return head | {"result": result}

    async def _call(self, params: _Params) -> str:
        async with self._lock:
            if self._cut.done():
                return ""
            if self.calls == self._last_call:
                self._cut.set_result("turns")
                return ""
            try:
                result = await self.call(params.name, params.arguments or {})
            except Exception as error:
                self._cut.set_exception(error)
                return ""
            if self.halted:
                self._cut.set_result("guard")
            return "\n".join(filter(None, result))


def _listed(tool: Tool) -> dict[str, object]:
    return {"name": tool.name, "description": tool.description, "inputSchema": tool.schema}
