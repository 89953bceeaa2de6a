"""A LangGraph agent on LangChain's fake model."""

from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

from tracekeep.ledger import instrument

instrument("langchain")


@tool
def weather(town: str) -> str:
    """Look up the weather."""
    return f"drizzle in {town}"


usage = {"input_tokens": 100, "output_tokens": 10, "total_tokens": 110}
calls = [{"id": town, "name": "weather", "args": {"town": town}} for town in ("Bergen", "Oslo")]
answers = [
    AIMessage("", tool_calls=calls, usage_metadata=usage),
    AIMessage("Take an umbrella", usage_metadata=usage),
]
model = GenericFakeChatModel(messages=iter(answers), metadata={"ls_model_name": "gpt-4o"})

graph = StateGraph(MessagesState)
graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
graph.add_node("tools", ToolNode([weather]))
graph.add_edge(START, "model")
graph.add_conditional_edges("model", tools_condition)
graph.add_edge("tools", "model")
graph.compile(name="forecaster").invoke({"messages": [("user", "What should I pack?")]})
