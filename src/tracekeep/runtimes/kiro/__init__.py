"""Kiro's command line and editor: where their files are, and whose they are."""

import re
from pathlib import PurePath
from typing import Any, ClassVar

from tracekeep.runtimes.base import LOG, TRACE, UUID, Claim, Entry, Runtime, members, words

_ID = f"(?i)(?:sess_)?{UUID.pattern}"
_KINDS = ("Prompt", "AssistantMessage", "ToolResults", "Compaction", "Clear")
_EVENTS, _SETTINGS = "messages.jsonl", "session.json"


def _editors_session(path: PurePath) -> str | None:
    name = path.parent.name
    return name if name.startswith("sess_") and re.fullmatch(_ID, name) else None


class Kiro(Runtime):
    name = "kiro"
    home = ".kiro"
    home_variables: ClassVar = {"KIRO_HOME": ""}
    folders = ("sessions",)
    layout = (
        "sessions/cli/*.jsonl",
        "sessions/cli/*.json",
        f"sessions/*/sess_*/{_EVENTS}",
        f"sessions/*/sess_*/{_SETTINGS}",
    )
    not_history = words("""
        agents extensions hooks logs powers prompts settings skills steering argv.json
        sessions/*.lease sessions/*/*.lease sessions/*/*/*.lease
    """)
    id_pattern = _ID
    header_pattern = rb'"session_id"\s*:[^{]*"session_state"\s*:'
    resume_command = ("kiro-cli", "chat", "--resume-id")
    readers: ClassVar = {TRACE: f"{__name__}.reader:KiroReader"}
    reading_tools = ("read", "read_file", "fs_read")
    edit_forms: ClassVar = {
        f"kiro.{form}": f"{__name__}.tools:{form}" for form in ("written", "appended", "deleted")
    }
    login_files = ("kiro-cli/data.sqlite3", "sso/cache/kiro-auth-token.json")
    rewrites_traces = True  # Nothing promises otherwise.

    def companions(self, path: PurePath) -> list[PurePath]:
        if path.name == _EVENTS:
            return [path.with_name(_SETTINGS)] if _editors_session(path) else []
        is_named = path.suffix == ".jsonl" and UUID.fullmatch(path.stem)
        return [path.with_suffix(".json")] if is_named else []

    def claim_path(self, path: PurePath) -> Claim | None:
        if path.name in (_EVENTS, _SETTINGS) and (key := _editors_session(path)):
            if path.name == _EVENTS:
                return Claim(key, told_by=("payload",))
            return Claim(key, LOG, document=True, told_by=("workspacePaths",))
        return None

    def claim_document(self, head: dict[str, Any]) -> Claim | None:
        key = head.get("session_id")
        is_own = "session_state" in head and isinstance(key, str) and UUID.fullmatch(key)
        return Claim(key, LOG, document=True) if is_own else None

    def claim_line(self, line: dict[str, Any], path: PurePath) -> Claim | None:
        # No line names its Session: only the file does.
        if _is_entry(line) and (named := UUID.match(path.name)):
            return Claim(named[0])
        return self.claim_document(line)

    def advice(self, line: dict[str, Any]) -> str | None:
        advice = "Kiro's, but only a file's name tells its Session: name it ID.jsonl, by its UUID"
        return advice if _is_entry(line) else None

    def entries(self, line: dict[str, Any]) -> list[Entry]:
        return [members(line.get("data"), "message_id") or members(line, "id")]

    def native_place(self, native_id: str, directory: str, created_at: int) -> str:
        if native_id.startswith("sess_"):
            return f"sessions/unplaced/{native_id}/{_EVENTS}"
        return f"sessions/cli/{native_id}.jsonl"


def _is_entry(line: dict[str, Any]) -> bool:
    return line.get("version") == "v1" and line.get("kind") in _KINDS
