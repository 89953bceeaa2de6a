import json
import sqlite3
from contextlib import closing
from pathlib import Path

import zstandard

from builders.pi import Pi

_SCHEMA = """
PRAGMA journal_mode = WAL;
CREATE TABLE IF NOT EXISTS session_windows (
    session_id TEXT PRIMARY KEY, session_key, spawned_by, created_at, display_name);
CREATE TABLE IF NOT EXISTS transcript_events (
    session_id TEXT, seq INTEGER, event_json, created_at, event_zstd,
    PRIMARY KEY (session_id, seq));
CREATE TABLE IF NOT EXISTS session_nodes (session_key PRIMARY KEY, current_session_id);
CREATE TABLE IF NOT EXISTS auth_profile_store (store_key PRIMARY KEY, store_json);
INSERT OR IGNORE INTO auth_profile_store VALUES ('primary', 'planted-login');
"""
_LONGEST_PLAIN_EVENT = 1000


class OpenClaw(Pi):
    """Pi's entries as the rows of a database, with Pi's tokens."""

    runtime = "openclaw"

    def __init__(self, seed, cwd="/work/shop", start=None, spawned_by=None, **header):
        super().__init__(seed, cwd, start, **header)
        self.key, self.spawned_by = f"agent:main:{seed}", spawned_by

    def place(self):
        return ".openclaw/agents/main/agent/openclaw-agent.sqlite"

    def use(self, name, output, details, **arguments):
        call = {"type": "toolCall", "id": self.new_id(), "name": name, "arguments": arguments}
        self.reply([call], "toolUse")
        return self.message(
            "toolResult", output, toolCallId=call["id"], isError=False, details=details
        )

    def run(self, command, output="", exit_code=0):
        return self.use("exec", output, {"exitCode": exit_code}, command=command)

    def fork(self, seed):
        fork = super().fork(seed)
        fork.lines[0]["parentSession"] = f"sqlite:main:{self.id}:/elsewhere/{self.place()}"
        return fork

    def write(self, home):
        path, at = Path(home) / self.place(), int(self.started.timestamp() * 1000)
        path.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(path)) as db, db:
            db.executescript(_SCHEMA)
            window = (self.id, self.key, self.spawned_by, at)
            db.execute("INSERT OR IGNORE INTO session_windows VALUES (?, ?, ?, ?, NULL)", window)
            db.execute("REPLACE INTO session_nodes VALUES (?, ?)", (self.key, self.id))
            for seq, text in enumerate(map(json.dumps, self.lines)):
                is_long = len(text) > _LONGEST_PLAIN_EVENT
                plain, packed = (
                    (None, zstandard.compress(text.encode())) if is_long else (text, None)
                )
                row = (self.id, seq, plain, at + seq, packed)
                db.execute("INSERT OR IGNORE INTO transcript_events VALUES (?, ?, ?, ?, ?)", row)
        return path

    def write_cold(self, home):
        """What cold storage makes of its rows."""
        rows = ({"seq": at, "event_json": json.dumps(line)} for at, line in enumerate(self.lines))
        lines = [{"kind": "header", "sessionId": self.id}]
        lines += [{"kind": "event", "row": row} for row in rows]
        lines.append({"kind": "identity", "row": {"seq": 0}})
        path = Path(home) / f".openclaw/agents/main/sessions/cold/{'0' * 64}.jsonl.zst"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(zstandard.compress("".join(f"{json.dumps(x)}\n" for x in lines).encode()))
        return path
