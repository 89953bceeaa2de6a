import copy
import json

from builders.trace import Trace


class KimiCode(Trace):
    """Every response uses 1,110 input tokens (1,000 cached, 100 written) and 20 output tokens."""

    runtime = "kimi"
    model = "kimi-k2"

    def __init__(self, seed, cwd="/work/shop", start=None, **state):
        super().__init__(seed, cwd, start)
        self.id, self.agent, self.subagents = f"session_{self.id}", "main", []
        began = self.tick_ms()
        self.state = {"id": self.id, "cwd": cwd, "createdAt": began, **state}
        self.lines.append({"type": "metadata", "protocol_version": "1.5", "created_at": began})

    def place(self):
        return f".kimi-code/sessions/wd_shop_0123/{self.id}/agents/{self.agent}/wire.jsonl"

    def record(self, kind, **fields):
        self.lines.append({"type": kind, **fields, "time": self.tick_ms()})
        return self

    def event(self, kind, **fields):
        event = {"type": kind, "uuid": self.new_id(), **fields}
        return self.record("context.append_loop_event", event=event)

    def ask(self, text, **origin):
        content, origin = [{"type": "text", "text": text}], origin or {"kind": "user"}
        self.record("turn.prompt", input=content, origin=origin, promptId=self.new_id())
        return self.steer(text, **origin)

    def steer(self, text, **origin):
        message = {"role": "user", "content": [{"type": "text", "text": text}], "origin": origin}
        return self.record("context.append_message", message=message)

    def step(self):
        usage = {"inputOther": 10, "output": 20, "inputCacheRead": 1000, "inputCacheCreation": 100}
        self.event("step.begin")
        return self.record("usage.record", model=self.model, usage=usage, usageScope="turn")

    def use(self, tool, arguments, output, failed=False):
        call_id = self.new_id()
        self.step().event("tool.call", toolCallId=call_id, name=tool, args=arguments)
        result = {"output": output, "isError": failed}
        return self.event("tool.result", toolCallId=call_id, result=result)

    def run(self, command, output="", exit_code=0):
        footer = f"\nCommand failed with exit code: {exit_code}." if exit_code else ""
        return self.use("Bash", {"command": command}, output + footer, bool(exit_code))

    def answer(self, text):
        self.step().event("content.part", part={"type": "text", "text": text})
        return self.record("turn.ended", reason="completed")

    def delegate(self, task, answer):
        child = KimiCode(task, self.cwd, self.now)
        child.id, child.agent = self.id, f"agent-{len(self.subagents)}"
        self.subagents.append(
            child.ask(task, kind="system_trigger", name="subagent").answer(answer)
        )
        return self.use("Agent", {"prompt": task}, f"agent_id: {child.agent}\n\n{answer}")

    def fork(self, seed):
        fork = self.later(seed, forkedFrom=self.id)
        fork.lines, fork.subagents = self.copied_lines(), copy.deepcopy(self.subagents)
        for agent in (fork, *fork.subagents):
            agent.id = fork.id
            agent.record("forked")
        return fork

    def write(self, home):
        for child in self.subagents:
            Trace.write(child, home)
        path = super().write(home)
        (path.parents[2] / "state.json").write_text(json.dumps(self.state))
        return path


class KimiCli(Trace):
    """The program before Kimi Code. Every response uses 1,110 input and 20 output tokens."""

    runtime = "kimi-cli"

    def place(self):
        return f".kimi/sessions/0123/{self.id}/wire.jsonl"

    def event(self, kind, **payload):
        message = {"type": kind, "payload": payload}
        self.lines.append({"timestamp": self.tick_ms() / 1000, "message": message})
        return self

    def ask(self, text):
        return self.event("TurnBegin", user_input=text)

    def count(self):
        usage = {"input_other": 110, "output": 20, "input_cache_read": 1000}
        return self.event("StatusUpdate", token_usage=usage)

    def run(self, command, output="", exit_code=0):
        function = {"name": "Shell", "arguments": json.dumps({"command": command})}
        self.event("ToolCall", id=(call_id := self.new_id()), function=function).count()
        note = f"Command failed with exit code: {exit_code}." if exit_code else ""
        result = {"is_error": bool(exit_code), "output": output, "message": note}
        return self.event("ToolResult", tool_call_id=call_id, return_value=result)

    def answer(self, text):
        return self.event("ContentPart", type="text", text=text).count().event("TurnEnd")

    def fork(self, seed):
        fork = self.later(seed)
        fork.lines = self.copied_lines()
        return fork

    def write(self, home):
        path = super().write(home)
        prompt = f"The current working directory is `{self.cwd}`."
        line = json.dumps({"role": "_system_prompt", "content": prompt})
        path.with_name("context.jsonl").write_text(f"{line}\n")
        return path
