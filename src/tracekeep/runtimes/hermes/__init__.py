"""Hermes: where its databases are, and what is read of them."""

import re
from collections.abc import Mapping
from itertools import chain
from pathlib import Path
from typing import Any, ClassVar

from tracekeep.runtimes.base import TRACE, Entry, Runtime, members, words
from tracekeep.runtimes.tables import Table

_DATABASE = "state.db"
_USAGE_KEY = ("model", "billing_provider", "billing_base_url", "billing_mode", "task")


class _Usage(Table, frozen=True):
    """Only later releases have the column `task`, which is a part of the key."""

    def rows_query(self, columns: list[str]) -> str:
        key = " || ' ' || ".join(each for each in _USAGE_KEY if each in columns)
        return Table(self.name, self.session_column, id_column=key).rows_query(columns)


class Hermes(Runtime):
    name = "hermes"
    home = ".hermes"
    home_variables: ClassVar = {"LOCALAPPDATA": "hermes", "HERMES_HOME": ""}
    folders = (_DATABASE,)
    session_data = ("sessions",)  # Transcripts of early releases, and of its gateway.
    not_history = words("""
        hermes-agent bin node logs skills plugins hooks skins pairing platforms whatsapp sandboxes
        checkpoints backups state-snapshots mcp-tokens *_cache *.md *.yaml .*
        gateway* channel_directory.json processes.json sessions/sessions.json
        sessions/request_dump_*
    """)
    not_history_tables = words("state_meta schema_version gateway_routing compression_locks")
    login_files = (".hermes/auth.json", ".hermes/.env")
    id_pattern = r"\d{8}_\d{6}_[0-9a-f]{6,8}"
    tables = (
        Table("sessions", "id", told_by=("source", "started_at", "parent_session_id")),
        Table("messages", "session_id", order="id"),
        _Usage("session_model_usage", "session_id", required=False, id_column="model"),
    )
    rewrites_traces = True
    resume_command = ("hermes", "--resume")
    resumes_from_rows = True
    reading_tools = ("read_file",)
    contents = f"{__name__}.files:HermesContents"
    readers: ClassVar = {TRACE: f"{__name__}.reader:HermesReader"}

    def homes(self, user_home: Path, environment: Mapping[str, str]) -> list[Path]:
        """Each profile is a home of its own."""
        homes = super().homes(user_home, environment)
        profiles = (sorted(home.glob("profiles/*")) for home in homes if home.is_dir())
        return [*chain.from_iterable(profiles), *homes]

    def is_database(self, name: str) -> bool:
        key = name.removesuffix(".sqlite")  # As `restore` writes a Session.
        return name == _DATABASE or (key != name and bool(re.fullmatch(self.id_pattern, key)))

    def entries(self, line: dict[str, Any]) -> list[Entry]:
        """A message's id is a small number, which another database has too."""
        return [members(line, "id")] if line.get("table") == "sessions" else []
