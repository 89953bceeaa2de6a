"""Antigravity: where its files are, and whose they are."""

from pathlib import PurePath
from typing import Any, ClassVar

from tracekeep.runtimes.base import (
    ABRIDGED,
    LOG,
    TRACE,
    Claim,
    Entry,
    Runtime,
    is_uuid,
    members,
    unique_text,
    words,
)

_KINDS = {"transcript_full.jsonl": TRACE, "transcript.jsonl": ABRIDGED}
# Only this list of prompts says where each Session ran.
_PROMPTS = "history.jsonl"
_LOGS = (".system_generated", "logs")


def _is_entry(line: dict[str, Any]) -> bool:
    return type(line.get("step_index")) is int and bool(line.get("source") and line.get("type"))


class Antigravity(Runtime):
    name = "antigravity"
    version = 3
    home = ".gemini/antigravity-cli"
    other_homes = (".gemini/antigravity", ".gemini/antigravity-ide")  # The app's, the editor's.
    folders = ("brain", _PROMPTS)
    resume_command = ("agy", "--conversation")
    side_readers: ClassVar = {_PROMPTS: f"{__name__}.sides:prompt_history"}
    session_data = ("conversations", "annotations", "history.jsonl", "conversation_summaries.db")
    not_history = words("""
        bin log cli.log crashes updater builtin plugins skills mcp* implicit code_tracker playground
        scratch installation_id keybindings.json *.pbtxt user_settings.pb
    """)
    resumes_from = ("conversations/*.db", "conversations/*.pb")
    reading_tools = ("view_file",)
    contents = f"{__name__}.contents:AntigravityContents"
    readers: ClassVar = {TRACE: f"{__name__}.reader:AntigravityReader"}
    rewrites_traces = True  # Nothing promises otherwise.
    layout = (*(f"brain/*/.system_generated/logs/{name}" for name in _KINDS), _PROMPTS)

    def claim_path(self, path: PurePath) -> Claim | None:
        is_own = path.name == _PROMPTS and path.parent.name.startswith("antigravity")
        return Claim(None, LOG) if is_own else None

    def claim_line(self, line: dict[str, Any], path: PurePath) -> Claim | None:
        # No line names its Session: only the folder does.
        if not (_is_entry(line) and path.name in _KINDS and path.parts[-3:-1] == _LOGS):
            return None
        folder = path.parents[2].name
        return Claim(folder.lower(), _KINDS[path.name]) if is_uuid(folder) else None

    def advice(self, line: dict[str, Any]) -> str | None:
        if not _is_entry(line):
            return None
        return (
            "Antigravity's, but only a file's folder tells its Session: put it at"
            " ID/.system_generated/logs/transcript_full.jsonl, by its UUID"
        )

    def entries(self, line: dict[str, Any]) -> list[Entry]:
        return [unique_text(line, "content") + unique_text(line, "thinking")]

    def identifiers(self, line: dict[str, Any]) -> Entry:
        """Not its texts: the model often thinks the same again, and notices repeat."""
        return members(line, "created_at")

    def native_place(self, native_id: str, directory: str, created_at: int) -> str:
        return f"brain/{native_id}/.system_generated/logs/transcript_full.jsonl"
