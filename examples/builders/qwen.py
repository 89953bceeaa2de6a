from builders.trace import Trace


class Qwen(Trace):
    """Every response uses 1,110 input tokens (1,000 cached) and 20 output tokens, written twice."""

    runtime = "qwen"
    model = "qwen3-coder-plus"
    leaf = None

    def place(self):
        return f".qwen/projects/{self.cwd.replace('/', '-')}/chats/{self.id}.jsonl"

    def entry(self, kind, *parts, **fields):
        line = {"uuid": self.new_id(), "parentUuid": self.leaf, "sessionId": self.id}
        line |= {"timestamp": self.tick(), "type": kind, "cwd": self.cwd, **fields}
        self.lines.append(line | ({"message": {"parts": list(parts)}} if parts else {}))
        self.leaf = line["uuid"]
        return self

    def system(self, subtype, **payload):
        return self.entry("system", subtype=subtype, systemPayload=payload)

    def ask(self, text, **fields):
        return self.entry("user", {"text": text}, **fields)

    def reply(self, part):
        event = {"event.name": "qwen-code.api_response", "prompt_id": f"{self.id}########0"}
        event |= {"input_token_count": 1110, "output_token_count": 20, "model": self.model}
        self.system("ui_telemetry", uiEvent={**event, "cached_content_token_count": 1000})
        tokens = {"promptTokenCount": 1110, "candidatesTokenCount": 20}
        tokens["cachedContentTokenCount"] = 1000
        return self.entry("assistant", part, model=self.model, usageMetadata=tokens)

    def run(self, command, output="", exit_code=0):
        call = {"id": self.new_id(), "name": "run_shell_command"}
        self.reply({"functionCall": {**call, "args": {"command": command}}})
        text = f"Output: {output}\nExit Code: {exit_code}\nSignal: (none)\nProcess Group PGID: 7"
        response = {"error" if exit_code else "output": text}
        return self.entry("tool_result", {"functionResponse": {**call, "response": response}})

    def answer(self, text):
        return self.reply({"text": text})

    def fork(self, seed):
        fork = self.later(seed)
        marks = {"sessionId": fork.id, "forkedFrom": {"sessionId": self.id}}
        fork.lines, fork.leaf = [line | marks for line in self.copied_lines()], self.leaf
        return fork
