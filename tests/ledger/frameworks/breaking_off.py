"""In each framework, a run that breaks off although its outermost span reports no error."""

from contextlib import suppress

import agents
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt
from pydantic_ai import Agent, ApprovalRequired, DeferredToolRequests
from pydantic_ai.models.test import TestModel

from tracekeep.ledger import instrument

instrument("langchain", "openai_agents")
Agent.instrument_all()

payer = Agent(TestModel(), name="payer", output_type=[str, DeferredToolRequests])


@payer.tool_plain
def pay(amount: int):
    raise ApprovalRequired


payer.run_sync("Pay the bill")

graph = StateGraph(MessagesState).add_node("gate", lambda state: interrupt("May I?"))
gated = graph.add_edge(START, "gate").compile(InMemorySaver(), name="gated")
gated.invoke({"messages": [("user", "Buy it")]}, {"configurable": {"thread_id": "1"}})


class Down(agents.Model):
    async def get_response(self, *args, **kwargs):
        raise ConnectionError("the model is down")

    stream_response = get_response


with suppress(ConnectionError):
    agents.Runner.run_sync(agents.Agent("stranded", model=Down()), "Hello")
