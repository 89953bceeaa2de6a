"""Cline: where its files are, and whose they are."""

import os
import re
from collections.abc import Mapping
from pathlib import Path, PurePath
from typing import Any, ClassVar

from tracekeep.model.times import epoch_ms
from tracekeep.runtimes.base import SIDE, TRACE, Claim, Entry, Runtime, listed, members, words

MESSAGES = ".messages.json"
COMPACTION = ".compaction.json"
_SESSIONS_VARIABLE = "CLINE_SESSION_DATA_DIR"


class Cline(Runtime):
    name = "cline"
    home = ".cline/data"
    home_variables: ClassVar = {"CLINE_DIR": "data", "CLINE_DATA_DIR": ""}
    other_variables = (_SESSIONS_VARIABLE,)
    folders = ("sessions",)
    layout = ("sessions/*/*.json",)
    session_data = ("db/sessions.db", "tasks", "teams")
    not_history = words("""
        settings logs locks connectors workspaces checkpoints globalState.json db/connectors.db
    """)
    login_files = (".cline/data/secrets.json", ".cline/data/settings/providers.json")
    id_pattern = re.compile(r"(?<!\d)\d{13}_[0-9a-z]{5}(?![0-9a-z])")
    header_pattern = rb'"agent"\s*:\s*"(?:lead|subagent|teammate)"'
    rewrites_traces = True
    resume_command = ("cline", "--id")
    reading_tools = ("read_files",)
    contents = f"{__name__}.files:ClineContents"
    edit_forms: ClassVar = {"cline.editor": f"{__name__}.files:editor"}
    readers: ClassVar = {TRACE: f"{__name__}.reader:ClineReader"}

    def places(self, user_home: Path, environment: Mapping[str, str]) -> list[Path]:
        moved = environment.get(_SESSIONS_VARIABLE)
        others = [Path(os.path.expanduser(moved))] if moved else []
        return [*super().places(user_home, environment), *others]

    def companions(self, path: PurePath) -> list[PurePath]:
        key = path.name.removesuffix(MESSAGES)
        ends = (".json", COMPACTION) if key != path.name else ()
        return [path.with_name(key + end) for end in ends]

    def claim_path(self, path: PurePath) -> Claim | None:
        key = path.parent.name
        if path.name not in (f"{key}.json", key + COMPACTION):
            return None
        is_own = self.id_pattern.fullmatch(key) or path.parts[-4:-2] == ("data", "sessions")
        return Claim(key, SIDE) if is_own else None

    def claim_document(self, head: dict[str, Any]) -> Claim | None:
        key = head.get("sessionId")
        if not (
            isinstance(key, str) and key and {"messages", "updated_at", "agent"} <= head.keys()
        ):
            return None
        return Claim(key, started_at=epoch_ms(head["updated_at"]))

    def claim_line(self, line: dict[str, Any], path: PurePath) -> Claim | None:
        return self.claim_document(line)

    def entries(self, line: dict[str, Any]) -> list[Entry]:
        return [members(message, "id") for message in listed(line, "messages")]

    def native_place(self, native_id: str, directory: str, created_at: int) -> str:
        root, _, agent = native_id.partition("__")
        return f"sessions/{root}/{agent or root}{MESSAGES}"
