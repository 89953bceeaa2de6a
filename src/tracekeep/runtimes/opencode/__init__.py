"""OpenCode: where its database is, what may be read of it, and whose an export is."""

from collections.abc import Iterable, Mapping
from pathlib import Path, PurePath
from typing import Any, ClassVar

from tracekeep.model.times import epoch_ms
from tracekeep.runtimes.base import (
    TRACE,
    Claim,
    Entry,
    Runtime,
    listed,
    members,
    on_first_use,
    words,
)


class OpenCode(Runtime):
    name: ClassVar[str] = "opencode"
    version = 3
    home = ".local/share/opencode"  # On macOS and Windows too.
    home_variables: ClassVar = {"XDG_DATA_HOME": "opencode"}
    other_variables = ("OPENCODE_DB",)
    folders = ("opencode.db", "exports")
    session_data = ("storage", "tool-output", "plans", "project/*/storage")
    not_history: ClassVar[tuple[str, ...]] = words("""
        bin log snapshot worktree repos storage/migration storage/session_share
        storage/share storage/session/share project/*/storage/session/share
    """)
    id_pattern = r"ses_[0-9A-Za-z]+"
    reading_tools = ("read",)
    contents = f"{__name__}.contents:OpenCodeContents"
    login_files = ("opencode/auth.json",)
    readers: ClassVar = {TRACE: f"{__name__}.reader:OpenCodeReader"}
    header_pattern = rb'"id"\s*:\s*"ses_\w+"'
    rewrites_traces = True
    tables = on_first_use(f"{__name__}.tables:TABLES")
    resume_command = ("opencode", "--session")
    resumes_from_rows = True

    def places(self, user_home: Path, environment: Mapping[str, str]) -> list[Path]:
        homes, found = self.homes(user_home, environment), super().places(user_home, environment)
        for home in filter(Path.is_dir, homes):
            found += sorted(home.glob(f"{self.name}-*.db"))
        moved = environment.get(self.other_variables[0])
        return [*found, *([homes[-1] / moved] if moved and moved != ":memory:" else [])]

    def is_database(self, name: str) -> bool:
        return name.startswith(self.name) and name.endswith(".db")

    def claim_document(self, head: dict[str, Any]) -> Claim | None:
        info = head.get("info")
        if not isinstance(info, dict) or "messages" not in head:
            return None
        key, time = info.get("id"), info.get("time")
        if not isinstance(key, str) or not key.startswith("ses_"):
            return None
        # Of two exports, the later is read last and so prevails.
        return Claim(key, started_at=epoch_ms(isinstance(time, dict) and time.get("updated")))

    def claim_line(self, line: dict[str, Any], path: PurePath) -> Claim | None:
        return self.claim_document(line)

    def entries(self, line: dict[str, Any]) -> list[Entry]:
        """A row, or the parts of an export. In OpenCode 2's, a message has no parts."""
        messages = listed(line, "messages")
        parts = [part for message in messages for part in listed(message, "parts") or [message]]
        return [members(each, "id") for each in (line, *parts)]

    def export(self, key: str, rows: Iterable[bytes]) -> bytes:
        from tracekeep.runtimes.opencode.export import export

        return export(key, rows)

    def import_command(self, exported: dict[str, Any]) -> tuple[str, ...]:
        is_second = "location" in exported["info"]
        return (self.name, "session", "import") if is_second else (self.name, "import")

    def native_place(self, native_id: str, directory: str, created_at: int) -> str:
        return f"exports/{native_id}.json"
