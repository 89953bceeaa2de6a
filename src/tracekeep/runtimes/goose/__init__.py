"""Goose: where its database and older files are, and whose they are."""

import re
from pathlib import PurePath
from typing import Any, ClassVar

from tracekeep.runtimes.base import TRACE, Claim, Entry, Runtime, on_first_use, unique_text, words

_DATABASE = "sessions.db"


class Goose(Runtime):
    name = "goose"
    home = ".local/share/goose"  # On macOS too.
    other_homes = ("AppData/Roaming/Block/goose/data",)
    home_variables: ClassVar = {
        "XDG_DATA_HOME": "goose",
        "APPDATA": "Block/goose/data",
        "GOOSE_PATH_ROOT": "data",
    }
    folders = ("sessions",)
    layout = (f"sessions/{_DATABASE}", "sessions/*.jsonl")
    not_history = words("""
        logs models apps scheduled_recipes *.json sessions/*.backup sessions/*.tmp
    """)
    not_history_tables = words("""
        schema_version provider_inventory_entries provider_inventory_models
    """)
    login_files = (".config/goose/secrets.yaml",)
    id_pattern = r"\d{8}_\d+"
    tables = on_first_use(f"{__name__}.tables:TABLES")
    readers: ClassVar = {TRACE: f"{__name__}.reader:GooseReader"}
    edit_forms: ClassVar = {"goose.edit": f"{__name__}.tools:edited"}
    rewrites_traces = True
    resume_command = ("goose", "session", "--resume", "--session-id")
    resumes_from_rows = True

    def is_database(self, name: str) -> bool:
        return name == _DATABASE or bool(re.fullmatch(r"\d{8}_\d+\.sqlite", name))  # As restored.

    def claim_line(self, line: dict[str, Any], path: PurePath) -> Claim | None:
        """Before 1.10 each Session was a file, and only its name gave the id."""
        is_header = {"description", "message_count", "total_tokens"} <= line.keys()
        is_message = (
            line.keys() <= {"id", "role", "created", "content", "metadata"}
            and isinstance(line.get("created"), int)
            and isinstance(line.get("content"), list)
            and path.parent.name == "sessions"
        )
        return Claim(path.stem or None) if is_header or is_message else None

    def entries(self, line: dict[str, Any]) -> list[Entry]:
        """A compaction writes every row again under a new number, and keeps its message's id."""
        row = line.get("row")
        # A local model's ids are short, and come up again.
        return [unique_text(row, "message_id") if "table" in line else unique_text(line, "id")]

    def native_place(self, native_id: str, directory: str, created_at: int) -> str:
        return f"sessions/{native_id}.jsonl"
