"""A pydantic-ai agent on a scripted model. It asks for the weather in two towns at once."""

from pydantic_ai import Agent
from pydantic_ai.messages import ModelResponse, TextPart, ThinkingPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.usage import RequestUsage

from tracekeep.ledger import instrument

instrument()
Agent.instrument_all()


def model(messages, info):
    parts = [TextPart("Take an umbrella")]
    if len(messages) == 1:
        parts = [ThinkingPart("I need both forecasts")]
        parts += [ToolCallPart("weather", {"town": town}) for town in ("Bergen", "Oslo")]
    return ModelResponse(parts, usage=RequestUsage(input_tokens=100, output_tokens=10))


agent = Agent(FunctionModel(model, model_name="gpt-4o"), name="forecaster")


@agent.tool_plain
def weather(town: str) -> str:
    return f"drizzle in {town}"


agent.run_sync("What should I pack?")
