from builders.trace import Trace


class Pi(Trace):
    """Every response uses 1,110 input tokens (1,000 cached, 100 written) and 20 output tokens."""

    runtime = "pi"
    model = "claude-sonnet-4-5"

    def __init__(self, seed, cwd="/work/shop", start=None, **header):
        super().__init__(seed, cwd, start)
        self.leaf = None
        self.lines.append(
            {"type": "session", "id": self.id, "timestamp": self.tick(), "cwd": cwd, **header}
        )

    def place(self):
        project = self.cwd.strip("/").replace("/", "-")
        name = f"{self.started:%Y-%m-%dT%H-%M-%S}-000Z_{self.id}.jsonl"
        return f".pi/agent/sessions/--{project}--/{name}"

    def entry(self, kind, **fields):
        tree = {"id": f"{self.random.getrandbits(32):08x}", "parentId": self.leaf}
        self.leaf = tree["id"]
        self.lines.append({"type": kind, **tree, "timestamp": self.tick(), **fields})
        return self

    def message(self, role, content, **fields):
        content = [{"type": "text", "text": content}] if isinstance(content, str) else content
        return self.entry("message", message={"role": role, "content": content, **fields})

    def ask(self, text):
        return self.message("user", text)

    steer = ask

    @staticmethod
    def tokens():
        return {"input": 10, "output": 20, "cacheRead": 1000, "cacheWrite": 100}

    def reply(self, content, stop, **fields):
        fields = {"model": self.model, "usage": self.tokens(), "stopReason": stop, **fields}
        return self.message("assistant", content, **fields)

    def run(self, command, output="", exit_code=0):
        call_id = f"toolu_{self.random.getrandbits(96):x}"
        call = {
            "type": "toolCall",
            "id": call_id,
            "name": "bash",
            "arguments": {"command": command},
        }
        footer = f"\n\nCommand exited with code {exit_code}" if exit_code else ""
        self.reply([call], "toolUse")
        return self.message(
            "toolResult", output + footer, toolCallId=call_id, isError=bool(exit_code)
        )

    def answer(self, text):
        return self.reply(text, "stop")

    def interrupt(self):
        return self.reply([], "aborted", usage={"input": 0, "output": 0})

    def fork(self, seed):
        fork = self.later(seed, parentSession=f"/elsewhere/{self.place()}")
        fork.lines += self.copied_lines()[1:]
        fork.leaf = self.leaf
        return fork
