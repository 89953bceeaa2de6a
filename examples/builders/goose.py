import json
import sqlite3
from contextlib import closing
from pathlib import Path

from builders.trace import Trace

_SCHEMA = """
PRAGMA journal_mode = WAL;
CREATE TABLE IF NOT EXISTS sessions (
    id TEXT PRIMARY KEY, name TEXT, user_set_name BOOLEAN, session_type TEXT, working_dir TEXT,
    created_at TIMESTAMP, updated_at TIMESTAMP, extension_data TEXT, provider_name TEXT,
    accumulated_input_tokens INTEGER, accumulated_output_tokens INTEGER,
    model_config_json TEXT, parent_session_id TEXT);
CREATE TABLE IF NOT EXISTS messages (
    id INTEGER PRIMARY KEY AUTOINCREMENT, session_id TEXT, message_id TEXT, role TEXT,
    content_json TEXT, created_timestamp INTEGER, metadata_json TEXT);
CREATE TABLE IF NOT EXISTS usage_ledger (
    id INTEGER PRIMARY KEY AUTOINCREMENT, session_id TEXT, created_timestamp INTEGER, model TEXT,
    input_tokens INTEGER, output_tokens INTEGER, cache_read_tokens INTEGER, is_compaction INTEGER);
CREATE INDEX IF NOT EXISTS idx_messages_session ON messages (session_id);
"""
_MODEL = "claude-sonnet-4-5"


class Goose(Trace):
    runtime = "goose"

    def __init__(self, seed, cwd="/work/shop", start=None, parent=None):
        super().__init__(seed, cwd, start)
        self.id = f"{self.now:%Y%m%d}_{self.random.randrange(1, 99999)}"
        self.parent, self.title, self.calls, self.extensions = parent, "", [], []

    def place(self):
        return ".local/share/goose/sessions/sessions.db"

    def message(self, role, *blocks, **metadata):
        self.tick()
        line = {"id": f"msg_{self.new_id()}", "role": role, "created": int(self.now.timestamp())}
        shown = {"userVisible": True, "agentVisible": True}
        self.lines.append(line | {"content": list(blocks), "metadata": shown | metadata})
        return self

    def respond(self, *blocks):
        self.message("assistant", *blocks, usage={"inputTokens": 1110, "outputTokens": 20})
        self.calls.append((int(self.now.timestamp()), _MODEL, 1110, 20, 1000, 0))
        return self

    def ask(self, text, **metadata):
        return self.message("user", {"type": "text", "text": text}, **metadata)

    def tool(self, name, arguments, output="", **result):
        call_id, call = self.new_id(), {"name": name, "arguments": arguments}
        request = {"status": "success", "value": call}
        self.respond({"type": "toolRequest", "id": call_id, "toolCall": request})
        value = {"content": [{"type": "text", "text": output}], "isError": False} | result
        response = {"status": "success", "value": value}
        return self.message("user", {"type": "toolResponse", "id": call_id, "toolResult": response})

    def run(self, command, output="", exit_code=0):
        result = {"isError": exit_code != 0, "structuredContent": {"exit_code": exit_code}}
        return self.tool("shell", {"command": command}, output, **result)

    def answer(self, text):
        return self.respond({"type": "text", "text": text})

    def compact(self, summary, repeated=None):
        for line in self.lines:
            line["metadata"]["agentVisible"] = False
        self.ask(summary, userVisible=False)
        self.calls.append((int(self.now.timestamp()), _MODEL, 1110, 20, 1000, 1))
        self.message("assistant", {"type": "text", "text": "Go on."}, userVisible=False)
        return self.ask(repeated) if repeated else self

    def fork(self, seed):
        fork = self.later(seed)
        fork.lines = self.copied_lines()
        return fork

    def totals(self):
        return sum(call[2] for call in self.calls), sum(call[3] for call in self.calls)

    def write_older(self, home):
        """As releases before 1.10 did."""
        header = {"working_dir": self.cwd, "description": self.title, "total_tokens": None}
        header["message_count"] = len(self.lines)
        header["accumulated_input_tokens"], header["accumulated_output_tokens"] = self.totals()
        path = (Path(home) / self.place()).with_name(f"{self.id}.jsonl")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(json.dumps(header).encode() + b"\n" + self.data())
        return path

    def write(self, home):
        path = Path(home) / self.place()
        path.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(path)) as db, db:
            db.executescript(_SCHEMA)
            db.execute(f"REPLACE INTO sessions VALUES (?{', ?' * 12})", self._session())
            messages = [
                (
                    m["id"],
                    m["role"],
                    json.dumps(m["content"]),
                    m["created"],
                    json.dumps(m["metadata"]),
                )
                for m in self.lines
            ]
            self._save(db, "messages", messages)
            self._save(db, "usage_ledger", self.calls)
        return path

    def _session(self):
        kind = "sub_agent" if self.parent else "user"
        times = (f"{each:%Y-%m-%d %H:%M:%S}" for each in (self.started, self.now))
        data = json.dumps({"enabled_extensions.v0": {"extensions": self.extensions}})
        rest = (data, "anthropic", *self.totals(), json.dumps({"model_name": _MODEL}), self.parent)
        return (self.id, self.title, False, kind, self.cwd, *times, *rest)

    def _save(self, db, table, rows):
        """Goose adds rows, and writes them all again for any other change."""
        found = db.execute(f"SELECT * FROM {table} WHERE session_id = ? ORDER BY id", (self.id,))
        held = [row[2:] for row in found]
        if held != rows[: len(held)]:
            db.execute(f"DELETE FROM {table} WHERE session_id = ?", (self.id,))
            held = []
        for row in rows[len(held) :]:
            db.execute(f"INSERT INTO {table} VALUES (NULL, ?{', ?' * len(row)})", (self.id, *row))
