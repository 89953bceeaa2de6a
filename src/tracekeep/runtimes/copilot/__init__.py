"""GitHub Copilot CLI: where its files are, and whose they are."""

from pathlib import PurePath
from typing import Any, ClassVar

from tracekeep.model.times import epoch_ms
from tracekeep.runtimes.base import SIDE, TRACE, Claim, Runtime, is_uuid

_EVENTS = ("session.", "user.", "assistant.", "tool.")


class Copilot(Runtime):
    name = "copilot"
    version = 3
    home = ".copilot"
    # Early releases followed the first of these.
    home_variables: ClassVar = {"XDG_STATE_HOME": ".copilot", "COPILOT_HOME": ""}
    entry_id = "id"
    folders = ("session-state",)
    side_readers: ClassVar = {"workspace.yaml": f"{__name__}.sides:workspace"}
    opening_marks = (b'"session.start"',)
    readers: ClassVar = {TRACE: f"{__name__}.reader:CopilotReader"}
    rewrites_traces = True  # A rewind cuts the file short.
    layout = (
        "session-state/*.jsonl",
        "session-state/*/events.jsonl",
        "session-state/*/workspace.yaml",
    )

    def claim_path(self, path: PurePath) -> Claim | None:
        parts = path.parts
        if parts[-1] == "workspace.yaml" and parts[-3:-2] == ("session-state",):
            return Claim(parts[-2], SIDE) if is_uuid(parts[-2]) else None
        return None

    def claim_line(self, line: dict[str, Any], path: PurePath) -> Claim | None:
        kind, data = line.get("type"), line.get("data")
        if not isinstance(kind, str) or not isinstance(data, dict) or not kind.startswith(_EVENTS):
            return None
        if kind == "session.start" and isinstance(key := data.get("sessionId"), str):
            return Claim(key or None, started_at=epoch_ms(line.get("timestamp")))
        if "parentId" not in line:
            return None
        named = path.parent.name if path.name == "events.jsonl" else path.stem
        return Claim(named if is_uuid(named) else None)  # The header is lost.

    def native_place(self, native_id: str, directory: str, created_at: int) -> str:
        return f"session-state/{native_id}/events.jsonl"
