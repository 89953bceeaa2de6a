"""Cursor's agent transcripts: where they are, and whose they are."""

import re
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

from tracekeep.runtimes.base import Claim, Runtime, is_uuid

if TYPE_CHECKING:
    from tracekeep.runtimes.reader import Reader


class Cursor(Runtime):
    name = "cursor"
    home = ".cursor"
    folders = ("projects",)
    rewrites_traces = True  # Nothing promises otherwise.
    layout = tuple(
        f"projects/*/agent-transcripts/{depth}*.jsonl" for depth in ("", "*/", "*/subagents/")
    )

    def claim_line(self, line: dict[str, Any], path: PurePath) -> Claim | None:
        message = line.get("message")
        if line.get("role") not in ("user", "assistant") or "type" in line:
            return None
        if not isinstance(message, dict) or not isinstance(message.get("content"), list):
            return None
        # No line names its Session: only the file does.
        if not (is_uuid(path.stem) or "agent-transcripts" in path.parts):
            return None
        if path.parent.name == "subagents":
            return Claim(path.stem, name=f"{path.parent.parent.name}/{path.name}")
        return Claim(path.stem)

    def reader(self) -> "type[Reader]":
        from tracekeep.runtimes.cursor.reader import CursorReader

        return CursorReader

    def native_place(self, native_id: str, directory: str, created_at: int) -> str:
        project = re.sub("[^A-Za-z0-9]+", "-", directory).strip("-") or "unknown"
        return f"projects/{project}/agent-transcripts/{native_id}/{native_id}.jsonl"
