"""A small runtime for each shape that history is stored in. Each can also write its own files."""

import json
import sqlite3
from contextlib import closing
from typing import Any

import zstandard
from msgspec import Struct, field

from tracekeep.runtimes.base import LOG, SIDE, Claim, Runtime
from tracekeep.runtimes.reader import Reader
from tracekeep.runtimes.tables import KeyValueTable, Table


class Line(Struct):
    timestamp: int | None = None
    text: str = ""
    title: str = ""
    turns: list[str] = []
    id: str = ""
    row: dict[str, Any] | None = None
    blobs: dict[str, bytes | None] = {}


class TextReader(Reader):
    """Makes a request of each text."""

    line_type = Line

    def ask(self, text):
        self.timeline.identify("made_up")
        self.timeline.open_loop("made_up")
        self.timeline.ask(text, "made_up")

    def read(self, line, side_files):
        for text in filter(None, [line.text, *line.turns]):
            self.ask(text)
        if line.title:
            self.ask(f"{line.title}{(side_files('notes.txt') or (0, b''))[1].decode()}")


class RowReader(TextReader):
    folds = True
    latest: dict[str, tuple[int, str | None]] = field(default_factory=dict)

    def read(self, line, side_files):
        row = line.row or {}
        text = row.get("body") or row.get("value")
        if packed := line.blobs.get("packed"):
            text = zstandard.decompress(packed).decode()
        self.latest[line.id] = self.timeline.record_id, text

    def finish(self):
        for record_id, text in self.latest.values():
            self.timeline.record_id = record_id
            if text:
                yield lambda text=text: self.ask(str(text))


class MadeUp(Runtime):
    folders = ("chats",)

    def __init_subclass__(cls):
        cls.name = cls.__name__.lower()
        cls.home = f".{cls.name}"

    def reader(self):
        return RowReader if self.tables else TextReader

    def native_place(self, native_id, directory, created_at):
        return f"chats/{native_id}.jsonl"


def put(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    if not path.exists() or path.read_text() != text:
        path.write_text(text)


class Lines(MadeUp):
    """Its lines look like Claude Code's, so only its folder says whose they are."""

    layout = ("chats/*.jsonl", "chats/*/settings.json", "chats/*/notes.txt")

    def claim_line(self, line, path):
        return Claim(line["sessionId"]) if line.get("type") == "said" else None

    def claim_path(self, path):
        if path.parts[-3:-2] != ("chats",):
            return None
        kind = {"settings.json": LOG, "notes.txt": SIDE}.get(path.name)
        return kind and Claim(path.parent.name, kind, document=True)

    def companions(self, path):
        return [path.with_suffix("") / "settings.json"]

    def write(self, folder, key, texts):
        lines = [{"type": "said", "sessionId": key, "text": text} for text in texts]
        put(folder / f"{key}.jsonl", "".join(f"{json.dumps(line)}\n" for line in lines))


class Document(MadeUp):
    header_pattern = rb'"chat":'
    history_member = "turns"

    def claim_document(self, head):
        return Claim(head["chat"]) if "chat" in head else None

    def write(self, folder, key, texts):
        put(folder / f"{key}.json", json.dumps({"chat": key, "turns": texts}))


class Folder(MadeUp):
    def claim_path(self, path):
        if path.parent.name != "events" or not path.stem.isdigit():
            return None
        name = f"events/{path.name}"
        return Claim(path.parts[-3], started_at=int(path.stem), name=name, document=True)

    def write(self, folder, key, texts):
        for number, text in enumerate(texts, 8):
            put(folder / key / "events" / f"{number}.json", json.dumps({"text": text}, indent=1))


class InDatabase(MadeUp):
    def is_database(self, name):
        return name.endswith(f"{self.name}.db")

    def native_place(self, native_id, directory, created_at):
        return f"chats/{native_id}.{self.name}.db"

    def write(self, folder, key, texts):
        folder.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(folder / f"{self.name}.db")) as db, db:
            self.insert(db, key, texts)


class Rows(InDatabase):
    """Its rows have no id and no time, and every other one is compressed."""

    tables = (Table("events", "chat", id_column="seq"),)

    def insert(self, db, key, texts):
        db.execute(
            "CREATE TABLE IF NOT EXISTS events (chat TEXT, seq INTEGER, body TEXT, packed BLOB, UNIQUE (chat, seq))"
        )
        for seq, text in enumerate(texts):
            values = (None, zstandard.compress(text.encode())) if seq % 2 else (text, None)
            db.execute("REPLACE INTO events VALUES (?, ?, ?, ?)", (key, seq, *values))


class Sibling(Rows):
    """Another program with the same schema and file name."""

    def is_database(self, name):
        return name.endswith(("rows.db", "sibling.db"))


class Pairs(InDatabase):
    tables = (KeyValueTable("pairs", prefixes=("chat:", "turn:")),)

    def insert(self, db, key, texts):
        db.execute(
            "CREATE TABLE IF NOT EXISTS pairs (key TEXT UNIQUE ON CONFLICT REPLACE, value BLOB)"
        )
        pairs = [("token", "hunter2"), (f"cache:{key}", "hunter2"), (f"chat:{key}", None)]
        pairs += [(f"turn:{key}:{number}", text.encode()) for number, text in enumerate(texts)]
        db.executemany("INSERT INTO pairs VALUES (?, ?)", pairs)
