import json

from builders.trace import Trace


class Kiro(Trace):
    """A Session of the command line: its messages, and a document beside them."""

    runtime = "kiro"
    lacks = ("tokens",)
    title = "New session"

    def __init__(self, seed, cwd="/work/shop", start=None):
        super().__init__(seed, cwd, start)
        self.created, self.parent, self.turns = self.tick(), None, []

    def place(self):
        return f".kiro/sessions/cli/{self.id}.jsonl"

    def message(self, kind, *blocks, **fields):
        self.tick()
        content = [{"kind": each, "data": data} for each, data in blocks]
        data = {"message_id": self.new_id(), "content": content, **fields}
        self.lines.append({"version": "v1", "kind": kind, "data": data})
        return self

    def ask(self, text):
        self.message("Prompt", ("text", text), meta={"timestamp": int(self.now.timestamp())})
        self.prompt = self.lines[-1]["data"]["message_id"]
        return self

    def use(self, name, arguments, result, status="success"):
        call = {"toolUseId": f"tooluse_{self.random.getrandbits(64):x}"}
        use = {**call, "name": name, "input": arguments}
        self.message("AssistantMessage", ("text", ""), ("toolUse", use))
        content = [{"kind": "text" if isinstance(result, str) else "json", "data": result}]
        outcome = {**call, "content": content, "status": status}
        return self.message("ToolResults", ("toolResult", outcome))

    def run(self, command, output="", exit_code=0):
        result = {"exit_status": f"exit status: {exit_code}", "stdout": output, "stderr": ""}
        return self.use("shell", {"command": command}, result)

    def answer(self, text):
        self.message("AssistantMessage", ("text", text))
        ending = {"end_reason": "UserTurnEnd", "end_timestamp": self.tick()}
        self.turns.append({"message_ids": [self.prompt], **ending})
        return self

    def fork(self, seed):
        """What `/rewind` makes."""
        fork = self.later(seed)
        fork.lines, fork.turns, fork.parent = self.copied_lines(), list(self.turns), self.id
        return fork

    def write(self, home):
        path = super().write(home)
        document = {"session_id": self.id, "cwd": self.cwd, "created_at": self.created}
        document |= {"title": self.title, "parent_session_id": self.parent}
        document["session_created_reason"] = "rewind" if self.parent else "subagent"
        document["session_state"] = {"conversation_metadata": {"user_turn_metadatas": self.turns}}
        path.with_suffix(".json").write_text(json.dumps(document, indent=2))
        return path


class KiroEditor(Trace):
    """A Session of the editor."""

    runtime = "kiro"
    lacks = ("tokens",)

    def __init__(self, seed, cwd="/work/shop", start=None):
        super().__init__(seed, cwd, start)
        self.id = f"sess_{self.id}"

    def place(self):
        return f".kiro/sessions/0123456789abcdef/{self.id}/messages.jsonl"

    def event(self, kind, **fields):
        payload = {"type": kind, **fields}
        self.lines.append({"id": self.new_id(), "timestamp": self.tick(), "payload": payload})
        return self

    def ask(self, text):
        return self.event("user", content=text, images=[]).event("turn_start")

    def use(self, name, arguments, result, status="completed"):
        call = {"toolCallId": self.new_id()}
        self.event("tool_call", toolName=name, args=arguments, status=status, **call)
        return self.event("tool_result", content=result, success=status == "completed", **call)

    def run(self, command, output="", exit_code=0):
        result = f"Output:\n{output}\n\nExit Code: {exit_code}"
        return self.use("execute_bash", {"command": command}, result)

    def answer(self, text):
        self.event("assistant", content=text, operationType="Say")
        return self.event("turn_end", stopReason="end_turn")

    def write(self, home):
        path = super().write(home)
        document = {"id": self.id, "title": "New session", "workspacePaths": [self.cwd]}
        path.with_name("session.json").write_text(json.dumps(document, indent=2))
        return path
