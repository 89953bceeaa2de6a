import copy
import json
import sqlite3
from contextlib import closing
from pathlib import Path

from builders.trace import Trace

_SCHEMA = """
PRAGMA journal_mode = WAL;
CREATE TABLE IF NOT EXISTS session (
    id PRIMARY KEY, parent_id, directory, revert, time_created, time_updated, title);
CREATE TABLE IF NOT EXISTS message (id PRIMARY KEY, session_id, time_created, time_updated, data);
CREATE TABLE IF NOT EXISTS part (
    id PRIMARY KEY, message_id, session_id, time_created, time_updated, data);
CREATE TABLE IF NOT EXISTS credential (id PRIMARY KEY, value);
CREATE INDEX IF NOT EXISTS message_session ON message (session_id);
CREATE INDEX IF NOT EXISTS part_session ON part (session_id);
"""


class OpenCode(Trace):
    """Every response uses 1,110 input tokens (1,000 cached, 100 written) and 20 output tokens.

    Its `lines` are messages, each with its parts, as an export has them.
    """

    runtime = "opencode"
    model = "claude-sonnet-4-5"
    provider = "anthropic"
    title = "New session"

    def __init__(self, seed, cwd="/work/shop", start=None, parent=None):
        super().__init__(seed, cwd, start)
        self.id = f"ses_{self.id[-12:]}"
        self.parent, self.revert, self.created = parent, None, self.tick()

    def place(self):
        return ".local/share/opencode/opencode.db"

    def tick(self):
        super().tick()
        return int(self.now.timestamp() * 1000)

    def row_id(self, prefix):
        return f"{prefix}_{self.tick():x}{self.random.getrandbits(48):012x}"

    def message(self, role, *parts, **fields):
        info = {"id": self.row_id("msg"), "role": role, "time": {"created": self.tick()}, **fields}
        parts = [{"id": self.row_id("prt"), **part} for part in parts]
        self.lines.append({"info": info, "parts": parts})
        return self

    def ask(self, text):
        return self.message("user", {"type": "text", "text": text})

    def reply(self, part, finish):
        tokens = {"input": 10, "output": 20, "cache": {"read": 1000, "write": 100}}
        model = {"modelID": self.model, "providerID": self.provider}
        self.message("assistant", part, finish=finish, tokens=tokens, **model)
        self.lines[-1]["info"]["time"]["completed"] = self.tick()
        return self

    def run(self, command, output="", exit_code=0):
        state = {"status": "completed", "input": {"command": command}, "output": output}
        state["metadata"] = {"exit": exit_code}
        return self.reply({"type": "tool", "tool": "bash", "state": state}, "tool-calls")

    def answer(self, text):
        return self.reply({"type": "text", "text": text}, "stop")

    def fork(self, seed):
        fork = self.later(seed)
        fork.lines = copy.deepcopy(self.lines)
        for message in fork.lines:
            message["info"]["id"] = fork.row_id("msg")
            for part in message["parts"]:
                part["id"] = fork.row_id("prt")
        return fork

    def data(self):
        """The Session as an export."""
        info = {"id": self.id, "directory": self.cwd, "time": {"created": self.created}}
        return json.dumps({"info": info, "messages": self.lines}, indent=2).encode()

    def connect(self, home):
        path = Path(home) / self.place()
        path.parent.mkdir(parents=True, exist_ok=True)
        db = sqlite3.connect(path, timeout=0)
        db.executescript(_SCHEMA)
        return db

    def write(self, home):
        with closing(self.connect(home)) as db:
            self.save(db)
        return Path(home) / self.place()

    def save(self, db):
        """Make the database's rows what the Session is now. Only rows that differ are touched."""
        now, revert = int(self.now.timestamp() * 1000), self.revert and json.dumps(self.revert)
        session = (self.id, self.parent, self.cwd, revert, self.created, now, self.title)
        rows = {"message": {}, "part": {}}
        for message in self.lines:
            info = message["info"]
            times = (info["time"]["created"], now)
            rows["message"][info["id"]] = (self.id, *times, _data(info))
            for part in message["parts"]:
                rows["part"][part["id"]] = (info["id"], self.id, *times, _data(part))
        with db:
            db.execute("REPLACE INTO session VALUES (?, ?, ?, ?, ?, ?, ?)", session)
            for table, wanted in rows.items():
                query = f"SELECT id, data FROM {table} WHERE session_id = ?"
                held = dict(db.execute(query, (self.id,)))
                for key, row in wanted.items():
                    if held.pop(key, None) != row[-1]:
                        db.execute(
                            f"REPLACE INTO {table} VALUES (?{', ?' * len(row)})", (key, *row)
                        )
                db.executemany(f"DELETE FROM {table} WHERE id = ?", zip(held))


def _data(entity):
    return json.dumps({key: value for key, value in entity.items() if key != "id"})
