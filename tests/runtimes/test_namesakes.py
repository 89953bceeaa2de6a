"""Other programs' files that are named like a runtime's, in a folder that is synced."""

import sqlite3
from contextlib import closing

import pytest
from support.queries import rows

ID = "cd613e30-d8f1-4adf-91b7-584a2265b1f5"
SOURCES = "SELECT runtime, locator FROM sources"


def test_a_name_alone_does_not_make_a_file_a_runtimes(history, tmp_path):
    for name in (
        "runs/train_20260101_120000_ab12cd34/meta.json",
        "runs/train_20260101_120000_ab12cd34/messages.jsonl",
        "app/data/sessions/alice/alice.json",
        "uploads/1712345678901/1712345678901.json",
        f"users/{ID}.settings.json",
        f"browser/session_{ID}/state.json",
        f"browser/sess_{ID}/session.json",
        f"browser/sess_{ID}/messages.jsonl",
        "User/globalStorage/rooveterinaryinc.roo-cline/tasks/1712345678902/ui_messages.json",
    ):
        (path := tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text('{"cookies": "a login"}\n')
    assert history.sync(tmp_path / "in").failed == []
    assert rows(history, SOURCES) == []


@pytest.mark.parametrize("name", ["state.db", "sessions.db", "chats.db"])
def test_not_every_database_of_sessions_and_messages_is_a_runtimes(name, history, tmp_path):
    with closing(sqlite3.connect(tmp_path / name)) as db:
        db.executescript("""
            CREATE TABLE sessions (id, created_at, updated_at);
            CREATE TABLE messages (id, session_id, role, created_timestamp);
            INSERT INTO sessions VALUES ('a', 1, 1);
            INSERT INTO messages VALUES (1, 'a', 'user', 1);""")
    assert len(history.sync(tmp_path / name).skipped) == 1
    assert rows(history, SOURCES) == []
