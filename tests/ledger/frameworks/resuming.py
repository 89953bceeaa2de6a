"""In each framework, two runs pause for approval, and one of them is resumed."""

import agents
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt
from openai.types import responses
from pydantic_ai import Agent, DeferredToolRequests
from pydantic_ai.models.test import TestModel

from tracekeep.ledger import instrument

instrument("langchain", "openai_agents")
Agent.instrument_all()

payer = Agent(TestModel(), name="payer", output_type=[str, DeferredToolRequests])


@payer.tool_plain(requires_approval=True)
def pay(amount: int):
    return "paid"


paused, _ = payer.run_sync("Pay the bill"), payer.run_sync("Pay the rent")
approvals = paused.output.build_results(approve_all=True)
payer.run_sync(message_history=paused.all_messages(), deferred_tool_results=approvals)

graph = StateGraph(MessagesState).add_node("gate", lambda state: interrupt("May I?") and {})
gated = graph.add_edge(START, "gate").compile(InMemorySaver(), name="gated")
for thread in "12":
    gated.invoke({"messages": [("user", "Buy it")]}, {"configurable": {"thread_id": thread}})
gated.invoke(Command(resume="yes"), {"configurable": {"thread_id": "1"}})


class Scripted(agents.Model):
    async def get_response(self, system_instructions, input, *args, **kwargs):
        said = responses.ResponseFunctionToolCall(
            type="function_call", call_id="1", name="refund", arguments="{}"
        )
        if len(input) > 1:
            text = responses.ResponseOutputText(type="output_text", text="Done", annotations=[])
            said = responses.ResponseOutputMessage(
                id="1", type="message", role="assistant", status="completed", content=[text]
            )
        with agents.generation_span(model="gpt-4o", input=input):
            return agents.ModelResponse([said], agents.Usage(), None)

    stream_response = get_response


@agents.function_tool(needs_approval=True)
def refund() -> None:
    """It returns nothing, so its span looks the same whether it ran or not."""


refunder = agents.Agent("refunder", model=Scripted(), tools=[refund])
paused, _ = (agents.Runner.run_sync(refunder, "Refund me") for _ in range(2))
state = paused.to_state()
state.approve(paused.interruptions[0])
agents.Runner.run_sync(refunder, state)
