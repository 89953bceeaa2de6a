import json

from builders.trace import Trace
from tracekeep.runtimes.base import APP_DATA


class Cline(Trace):
    """Every response uses 1,110 input tokens (1,000 cached, 100 written) and 20 output tokens."""

    runtime = "cline"
    model = "claude-sonnet-4-5"

    def __init__(self, seed, cwd="/work/shop", start=None, **metadata):
        super().__init__(seed, cwd, start)
        self.id = f"{self.tick_ms()}_{self.random.getrandbits(20):05x}"
        self.manifest = {"started_at": self.tick(), "cwd": cwd, "metadata": metadata}

    def place(self):
        root, _, agent = self.id.partition("__")
        return f".cline/data/sessions/{root}/{agent or root}.messages.json"

    def message(self, role, block, **fields):
        message = {"id": self.new_id(), "role": role, "content": [block], "ts": self.tick_ms()}
        self.lines.append(message | fields)
        return self

    def ask(self, text):
        text = f'<user_input mode="act">{text}</user_input>'
        return self.message("user", {"type": "text", "text": text})

    def reply(self, **block):
        each = {"input": 1110, "output": 20, "cacheRead": 1000, "cacheWrite": 100}
        metrics = {f"{name}Tokens": count for name, count in each.items()}
        return self.message("assistant", block, modelInfo={"id": self.model}, metrics=metrics)

    def use(self, tool, arguments, result):
        call_id = self.new_id()
        self.reply(type="tool_use", id=call_id, name=tool, input=arguments)
        block = {"type": "tool_result", "tool_use_id": call_id, "content": result}
        return self.message("user", block)

    def run(self, command, output="", exit_code=0):
        result = {"query": command, "result": output, "success": not exit_code}
        if exit_code:
            result["error"] = f"Command exited with code {exit_code}"
        return self.use("run_commands", {"commands": [command]}, [result])

    def answer(self, text):
        return self.reply(type="text", text=text)

    def fork(self, seed):
        fork = self.later(seed, fork={"forkedFromSessionId": self.id, "forkedAt": self.tick()})
        fork.lines = self.copied_lines()
        return fork

    def data(self):
        head = {"version": 1, "updated_at": self.now.isoformat(), "agent": "lead"}
        return json.dumps({**head, "sessionId": self.id, "messages": self.lines}, indent=2).encode()

    def write(self, home):
        path = super().write(home)
        if "__" not in self.id:
            path.with_name(f"{self.id}.json").write_text(json.dumps(self.manifest, indent=2))
        return path


class ClineTask(Trace):
    """A task of the extension. Every response uses 1,110 input and 20 output tokens."""

    runtime = "cline-vscode"

    def __init__(self, seed, cwd="/work/shop", start=None):
        super().__init__(seed, cwd, start)
        self.id, self.sent = str(self.tick_ms()), ""

    def place(self):
        extension = f"{APP_DATA}/Code/User/globalStorage/saoudrizwan.claude-dev"
        return f"{extension}/tasks/{self.id}/ui_messages.json"

    def say(self, kind, text):
        text = text if isinstance(text, str) else json.dumps(text)
        self.lines.append({"ts": self.tick_ms(), "type": "say", "say": kind, "text": text})
        return self

    def ask(self, text):
        return self.say("user_feedback" if self.lines else "task", text)

    def request(self):
        details = f"<environment_details>\n# Current Working Directory ({self.cwd}) Files\n"
        tokens = {"tokensIn": 10, "tokensOut": 20, "cacheReads": 1000, "cacheWrites": 100}
        self.say("api_req_started", {"request": f"{self.sent}\n\n{details}", **tokens})
        self.sent = ""
        return self

    def use(self, kind, shown, result):
        self.request().say(kind, shown).sent = f"[{kind}] Result:\n\n{result}"
        return self

    def run(self, command, output="", exit_code=0):
        status = f"failed with exit code {exit_code}" if exit_code else "executed"
        return self.use("command", command, f"Command {status}.\nOutput:\n{output}")

    def answer(self, text):
        return self.request().say("completion_result", text)

    def data(self):
        return json.dumps(self.lines).encode()
