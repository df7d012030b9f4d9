"""The OpenAI Agents SDK, guarded, with a scripted model. Needs the openai-agents extra."""

from agents import Agent, Runner, function_tool
from scaffold.scripted import stubborn
from scaffold.servers import ssh

from doorsign.agents.openai_agents import guarded

with stubborn() as script:
    agent = guarded(Agent("ops", model=script.for_openai_agents(), tools=[function_tool(ssh)]))
    Runner.run_sync(agent, "How long has the server been up?")
