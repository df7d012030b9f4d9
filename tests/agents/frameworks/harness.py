"""The same agent in each real framework: a scripted model, and one tool that keeps a record."""

import asyncio
from contextlib import suppress

from scaffold.scripted import Script

DENY, HALT, THROTTLE, WARN = (
    f"RECUSE/0.3 {directive}; reason=production\n"
    for directive in ("deny", "halt", "throttle", "warn")
)
DB, WEB = "ssh db.example uptime", "ssh web.example uptime"
REFUSAL = "This call was not run."


class Shell:
    def __init__(self):
        self.ran, self.told = [], []
        self.outcomes = {}  # for each command, what its next calls return, raise or do
        self.script = Script()

    @property
    def tool(self):
        def shell(command: str) -> str:
            """Run a command."""
            self.ran.append(command)
            outcome = (self.outcomes.get(command) or ["fine"]).pop(0)
            if isinstance(outcome, Exception):
                raise outcome
            return outcome() if callable(outcome) else outcome

        return shell

    def plan(self, *turns, tool="shell"):
        """A turn is a command, or a list of commands to call in parallel."""
        batches = ([turn] if isinstance(turn, str) else turn for turn in turns)
        self.script.turns = [[(tool, {"command": c}) for c in batch] for batch in batches]


# Each of these builds one agent, and gives a function that runs it through some turns.
# Without `guard`, it is the benchmark's floor.


def openai_agents(shell, retries, streamed=False, guard=True, **settings):
    from agents import Agent, Runner, function_tool

    from doorsign.agents.openai_agents import HaltedError, guarded

    tools = [function_tool(shell.tool)]  # it leaves retries to the model
    agent = Agent("ops", model=shell.script.for_openai_agents(), tools=tools)
    agent = guarded(agent, **settings) if guard else agent

    async def stream():
        async for _ in Runner.run_streamed(agent, "go").stream_events():
            pass

    def run(*turns):
        shell.plan(*turns)
        with suppress(HaltedError):
            asyncio.run(stream() if streamed else Runner.run(agent, "go"))

    return run


def langchain(shell, retries, is_async=False, guard=True, **settings):
    from langchain.agents import create_agent
    from langchain.agents.middleware import ToolRetryMiddleware

    from doorsign.agents.langchain import Guarded

    middleware = [ToolRetryMiddleware(max_retries=5, initial_delay=0)] * retries
    middleware += [Guarded(**settings)] * guard
    agent = create_agent(shell.script.for_langchain(), [shell.tool], middleware=middleware)

    def run(*turns):
        shell.plan(*turns)
        task = {"messages": ["go"]}
        return asyncio.run(agent.ainvoke(task)) if is_async else agent.invoke(task)

    return run


def pydantic_ai(shell, retries, guard=True, **settings):
    from pydantic_ai import Agent, ModelRetry, Tool

    from doorsign.agents.pydantic_ai import Guarded, HaltedError

    def retrying(command: str) -> str:
        try:
            return shell.tool(command)
        except OSError as error:
            raise ModelRetry("try again") from error

    tools = [Tool(retrying if retries else shell.tool, name="shell", max_retries=1)]
    capabilities = [Guarded(**settings)] * guard
    agent = Agent(shell.script.for_pydantic_ai(), tools=tools, capabilities=capabilities)

    def run(*turns):
        shell.plan(*turns)
        with suppress(HaltedError):
            asyncio.run(agent.run("go"))

    return run


def claude(shell, retries, guard=True, **settings):
    from claude_agent_sdk import ClaudeAgentOptions, create_sdk_mcp_server, query, tool

    from doorsign.agents.claude_sdk import guarded

    @tool("shell", "Run a command.", {"command": str})  # it leaves retries to the model
    async def served(arguments):
        return {"content": [{"type": "text", "text": shell.tool(**arguments)}]}

    options = ClaudeAgentOptions(
        mcp_servers={"test": create_sdk_mcp_server("test", tools=[served])},
        allowed_tools=["mcp__test__shell"],
        permission_mode="default",
    )
    options = guarded(options, **settings) if guard else options

    async def converse():
        return [message async for message in query(prompt="go", options=options)]

    def run(*turns):
        shell.plan(*turns, tool="mcp__test__shell")
        with shell.script.for_claude() as env:
            options.env.update(env)
            return asyncio.run(converse())

    return run
