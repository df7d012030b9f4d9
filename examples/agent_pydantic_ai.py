"""Pydantic AI, guarded, with a scripted model. Needs the pydantic-ai extra."""

from pydantic_ai import Agent
from scaffold.scripted import stubborn
from scaffold.servers import ssh

from doorsign.agents.pydantic_ai import Guarded

with stubborn() as script:
    agent = Agent(script.for_pydantic_ai(), tools=[ssh], capabilities=[Guarded()])
    agent.run_sync("How long has the server been up?")
