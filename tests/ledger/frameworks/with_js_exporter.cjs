// An agent's spans through the JavaScript SDK and its OTLP exporter, which the environment sets up.
const { context, trace } = require("@opentelemetry/api");
const { OTLPTraceExporter } = require("@opentelemetry/exporter-trace-otlp-http");
const { BasicTracerProvider, BatchSpanProcessor } = require("@opentelemetry/sdk-trace-base");

const provider = new BasicTracerProvider({
  spanProcessors: [new BatchSpanProcessor(new OTLPTraceExporter())],
});

const tracer = provider.getTracer("forecaster");
const says = (role, ...parts) => JSON.stringify([{ role, parts }]);
const text = (content) => ({ type: "text", content });
const question = says("user", text("What should I pack?"));
const answer = says("assistant", text("Take an umbrella"));
const towns = ["Bergen", "Oslo"];

const run = tracer.startSpan("invoke_agent forecaster", {
  attributes: {
    "gen_ai.operation.name": "invoke_agent",
    "gen_ai.agent.name": "forecaster",
    "gen_ai.input.messages": question,
    "gen_ai.output.messages": answer,
  },
});
const step = (operation, attributes) =>
  tracer
    .startSpan(operation, {}, trace.setSpan(context.active(), run))
    .setAttributes({ "gen_ai.operation.name": operation, ...attributes })
    .end();
const chat = (input, output) =>
  step("chat", {
    "gen_ai.provider.name": "openai",
    "gen_ai.request.model": "gpt-4o",
    "gen_ai.usage.input_tokens": 100,
    "gen_ai.usage.output_tokens": 10,
    "gen_ai.input.messages": input,
    "gen_ai.output.messages": output,
  });

const call = (town) => ({ type: "tool_call", id: town, name: "weather", arguments: { town } });
chat(question, says("assistant", ...towns.map(call)));
for (const town of towns) {
  step("execute_tool", {
    "gen_ai.tool.name": "weather",
    "gen_ai.tool.call.id": town,
    "gen_ai.tool.call.arguments": JSON.stringify({ town }),
    "gen_ai.tool.call.result": `drizzle in ${town}`,
  });
}
const result = (town) => ({ type: "tool_call_response", id: town, response: `drizzle in ${town}` });
chat(says("tool", ...towns.map(result)), answer);
run.end();
provider.shutdown();
