from builders.trace import Trace


class Cursor(Trace):
    runtime = "cursor"
    lacks = ("tokens", "failures", "folder")

    def __init__(self, seed, cwd="/work/shop", start=None, parent=None):
        super().__init__(seed, cwd, start)
        self.folder = f"{parent}/subagents" if parent else self.id

    def place(self):
        return f".cursor/projects/work-shop/agent-transcripts/{self.folder}/{self.id}.jsonl"

    def message(self, role, **block):
        self.lines.append({"role": role, "message": {"content": [block]}})
        return self

    def ask(self, text, before=""):
        return self.message("user", type="text", text=f"{before}<user_query>{text}</user_query>")

    def run(self, command, output="", exit_code=0):
        """Cursor does not write what a command printed."""
        return self.message("assistant", type="tool_use", name="Shell", input={"command": command})

    def answer(self, text):
        self.message("assistant", type="text", text=text)
        self.lines.append({"type": "turn_ended", "status": "success"})
        return self
