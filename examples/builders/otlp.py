"""Builds an agent's spans under the GenAI conventions, and OTLP requests that carry them."""

import json
import os
from base64 import b64encode
from itertools import count

from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

START = 1_750_000_000 * 10**9 + 1


def says(role, *parts):
    parts = [{"type": "text", "content": one} if isinstance(one, str) else one for one in parts]
    return json.dumps([{"role": role, "parts": parts}])


def any_value(value):
    if type(value) is int:
        return {"intValue": str(value)}
    if isinstance(value, list):
        return {"arrayValue": {"values": [any_value(one) for one in value]}}
    if isinstance(value, dict):
        return {"kvlistValue": {"values": pairs(value)}}
    return {{str: "stringValue", float: "doubleValue", bool: "boolValue"}[type(value)]: value}


def pairs(attributes):
    return [{"key": key, "value": any_value(value)} for key, value in attributes.items()]


class Trace:
    """Times are in seconds from the start."""

    def __init__(self):
        self.id, self.spans, self._numbers = os.urandom(16).hex(), [], count(1)

    def span(self, name, parent, start, end, attributes=None, **more):
        self.spans.append(
            {
                "traceId": self.id,
                "spanId": f"{next(self._numbers):016x}",
                "parentSpanId": parent["spanId"] if parent else "",
                "name": name,
                "startTimeUnixNano": str(START + int(start * 10**9)),
                "endTimeUnixNano": str(START + int(end * 10**9)),
                "attributes": pairs(attributes or {}),
                **more,
            }
        )
        return self.spans[-1]

    def agent(
        self, name, parent, start, end, asked="What should I pack?", answer="An umbrella", **more
    ):
        attributes = {
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.agent.name": name,
            "gen_ai.input.messages": says("user", asked),
            "gen_ai.output.messages": says("assistant", answer),
        }
        return self.span(f"invoke_agent {name}", parent, start, end, attributes, **more)

    def chat(self, parent, start, end, said="", calls=(), heard=(), more=None):
        asks = [{"type": "tool_call", "id": one, "name": "weather"} for one in calls]
        results = [{"type": "tool_call_response", "id": one, "response": "wet"} for one in heard]
        attributes = {
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": "openai",
            "gen_ai.request.model": "gpt-4o",
            "gen_ai.usage.input_tokens": 100,
            "gen_ai.usage.output_tokens": 10,
            "gen_ai.input.messages": says("user", *results or ["What should I pack?"]),
            "gen_ai.output.messages": says("assistant", said, *asks),
        }
        return self.span("chat gpt-4o", parent, start, end, attributes | (more or {}))

    def tool(self, parent, start, end, call, arguments=None, result=None, **more):
        attributes = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": "weather",
            "gen_ai.tool.call.id": call,
            "gen_ai.tool.call.arguments": json.dumps(arguments or {"town": call}),
            "gen_ai.tool.call.result": result or f"drizzle in {call}",
        }
        return self.span("execute_tool weather", parent, start, end, attributes, **more)


def forecast(agent="ada", towns=("Bergen", "Oslo")):
    """The root comes first in its `spans`."""
    trace = Trace()
    run = trace.agent(agent, None, 0, 1000)
    trace.chat(run, 1, 2, "Looking", calls=towns)
    for at, town in enumerate(towns):
        trace.tool(run, 3 + at, 4 + at, town)
    trace.chat(run, 998, 999, "An umbrella", heard=towns)
    return trace


def request(spans):
    resource = {"attributes": pairs({"service.name": "shop"})}
    return {"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": list(spans)}]}]}


def as_json(spans):
    return json.dumps(request(spans)).encode()


def as_protobuf(spans):
    ids = "traceId", "spanId", "parentSpanId"
    spans = [one | {k: b64encode(bytes.fromhex(one[k])).decode() for k in ids} for one in spans]
    return ParseDict(request(spans), ExportTraceServiceRequest()).SerializeToString()
