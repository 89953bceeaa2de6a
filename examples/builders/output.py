"""What runtimes print, as a CI job would save it."""

import shlex

from builders.trace import Trace


class ClaudeStream(Trace):
    """Every response uses 1,110 input and 20 output tokens. Only a result has the second figure."""

    runtime = "claude"
    lacks = ("history",)
    model = "claude-sonnet-4-5"

    def place(self):
        return f"ci/{self.id}.json"

    def event(self, kind, **fields):
        self.lines.append({"type": kind, **fields, "session_id": self.id, "uuid": self.new_id()})
        return self

    def ask(self, text):
        """The prompt is not printed."""
        self.responses = 0
        return self.event("system", subtype="init", cwd=self.cwd)

    def reply(self, **block):
        self.responses += 1
        usage = {"input_tokens": 1110, "output_tokens": 1}
        message = {"id": self.new_id(), "model": self.model, "content": [block], "usage": usage}
        return self.event("assistant", message=message)

    def run(self, command, output="", exit_code=0):
        call_id = self.new_id()
        self.reply(type="tool_use", id=call_id, name="Bash", input={"command": command})
        text = f"Exit code {exit_code}\n{output}" if exit_code else output
        result = {"tool_use_id": call_id, "content": text, "is_error": bool(exit_code)}
        return self.event("user", message={"content": [{"type": "tool_result", **result}]})

    def answer(self, text):
        self.reply(type="text", text=text)
        usage = {"input_tokens": 1110 * self.responses, "output_tokens": 20 * self.responses}
        return self.event("result", subtype="success", is_error=False, result=text, usage=usage)


class CodexExec(Trace):
    """Every response uses 1,110 input and 20 output tokens, reported as the Session's total."""

    runtime = "codex"
    lacks = ("history",)
    responses = 0

    def place(self):
        return f"ci/{self.id}-{self.responses}.log"

    def event(self, kind, **fields):
        self.lines.append({"type": kind, **fields})
        return self

    def ask(self, text):
        """The prompt is not printed."""
        return self.event("thread.started", thread_id=self.id).event("turn.started")

    def run(self, command, output="", exit_code=0):
        self.responses += 1
        item = {"id": "item_0", "type": "command_execution"}
        item["command"] = shlex.join(["/bin/bash", "-lc", command])
        self.event("item.started", item=item)
        end = {"aggregated_output": output, "exit_code": exit_code}
        status = "failed" if exit_code else "completed"
        return self.event("item.completed", item={**item, **end, "status": status})

    def answer(self, text):
        self.responses += 1
        self.event("item.completed", item={"id": "item_1", "type": "agent_message", "text": text})
        usage = {"input_tokens": 1110 * self.responses, "output_tokens": 20 * self.responses}
        return self.event("turn.completed", usage=usage)
