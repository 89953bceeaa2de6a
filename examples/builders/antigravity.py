import json

from builders.trace import Trace


class Antigravity(Trace):
    runtime = "antigravity"
    lacks = ("tokens", "folder")

    def __init__(self, seed, cwd="/work/shop", start=None, short=False):
        super().__init__(seed, cwd, start)
        self.short = short

    def place(self):
        name = "transcript" if self.short else "transcript_full"
        return f".gemini/antigravity-cli/brain/{self.id}/.system_generated/logs/{name}.jsonl"

    def step(self, source, kind, **fields):
        head = {"step_index": len(self.lines), "source": source, "type": kind, "status": "DONE"}
        self.lines.append({**head, "created_at": self.tick(), **fields})
        return self

    def ask(self, text):
        content = f"<USER_REQUEST>\n{text}\n</USER_REQUEST>"
        return self.step("USER_EXPLICIT", "USER_INPUT", content=content)

    def answer(self, text):
        return self.step("MODEL", "PLANNER_RESPONSE", content=text)

    def use(self, name, result, **arguments):
        if self.short:
            arguments = {key: json.dumps(value) for key, value in arguments.items()}
        self.step("MODEL", "PLANNER_RESPONSE", tool_calls=[{"name": name, "args": arguments}])
        return self.step("MODEL", name.upper(), content=result)

    def run(self, command, output="", exit_code=0):
        verdict = f"failed with exit code: {exit_code}" if exit_code else "completed successfully."
        result = f"The command {verdict}\n{output}"
        return self.use("run_command", result, CommandLine=command, Cwd=self.cwd)
