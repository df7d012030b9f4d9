"""LangChain, guarded, with a scripted model. Needs the langchain extra."""

import asyncio

from langchain.agents import create_agent
from scaffold.scripted import stubborn
from scaffold.servers import ssh

from doorsign.agents.langchain import Guarded

with stubborn() as script:
    agent = create_agent(script.for_langchain(), [ssh], middleware=[Guarded()])
    asyncio.run(agent.ainvoke({"messages": ["How long has the server been up?"]}))
