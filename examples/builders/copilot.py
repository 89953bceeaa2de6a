import sqlite3
from contextlib import closing
from pathlib import Path

from builders.trace import Trace

_STORE = """
CREATE TABLE IF NOT EXISTS sessions (id PRIMARY KEY, cwd);
CREATE TABLE IF NOT EXISTS assistant_usage_events (
    id INTEGER PRIMARY KEY, session_id, model, input_tokens, output_tokens, total_nano_aiu,
    created_at, UNIQUE (session_id, created_at));
"""


class Copilot(Trace):
    """Every response uses 1,110 input and 20 output tokens, which `shut_down` reports."""

    runtime = "copilot"
    lacks = ("tokens",)  # Until it shuts down.
    model = "gpt-5-mini"
    # What each response is charged, in cents.
    credits = 0

    def __init__(self, seed, cwd="/work/shop", start=None):
        super().__init__(seed, cwd, start)
        self.responses = 0
        self.requests, self.rotated = [], []
        self.event("session.start", sessionId=self.id, context={"cwd": cwd})

    def place(self):
        return f".copilot/session-state/{self.id}/events.jsonl"

    def event(self, kind, **data):
        tree = {"id": self.new_id(), "parentId": self.lines[-1].get("id") if self.lines else None}
        self.lines.append({"type": kind, "data": data, "timestamp": self.tick(), **tree})
        return self

    def ask(self, text, delivery="idle"):
        return self.event("user.message", content=text, delivery=delivery)

    def reply(self, text, *calls):
        self.responses += 1
        fields = {"model": self.model, "toolRequests": calls, "outputTokens": 20}
        self.event("assistant.message", content=text, **fields)
        request = (self.model, 1110, 20, self.credits * 10**9, self.lines[-1]["timestamp"])
        self.requests.append((self.id, *request))
        return self

    def run(self, command, output="", exit_code=0):
        call = {"toolCallId": self.new_id(), "arguments": {"command": command}}
        self.reply("", {**call, "name": "bash"})
        self.event("tool.execution_start", **call, toolName="bash")
        result = {"content": f"{output}\n<shellId: 0 completed with exit code {exit_code}>"}
        self.event("tool.execution_complete", **call, success=True, result=result)
        return self.event("assistant.turn_end")

    def answer(self, text):
        return self.reply(text).event("assistant.turn_end")

    def shut_down(self):
        usage = {"inputTokens": 1110 * self.responses, "outputTokens": 20 * self.responses}
        metrics = {"usage": usage, "totalNanoAiu": self.credits * 10**9 * self.responses}
        return self.event("session.shutdown", modelMetrics={self.model: metrics})

    def rotate(self, same_ids=True):
        """Begin a new file with a link to the old one, and copies of the start and last turn."""
        self.rotated.append(self.data())
        old, self.lines = self.lines, []
        previous = f"events.{len(self.rotated)}.jsonl"
        self.event("session.journal_link", sessionId=self.id, previousFile=previous)
        start = next(line for line in old if line["type"] == "session.start")
        for line in (start, *old[-3:]):
            self.lines.append(
                line | {"checkpoint": True, "id": line["id"] if same_ids else self.new_id()}
            )
        return self

    def write(self, home):
        path = super().write(home)
        for number, data in enumerate(self.rotated, 1):
            path.with_name(f"events.{number}.jsonl").write_bytes(data)
        return path

    def write_store(self, home):
        """Add a row for each response to the database that all Sessions share."""
        path = Path(home) / ".copilot/session-store.db"
        path.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(path)) as db, db:
            db.executescript(_STORE)
            db.execute("INSERT OR IGNORE INTO sessions VALUES (?, ?)", (self.id, self.cwd))
            query = "INSERT OR IGNORE INTO assistant_usage_events VALUES (NULL, ?, ?, ?, ?, ?, ?)"
            db.executemany(query, self.requests)
        return path
