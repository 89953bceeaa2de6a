import copy
import json
import sqlite3
from pathlib import Path

from builders.opencode import OpenCode

_SCHEMA = """
PRAGMA journal_mode = WAL;
CREATE TABLE IF NOT EXISTS session_v2 (
    id PRIMARY KEY, project_id, parent_id, fork_session_id, directory, revert, time_created,
    time_updated, title);
CREATE TABLE IF NOT EXISTS session_message (
    id PRIMARY KEY, session_id, type, seq, time_created, time_updated, data);
CREATE TABLE IF NOT EXISTS session_part (
    message_id, session_id, ordinal, time_updated, data, PRIMARY KEY (message_id, ordinal));
CREATE TABLE IF NOT EXISTS project (id PRIMARY KEY, worktree, vcs, commands);
CREATE TABLE IF NOT EXISTS credential (id PRIMARY KEY, value);
"""


class OpenCode2(OpenCode):
    """Its `lines` are messages as OpenCode 2 exports them, each with its content."""

    forked_from = None
    # Whether a reply's content is kept in rows of its own.
    part_rows = False

    @classmethod
    def upgraded(cls, old):
        """What OpenCode 2 makes of a Session of OpenCode 1, under the same ids."""
        new = cls(old.id, old.cwd, old.now, old.parent)
        new.id, new.created = old.id, old.created
        for message in copy.deepcopy(old.lines):
            info, parts = message["info"], message["parts"]
            line = {"id": info["id"], "type": info["role"], "time": info["time"]}
            if info["role"] == "user":
                line["text"] = parts[0]["text"]
            else:
                line |= {"model": {"id": info["modelID"]}, "finish": info["finish"]}
                line |= {"tokens": info["tokens"], "content": list(map(_content, parts))}
            new.lines.append(line)
        return new

    def message(self, kind, **fields):
        line = {"id": self.row_id("msg"), "type": kind, "time": {"created": self.tick()}}
        self.lines.append(line | fields)
        return self

    def ask(self, text):
        return self.message("user", text=text)

    def reply(self, part, finish):
        tokens = {"input": 10, "output": 20, "reasoning": 0, "cache": {"read": 1000, "write": 100}}
        fields = {"model": {"id": self.model, "providerID": self.provider}, "tokens": tokens}
        content = [_content(part) | {"id": self.row_id("call")}]
        self.message("assistant", agent="build", content=content, finish=finish, cost=0, **fields)
        self.lines[-1]["time"] |= dict.fromkeys(("streamed", "completed"), self.tick())
        return self

    def answer(self, text):
        return super().answer(text).idle()

    def idle(self, outcome="succeeded"):
        return self.message("idle", outcome=outcome)

    def fork(self, seed):
        fork = self.later(seed)
        fork.lines = [line | {"id": fork.row_id("msg")} for line in self.copied_lines()]
        fork.forked_from = self.id
        return fork

    def data(self):
        info = {"id": self.id, "location": {"directory": self.cwd}}
        info["time"] = {"created": self.created}
        return json.dumps({"info": info, "messages": self.lines}, indent=2).encode()

    def connect(self, home):
        path = Path(home) / self.place()
        path.parent.mkdir(parents=True, exist_ok=True)
        db = sqlite3.connect(path, timeout=0)
        db.executescript(_SCHEMA)
        return db

    def save(self, db):
        now, revert = int(self.now.timestamp() * 1000), self.revert and json.dumps(self.revert)
        session = (self.id, self.cwd, self.parent, self.forked_from, self.cwd, revert)
        with db:
            db.execute("REPLACE INTO project VALUES (?1, ?1, 'git', 'make setup')", [self.cwd])
            query = "REPLACE INTO session_v2 VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)"
            db.execute(query, (*session, self.created, now, self.title))
            for table in ("session_message", "session_part"):
                db.execute(f"DELETE FROM {table} WHERE session_id = ?", [self.id])
            for position, line in enumerate(self.copied_lines()):
                key, kind, times = line.pop("id"), line.pop("type"), line["time"].values()
                for ordinal, part in enumerate(line.pop("content", []) if self.part_rows else []):
                    row = (key, self.id, ordinal, max(times), json.dumps(part))
                    db.execute("INSERT INTO session_part VALUES (?, ?, ?, ?, ?)", row)
                row = (key, self.id, kind, position, min(times), max(times), json.dumps(line))
                db.execute("INSERT INTO session_message VALUES (?, ?, ?, ?, ?, ?, ?)", row)


def _content(part):
    if part["type"] != "tool":
        return part
    state = dict(part["state"])
    if "output" in state:
        state["content"] = [{"type": "text", "text": state.pop("output")}]
    name = {"bash": "shell", "task": "subagent"}.get(part["tool"], part["tool"])
    others = {key: value for key, value in part.items() if key != "tool"}
    return others | {"name": name, "state": state}
