from builders.trace import Trace


class Copilot(Trace):
    """Every response uses 1,110 input and 20 output tokens, which `shut_down` reports."""

    runtime = "copilot"
    model = "gpt-5-mini"

    def __init__(self, seed, cwd="/work/shop", start=None):
        super().__init__(seed, cwd, start)
        self.responses = 0
        self.event("session.start", sessionId=self.id, context={"cwd": cwd})

    def place(self):
        return f".copilot/session-state/{self.id}/events.jsonl"

    def event(self, kind, **data):
        tree = {"id": self.new_id(), "parentId": self.lines[-1].get("id") if self.lines else None}
        self.lines.append({"type": kind, "data": data, "timestamp": self.tick(), **tree})
        return self

    def ask(self, text, delivery="idle"):
        return self.event("user.message", content=text, delivery=delivery)

    def reply(self, text, *calls):
        self.responses += 1
        fields = {"model": self.model, "toolRequests": calls, "outputTokens": 20}
        return self.event("assistant.message", content=text, **fields)

    def run(self, command, output="", exit_code=0):
        call = {"toolCallId": self.new_id(), "arguments": {"command": command}}
        self.reply("", {**call, "name": "bash"})
        self.event("tool.execution_start", **call, toolName="bash")
        result = {"content": f"{output}\n<shellId: 0 completed with exit code {exit_code}>"}
        self.event("tool.execution_complete", **call, success=True, result=result)
        return self.event("assistant.turn_end")

    def answer(self, text):
        return self.reply(text).event("assistant.turn_end")

    def shut_down(self):
        usage = {"inputTokens": 1110 * self.responses, "outputTokens": 20 * self.responses}
        return self.event("session.shutdown", modelMetrics={self.model: {"usage": usage}})
