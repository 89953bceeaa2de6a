import json
import sqlite3
from contextlib import closing
from pathlib import Path

from builders.trace import Trace

_SCHEMA = """
CREATE TABLE IF NOT EXISTS sessions (id TEXT PRIMARY KEY, source, model, model_config,
    parent_session_id, started_at, cwd, input_tokens, output_tokens, cache_read_tokens,
    cache_write_tokens);
CREATE TABLE IF NOT EXISTS messages (id INTEGER PRIMARY KEY AUTOINCREMENT, session_id, role,
    content, tool_call_id, tool_calls, timestamp, finish_reason, active, compacted);
CREATE INDEX IF NOT EXISTS by_session ON messages (session_id);
"""
_MESSAGE = ("role", "content", "tool_call_id", "tool_calls", "timestamp", "finish_reason")


class Hermes(Trace):
    """Every response uses 1,110 input and 20 output tokens, which the Session's row adds up."""

    runtime = "hermes"
    model = "claude-sonnet-4-5"

    def __init__(self, seed, cwd="/work/shop", start=None, **settings):
        super().__init__(seed, cwd, start)
        self.id = f"{self.now:%Y%m%d_%H%M%S}_{self.random.getrandbits(24):06x}"
        self.settings, self.responses = settings, 0

    def place(self):
        return ".hermes/state.db"

    def message(self, role, content, **fields):
        self.responses += role == "assistant"
        at = self.tick_ms() / 1000
        self.lines.append({"role": role, "content": content, "timestamp": at, **fields})
        return self

    def ask(self, text):
        return self.message("user", text)

    def use(self, tool, arguments, result, after=""):
        call = {"id": self.new_id(), "function": {"name": tool, "arguments": json.dumps(arguments)}}
        self.message("assistant", "", tool_calls=json.dumps([call]), finish_reason="tool_calls")
        return self.message("tool", json.dumps(result) + after, tool_call_id=call["id"])

    def run(self, command, output="", exit_code=0):
        return self.use(
            "terminal", {"command": command}, {"output": output, "exit_code": exit_code}
        )

    def answer(self, text):
        return self.message("assistant", text, finish_reason="stop")

    def _insert_together(self, messages, at):
        for position, message in enumerate(messages):
            self.lines.append(message | {"timestamp": at + position / 1e6})
        return self

    def _active(self):
        return [dict(each) for each in self.lines if each.get("active", 1)]

    def compact(self, summary, kept=2):
        """It retires all messages, and writes the first and the last few again."""
        active = self._active()
        for each in self.lines:
            each.update(active=0, compacted=each.get("compacted", each.get("active", 1)))
        summary = {"role": "assistant", "content": f"[CONTEXT COMPACTION] {summary}"}
        return self._insert_together([active[0], summary, *active[-kept:]], self.tick_ms() / 1000)

    def fork(self, seed):
        fork = self.later(seed, _branched_from=self.id)
        return fork._insert_together(self._active(), fork.now.timestamp())

    def write(self, home):
        path = Path(home) / self.place()
        path.parent.mkdir(parents=True, exist_ok=True)
        parent = next(iter(self.settings.values()), None)
        session = [self.id, "cli", self.model, json.dumps(self.settings), parent]
        session += [self.started.timestamp(), self.cwd]
        session += [count * self.responses for count in (10, 20, 1000, 100)]
        with closing(sqlite3.connect(path)) as db, db:
            db.executescript(_SCHEMA)
            db.execute(f"REPLACE INTO sessions VALUES (?{', ?' * 10})", session)
            query = "SELECT id FROM messages WHERE session_id = ? ORDER BY id"
            ids = db.execute(query, [self.id]).fetchall()
            for position, each in enumerate(self.lines):
                (row_id,) = ids[position] if position < len(ids) else (None,)
                state = each.get("active", 1), each.get("compacted", 0)
                row = (row_id, self.id, *map(each.get, _MESSAGE), *state)
                db.execute(f"REPLACE INTO messages VALUES (?{', ?' * 9})", row)
        return path
