"""An agent of the OpenAI Agents SDK on a scripted model. The instrumentor replaces its exporter."""

import json

from agents import Agent, Model, ModelResponse, Runner, Usage, function_tool, generation_span
from openai.types.responses import (
    ResponseFunctionToolCall,
    ResponseOutputMessage,
    ResponseOutputText,
)

from tracekeep.ledger import instrument

instrument("openai_agents")


class Scripted(Model):
    """It reports its turns as the SDK's Chat Completions model does."""

    async def get_response(self, system_instructions, input, *args, **kwargs):
        if len(input) == 1:
            calls = {town: json.dumps({"town": town}) for town in ("Bergen", "Oslo")}
            output = [
                ResponseFunctionToolCall(
                    type="function_call", call_id=town, name="weather", arguments=arguments
                )
                for town, arguments in calls.items()
            ]
            said = {
                "tool_calls": [
                    {"id": town, "function": {"name": "weather", "arguments": arguments}}
                    for town, arguments in calls.items()
                ]
            }
        else:
            text = ResponseOutputText(type="output_text", text="Take an umbrella", annotations=[])
            output = [
                ResponseOutputMessage(
                    id="1", type="message", role="assistant", status="completed", content=[text]
                )
            ]
            said = {"content": text.text}
        with generation_span(model="gpt-4o", input=input) as span:
            span.span_data.output = [{"role": "assistant", **said}]
            span.span_data.usage = {"input_tokens": 100, "output_tokens": 10}
        return ModelResponse(output, Usage(1, input_tokens=100, output_tokens=10), None)

    def stream_response(self, *args, **kwargs):
        raise NotImplementedError


@function_tool
def weather(town: str) -> str:
    return f"drizzle in {town}"


Runner.run_sync(Agent("forecaster", model=Scripted(), tools=[weather]), "What should I pack?")
