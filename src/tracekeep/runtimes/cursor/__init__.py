"""Cursor's agent transcripts: where they are, and whose they are."""

import re
from pathlib import PurePath
from typing import Any, ClassVar

from tracekeep.runtimes.base import SIDE, TRACE, UUID, Claim, Runtime, listed, members, words

# The only file that spells out a project folder's path.
_TRUSTED = ".workspace-trusted"


def project_name(directory: str) -> str:
    return re.sub("[^A-Za-z0-9]+", "-", directory).strip("-")


def _is_message(line: dict[str, Any]) -> bool:
    message = line.get("message")
    if line.get("role") not in ("user", "assistant") or "type" in line:
        return False
    return isinstance(message, dict) and isinstance(message.get("content"), list)


class Cursor(Runtime):
    name = "cursor"
    version = 3
    home = ".cursor"
    home_variables: ClassVar = {"CURSOR_DATA_DIR": ""}
    folders = ("projects",)
    resume_command = ("cursor-agent", "--resume")
    side_readers: ClassVar = {_TRUSTED: f"{__name__}.sides:trusted_workspace"}
    project_parent = "projects"
    session_data = (
        "chats",
        "acp-sessions",
        "plans",
        "projects/*/agent-transcripts",
        "projects/*/agent-tools",
        "projects/*/assets",
    )
    not_history = words("""
        extensions plugins skills skills-cursor rules commands agents hooks worktrees ai-tracking
        browser-logs *.json projects/*/mcp* projects/*/terminals projects/*/worker.*
        projects/*/repo.json
    """)
    resumes_from = ("chats/*/store.db", "acp-sessions/*/store.db")
    reading_tools = ("Read", "ReadFile")
    readers: ClassVar = {TRACE: f"{__name__}.reader:CursorReader"}
    rewrites_traces = True  # Nothing promises otherwise.
    retells = "cursor-ide"
    untimed_kinds = (TRACE,)
    layout = (
        *(f"projects/*/agent-transcripts/{depth}*.jsonl" for depth in ("", "*/", "*/subagents/")),
        f"projects/*/{_TRUSTED}",
    )

    def claim_path(self, path: PurePath) -> Claim | None:
        is_trust = path.name == _TRUSTED and path.parts[-3:-2] == ("projects",)
        return Claim(None, SIDE) if is_trust else None

    def claim_line(self, line: dict[str, Any], path: PurePath) -> Claim | None:
        if not _is_message(line):
            return None
        # No line names its Session: only the file does, even as "ID (1).jsonl".
        named = UUID.match(path.name)
        if not (named or "agent-transcripts" in path.parts):
            return None
        key = named[0] if named else path.stem
        if path.parent.name == "subagents":
            return Claim(key, name=f"{path.parent.parent.name}/{path.name}")
        return Claim(key)

    def advice(self, line: dict[str, Any]) -> str | None:
        blocks = listed(line["message"], "content") if _is_message(line) else []
        if not any("<user_query>" in text for each in blocks for _, text in members(each, "text")):
            return None
        return "Cursor's, but only a file's name tells its Session: name it ID.jsonl, by its UUID"

    def native_place(self, native_id: str, directory: str, created_at: int) -> str:
        project = project_name(directory) or "unknown"
        return f"projects/{project}/agent-transcripts/{native_id}/{native_id}.jsonl"
