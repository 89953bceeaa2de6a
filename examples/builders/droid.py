import json

from builders.trace import Trace


class Droid(Trace):
    """Every response uses 1,110 input and 20 output tokens, which only the settings add up."""

    runtime = "droid"
    model = "claude-sonnet-4-5"

    def __init__(self, seed, cwd="/work/shop", start=None, **header):
        super().__init__(seed, cwd, start)
        self.responses = 0
        self.lines.append(
            {"type": "session_start", "id": self.id, "title": "New Session", "cwd": cwd, **header}
        )

    def place(self):
        return f".factory/sessions/{self.cwd.replace('/', '-')}/{self.id}.jsonl"

    def entry(self, kind, **fields):
        self.leaf = self.new_id()
        self.lines.append({"type": kind, "id": self.leaf, "timestamp": self.tick(), **fields})
        return self

    def message(self, role, **block):
        self.responses += role == "assistant"
        return self.entry("message", message={"role": role, "content": [block]})

    def ask(self, text):
        return self.message("user", type="text", text=text)

    def use(self, tool, arguments, output, failed=False):
        call_id = self.new_id()
        self.message("assistant", type="tool_use", id=call_id, name=tool, input=arguments)
        result = {"tool_use_id": call_id, "content": output, "is_error": failed}
        return self.message("user", type="tool_result", **result)

    def run(self, command, output="", exit_code=0):
        output += f"\n\n[Process exited with code {exit_code}]"
        return self.use("Execute", {"command": command}, output, bool(exit_code))

    def answer(self, text):
        self.message("assistant", type="text", text=text)
        self.lines.append({"type": "agent_turn_outcome", "reason": "completed"})
        return self

    def fork(self, seed):
        fork = self.later(seed, parent=self.id, forkedAtMessageId=self.leaf)
        fork.lines += self.copied_lines()[1:]
        return fork

    def compacted(self, seed, summary):
        """The Session in which it goes on, whose sums begin with this one's."""
        following = self.later(seed, parent=self.id)
        following.responses = self.responses
        return following.entry("compaction_state", summaryText=summary)

    def write(self, home):
        path = super().write(home)
        each = {"input": 10, "output": 20, "cacheRead": 1000, "cacheCreation": 100}
        tokens = {f"{name}Tokens": count * self.responses for name, count in each.items()}
        settings = {"model": self.model, "tokenUsage": tokens}
        settings["lastCallTokenUsage"] = {f"{name}Tokens": count for name, count in each.items()}
        path.with_suffix(".settings.json").write_text(json.dumps(settings, indent=2))
        return path
