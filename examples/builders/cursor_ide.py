import json
import sqlite3
from contextlib import closing
from pathlib import Path

from builders.trace import Trace
from tracekeep.runtimes.base import APP_DATA

_SCHEMA = """
PRAGMA journal_mode = WAL;
CREATE TABLE IF NOT EXISTS ItemTable (key TEXT UNIQUE ON CONFLICT REPLACE, value BLOB);
CREATE TABLE IF NOT EXISTS cursorDiskKV (key TEXT UNIQUE ON CONFLICT REPLACE, value BLOB);
"""


def connect(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    db = sqlite3.connect(path, timeout=0)
    db.executescript(_SCHEMA)
    return db


class CursorIde(Trace):
    """Its `lines` are messages. Each response uses 1,110 input tokens and 20 output tokens."""

    runtime = "cursor-ide"
    model = "claude-sonnet-4-5"

    def __init__(self, seed, cwd="/work/shop", start=None):
        super().__init__(seed, cwd, start)
        self.chat = {"composerId": self.id, "name": "New chat", "status": "completed"}
        self.chat["createdAt"] = int(self.now.timestamp() * 1000)
        self.chat["workspaceIdentifier"] = {"uri": {"scheme": "file", "path": cwd}}

    def place(self):
        return f"{APP_DATA}/Cursor/User/globalStorage/state.vscdb"

    def message(self, kind, **fields):
        self.lines.append({"bubbleId": self.new_id(), "type": kind, "createdAt": self.tick()})
        self.lines[-1] |= fields
        return self

    def ask(self, text):
        return self.message(1, text=text, modelInfo={"modelName": self.model})

    def reply(self, **fields):
        return self.message(2, tokenCount={"inputTokens": 1110, "outputTokens": 20}, **fields)

    def use(self, name, arguments, result, status="completed", **fields):
        tool = {"name": name, "status": status, "params": json.dumps(arguments), **fields}
        return self.reply(toolFormerData={**tool, "result": json.dumps(result)})

    def run(self, command, output="", exit_code=0):
        result = {"output": output, "exitCode": exit_code}
        return self.use("run_terminal_command_v2", {"command": command}, result)

    def answer(self, text):
        return self.reply(text=text)

    def write(self, home):
        with closing(connect(path := Path(home) / self.place())) as db:
            self.save(db)
        return path

    def save(self, db):
        """Only the rows that differ are replaced."""
        heads = [{"bubbleId": each["bubbleId"], "type": each["type"]} for each in self.lines]
        rows = {f"composerData:{self.id}": {**self.chat, "fullConversationHeadersOnly": heads}}
        rows |= {f"bubbleId:{self.id}:{each['bubbleId']}": each for each in self.lines}
        with db:
            db.executemany(
                "INSERT INTO cursorDiskKV SELECT ?1, ?2"
                " WHERE NOT EXISTS (SELECT 1 FROM cursorDiskKV WHERE key = ?1 AND value = ?2)",
                ((key, json.dumps(value, separators=(",", ":"))) for key, value in rows.items()),
            )
