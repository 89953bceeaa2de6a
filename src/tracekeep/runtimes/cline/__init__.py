"""Cline: where its files are, and whose they are."""

import os
import re
from collections.abc import Mapping
from pathlib import Path, PurePath
from typing import Any, ClassVar

from tracekeep.model.times import epoch_ms
from tracekeep.runtimes.base import SIDE, TRACE, Claim, Entry, Runtime, listed, members, words
from tracekeep.runtimes.editors import InVsCode

MESSAGES = ".messages.json"
COMPACTION = ".compaction.json"
TASK_METADATA = "task_metadata.json"
_TASK = "ui_messages.json"
_TASK_LAYOUT = (f"tasks/*/{_TASK}", f"tasks/*/{TASK_METADATA}")
_IN_SIDE_FILES = ("enable_tools", "workspace_root", "messages_path", "source_message_count")
_SESSIONS_VARIABLE = "CLINE_SESSION_DATA_DIR"


class Cline(Runtime):
    name = "cline"
    home = ".cline/data"
    home_variables: ClassVar = {"CLINE_DIR": "data", "CLINE_DATA_DIR": ""}
    other_variables: ClassVar[tuple[str, ...]] = (_SESSIONS_VARIABLE,)
    folders: ClassVar[tuple[str, ...]] = ("sessions", "tasks")
    layout: ClassVar[tuple[str, ...]] = ("sessions/*/*.json", *_TASK_LAYOUT)
    session_data: ClassVar[tuple[str, ...]] = ("db/sessions.db", "teams")
    not_history = words("""
        settings logs locks connectors workspaces checkpoints globalState.json db/connectors.db
        puppeteer tasks/*/checkpoints
    """)
    login_files: ClassVar[tuple[str, ...]] = (
        ".cline/data/secrets.json",
        ".cline/data/settings/providers.json",
    )
    id_pattern = r"(?<!\d)\d{13}(?:_[0-9a-z]{5})?(?![0-9a-z])"
    header_pattern: ClassVar[bytes | None] = rb'"agent"\s*:\s*"(?:lead|subagent|teammate)"'
    rewrites_traces = True
    resume_command: ClassVar[tuple[str, ...]] = ("cline", "--id")
    reading_tools = ("read_files",)
    contents = f"{__name__}.files:ClineContents"
    edit_forms: ClassVar = {
        f"cline.{each}": f"{__name__}.files:{each}" for each in ("editor", "blocks")
    }
    readers: ClassVar = {TRACE: f"{__name__}.reader:ClineReader"}

    def places(self, user_home: Path, environment: Mapping[str, str]) -> list[Path]:
        moved = environment.get(_SESSIONS_VARIABLE)
        others = [Path(os.path.expanduser(moved))] if moved else []
        return [*super().places(user_home, environment), *others]

    def companions(self, path: PurePath) -> list[PurePath]:
        if path.name == _TASK:
            return [path.parent]
        key = path.name.removesuffix(MESSAGES)
        ends = (".json", COMPACTION) if key != path.name else ()
        return [path.with_name(key + end) for end in ends]

    def claim_path(self, path: PurePath) -> Claim | None:
        key = path.parent.name
        if claim := self._claim_task(path):
            # A task that was copied to any other place is taken for the extension's.
            return claim if path.parts[-4:-2] == ("data", "tasks") else claim._replace(told_by=())
        if path.name not in (f"{key}.json", key + COMPACTION):
            return None
        is_own = re.fullmatch(self.id_pattern, key) or path.parts[-4:-2] == ("data", "sessions")
        return Claim(key, SIDE, told_by=_IN_SIDE_FILES) if is_own else None

    def _claim_task(self, path: PurePath) -> Claim | None:
        key = path.parent.name
        if path.name not in (_TASK, TASK_METADATA):
            return None
        if not (key.isdigit() and re.fullmatch(self.id_pattern, key)):
            return None
        return Claim(key, document=True) if path.name == _TASK else Claim(key, SIDE)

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
        if native_id.isdigit():
            return f"tasks/{native_id}/{_TASK}"
        root, _, agent = native_id.partition("__")
        return f"sessions/{root}/{agent or root}{MESSAGES}"


class ClineExtension(InVsCode, Cline):
    """Cline in VS Code and in the editors that descend from it, which keep its tasks."""

    name = "cline-vscode"
    inside = "User/globalStorage/saoudrizwan.claude-dev"
    editions = (*InVsCode.editions, "Cursor", "Windsurf")
    other_variables = ()
    folders = ("tasks",)
    layout = _TASK_LAYOUT
    session_data = ()
    login_files = ()
    header_pattern = None
    resume_command = ()

    def places(self, user_home: Path, environment: Mapping[str, str]) -> list[Path]:
        return Runtime.places(self, user_home, environment)

    def claim_path(self, path: PurePath) -> Claim | None:
        """Roo Code and other extensions that descend from it have tasks like its own."""
        is_anothers = path.parts[-5:-4] == ("globalStorage",) and not self.inside.endswith(
            f"/{path.parts[-4]}"
        )
        return None if is_anothers else self._claim_task(path)

    def claim_document(self, head: dict[str, Any]) -> Claim | None:
        return None
