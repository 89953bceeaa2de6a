"""Kiro's classic command line, which was Amazon Q's: its database, and what `/save` writes."""

from collections.abc import Iterable, Iterator
from pathlib import PurePath
from typing import Any, ClassVar

from tracekeep.runtimes.base import TRACE, Claim, Entry, Runtime, members, on_first_use
from tracekeep.runtimes.kiro import Kiro

_DATABASE = "data.sqlite3"


class KiroClassic(Runtime):
    name = "kiro-classic"
    home = ".local/share/kiro-cli"
    other_homes = ("AppData/Local/kiro-cli",)
    macos_homes = ("Library/Application Support/kiro-cli",)
    home_variables: ClassVar = {"XDG_DATA_HOME": "kiro-cli"}
    folders = layout = (_DATABASE,)
    shares_home = True  # The database also holds its logins, and the user's shell history.
    tables = on_first_use(f"{__name__}.tables:TABLES")
    header_pattern = rb'^\s*\{\s*"conversation_id"\s*:\s*"[\w-]+",\s*"next_message"'
    history_member = "history"
    resume_command = Kiro.resume_command
    resumes_from_rows = True
    reading_tools = ("fs_read",)
    readers: ClassVar = {TRACE: f"{__name__}.reader:KiroClassicReader"}

    def is_database(self, name: str) -> bool:
        return name == _DATABASE

    def claim_document(self, head: dict[str, Any]) -> Claim | None:
        named = members(head, "conversation_id")
        is_own = named and {"next_message", "history"} <= head.keys()
        return Claim(named[0][1], as_rows=True) if is_own else None

    def claim_line(self, line: dict[str, Any], path: PurePath) -> Claim | None:
        return self.claim_document(line)

    def rows_in(self, document: dict[str, Any]) -> Iterator[tuple[str, str, Any]]:
        from tracekeep.runtimes.kiro_classic.rows import rows_in

        return rows_in(document)

    def export(self, key: str, rows: Iterable[bytes]) -> bytes:
        from tracekeep.runtimes.kiro_classic.rows import document_of

        return document_of(key, rows)

    def entries(self, line: dict[str, Any]) -> list[Entry]:
        from tracekeep.runtimes.kiro_classic.tables import TURN

        return [members(line, "id")] if str(line.get("id")).startswith(TURN) else []

    def native_place(self, native_id: str, directory: str, created_at: int) -> str:
        return f"unplaced/{native_id}.json"
