import json
import sqlite3
from contextlib import closing
from pathlib import Path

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


class KiroClassic(Trace):
    """A conversation of the classic command line: pairs of what was sent and what came back."""

    runtime = "kiro-classic"
    lacks = ("tokens", "lines")
    summary = sent = None

    def place(self):
        return ".local/share/kiro-cli/data.sqlite3"

    def send(self, kind, **content):
        folder = {"env_state": {"current_working_directory": self.cwd}}
        self.sent = {"env_context": folder, "content": {kind: content}, "timestamp": self.tick()}
        return self

    def reply(self, kind, **fields):
        response = {kind: {"message_id": self.new_id(), **fields}}
        about = {"stream_end_timestamp_ms": self.tick_ms(), "model_id": "claude-sonnet-4"}
        self.lines.append({"user": self.sent, "assistant": response, "request_metadata": about})
        return self

    def ask(self, text):
        return self.send("Prompt", prompt=text)

    def use(self, name, arguments, result, kind="ToolUseResults", **fields):
        call = {"id": f"tooluse_{self.random.getrandbits(64):x}", "name": name, "args": arguments}
        self.reply("ToolUse", content="", tool_uses=[call])
        outcome = {"tool_use_id": call["id"], "content": [result], "status": "Success"}
        return self.send(kind, tool_use_results=[outcome], **fields)

    def run(self, command, output="", exit_code=0):
        result = {"exit_status": str(exit_code), "stdout": output, "stderr": ""}
        return self.use("execute_bash", {"command": command}, {"Json": result})

    def answer(self, text):
        return self.reply("Response", content=text)

    def document(self):
        """What `/save` writes."""
        start = {"conversation_id": self.id, "next_message": None, "history": self.lines}
        return json.dumps(start | {"latest_summary": self.summary, "mcp_enabled": True}, indent=2)

    def write(self, home):
        (path := Path(home) / self.place()).parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(path)) as db, db:
            db.executescript("""
                CREATE TABLE IF NOT EXISTS auth_kv AS SELECT 'planted-login' AS value;
                CREATE TABLE IF NOT EXISTS history AS SELECT 'login planted-login' AS command;
                CREATE TABLE IF NOT EXISTS conversations_v2 (key TEXT, conversation_id TEXT,
                    value TEXT, updated_at INTEGER, PRIMARY KEY (key, conversation_id))""")
            row = self.cwd, self.id, self.document(), int(self.now.timestamp() * 1000)
            db.execute("REPLACE INTO conversations_v2 VALUES (?, ?, ?, ?)", row)
        return path
