"""Cursor's editor: where its databases are, and what may be read of them."""

from pathlib import PurePath
from typing import Any, ClassVar

from tracekeep.runtimes.base import (
    APP_DATA,
    APP_DATA_VARIABLE,
    SIDE,
    TRACE,
    Claim,
    Entry,
    Runtime,
    members,
    on_first_use,
)

_DATABASE, _WORKSPACE = "state.vscdb", "workspace.json"


class CursorIde(Runtime):
    name = "cursor-ide"
    home = f"{APP_DATA}/Cursor/User"
    home_variables: ClassVar = {
        **({APP_DATA_VARIABLE: "Cursor/User"} if APP_DATA_VARIABLE else {}),
        "VSCODE_APPDATA": "Cursor/User",
    }
    shares_home = True
    folders = (f"globalStorage/{_DATABASE}", "workspaceStorage")
    layout = (
        f"globalStorage/{_DATABASE}",
        f"workspaceStorage/*/{_DATABASE}",
        f"workspaceStorage/*/{_WORKSPACE}",
    )
    tables = on_first_use(f"{__name__}.tables:TABLES")
    project_parent = "workspaceStorage"
    side_readers: ClassVar = {_WORKSPACE: "tracekeep.runtimes.vscode:workspace"}
    readers: ClassVar = {TRACE: f"{__name__}.reader:CursorIdeReader"}
    reading_tools = ("read_file", "read_file_v2")
    edit_forms: ClassVar = {"cursor-ide.edit": f"{__name__}.tools:edit"}
    login_files = (f"Cursor/User/globalStorage/{_DATABASE}",)
    rewrites_traces = True

    def is_database(self, name: str) -> bool:
        return name.endswith(".vscdb")

    def share_of(self, database: PurePath) -> str | None:
        return "workspace" if database.parts[-3:-2] == ("workspaceStorage",) else "global"

    def claim_path(self, path: PurePath) -> Claim | None:
        is_own = path.parts[-5:-2] == ("Cursor", "User", "workspaceStorage")
        return Claim(None, SIDE) if is_own and path.name == _WORKSPACE else None

    def entries(self, line: dict[str, Any]) -> list[Entry]:
        """A message is a row of its own. The row that lists them goes on changing."""
        is_message = str(line.get("id")).startswith("bubbleId:")
        return [members(line, "id")] if is_message else []

    def native_place(self, native_id: str, directory: str, created_at: int) -> str:
        return f"unplaced/{native_id}.vscdb"
