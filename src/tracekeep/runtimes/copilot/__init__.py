"""GitHub Copilot CLI: where its files are, and whose they are."""

import re
from pathlib import PurePath
from typing import Any, ClassVar

from tracekeep.model.times import epoch_ms
from tracekeep.runtimes.base import SIDE, TRACE, Claim, Entry, Runtime, is_uuid, on_first_use, words

_EVENTS = ("session.", "user.", "assistant.", "tool.")
_STORE = "session-store.db"
# A file that has grown too long is given a number, and a new one links to it.
_is_journal = re.compile(r"events(\.\d+)?\.jsonl").fullmatch


class Copilot(Runtime):
    name = "copilot"
    version = 4
    home = ".copilot"
    # Early releases followed the first of these.
    home_variables: ClassVar = {"XDG_STATE_HOME": ".copilot", "COPILOT_HOME": ""}
    entry_id = "id"
    folders = ("session-state", _STORE)
    tables = on_first_use(f"{__name__}.tables:TABLES")
    resume_command = ("copilot", "--resume")
    side_readers: ClassVar = {"workspace.yaml": f"{__name__}.sides:workspace"}
    opening_marks = (b'"session.start"',)
    session_data = ("history-session-state",)  # The Sessions of early releases.
    not_history = words("""
        logs pkg ide agents skills hooks installed-plugins mcp-* *.md command-history-state.json
    """)
    reading_tools = ("view",)
    contents = f"{__name__}.contents:CopilotContents"
    readers: ClassVar = {TRACE: f"{__name__}.reader:CopilotReader"}
    rewrites_traces = True  # A rewind cuts the file short.
    layout = (
        "session-state/*.jsonl",
        "session-state/*/events.jsonl",
        "session-state/*/events.*.jsonl",
        "session-state/*/workspace.yaml",
        _STORE,
    )

    def is_database(self, name: str) -> bool:
        return name == _STORE

    def claim_unknown(self, path: PurePath) -> Claim | None:
        return None if path.suffix == ".json" else Claim(None)

    def claim_path(self, path: PurePath) -> Claim | None:
        parts = path.parts
        if parts[-1] == "workspace.yaml" and parts[-3:-2] == ("session-state",):
            return Claim(parts[-2], SIDE) if is_uuid(parts[-2]) else None
        return None

    def claim_line(self, line: dict[str, Any], path: PurePath) -> Claim | None:
        kind, data = line.get("type"), line.get("data")
        if not isinstance(kind, str) or not isinstance(data, dict) or not kind.startswith(_EVENTS):
            return None
        key, at = data.get("sessionId"), epoch_ms(line.get("timestamp"))
        if kind in ("session.start", "session.journal_link") and isinstance(key, str):
            return Claim(key or None, started_at=at, supersedes=kind != "session.start")
        if "parentId" not in line:
            return None
        named = path.parent.name if _is_journal(path.name) else path.stem
        return Claim(named if is_uuid(named) else None, started_at=at)  # The header is lost.

    def entries(self, line: dict[str, Any]) -> list[Entry]:
        """Most rows' ids are small numbers, which a later row may have too."""
        return [] if line.get("table") not in (None, "sessions") else super().entries(line)

    def native_place(self, native_id: str, directory: str, created_at: int) -> str:
        return f"session-state/{native_id}/events.jsonl"
