import json

from builders.trace import Trace


class Gemini(Trace):
    """Every response uses 1,110 input tokens (1,000 cached) and 20 output tokens (5 thinking)."""

    runtime = "gemini"
    lacks = ("folder",)
    model = "gemini-2.5-flash"

    def __init__(self, seed, cwd="/work/shop", start=None, parent=None):
        super().__init__(seed, cwd, start)
        self.parent = parent
        kind = "subagent" if parent else "main"
        self.add(sessionId=self.id, projectHash="0" * 64, startTime=self.tick(), kind=kind)

    def place(self):
        name = f"session-{self.started:%Y-%m-%dT%H-%M}-{self.id[-8:]}"
        return f".gemini/tmp/shop/chats/{f'{self.parent}/{self.id}' if self.parent else name}.jsonl"

    def add(self, **line):
        self.lines.append(line)
        return self

    def message(self, kind, content, **fields):
        self.add(id=self.new_id(), timestamp=self.tick(), type=kind, content=content, **fields)
        self.last = self.lines[-1]
        return self

    def ask(self, text):
        return self.message("user", [{"text": text}])

    def answer(self, text):
        tokens = {"input": 1110, "output": 15, "cached": 1000, "thoughts": 5}
        return self.message("gemini", text, tokens=tokens, model=self.model)

    def run(self, command, output="", exit_code=0):
        reply = self.answer("").last
        call = {"id": self.new_id(), "name": "run_shell_command", "args": {"command": command}}
        footer = f"\nExit Code: {exit_code}" if exit_code else ""
        response = {"output": f"Output: {output}{footer}\nProcess Group PGID: 7"}
        result = [{"functionResponse": {"id": call["id"], "response": response}}]
        self.add(**reply, toolCalls=[{**call, "status": "scheduled"}])
        self.add(**reply, toolCalls=[{**call, "status": "success", "result": result}])
        return self.message("user", result)

    def rewind(self, message):
        return self.add(**{"$rewindTo": message["id"]})

    def messages(self):
        return list({line["id"]: line for line in self.lines if "id" in line}.values())

    def document(self):
        """The Session as older releases wrote it."""
        return json.dumps({**self.lines[0], "messages": self.messages()}, indent=2).encode()
