"""Antigravity CLI: where its files are, and whose they are."""

from pathlib import PurePath
from typing import TYPE_CHECKING, Any

from tracekeep.runtimes.base import ABRIDGED, TRACE, Claim, Runtime, is_uuid

if TYPE_CHECKING:
    from tracekeep.runtimes.reader import Reader

_KINDS = {"transcript_full.jsonl": TRACE, "transcript.jsonl": ABRIDGED}
_LOGS = (".system_generated", "logs")


class Antigravity(Runtime):
    name = "antigravity"
    home = ".gemini/antigravity-cli"
    folders = ("brain",)
    rewrites_traces = True  # Nothing promises otherwise.
    layout = tuple(f"brain/*/.system_generated/logs/{name}" for name in _KINDS)

    def claim_line(self, line: dict[str, Any], path: PurePath) -> Claim | None:
        if type(line.get("step_index")) is not int or not (line.get("source") and line.get("type")):
            return None
        # No step names its Session: only the folder does.
        parts = path.parts
        if path.name in _KINDS and parts[-3:-1] == _LOGS and is_uuid(parts[-4]):
            return Claim(parts[-4].lower(), _KINDS[path.name])
        return None

    def reader(self) -> "type[Reader]":
        from tracekeep.runtimes.antigravity.reader import AntigravityReader

        return AntigravityReader

    def native_place(self, native_id: str, directory: str, created_at: int) -> str:
        return f"brain/{native_id}/.system_generated/logs/transcript_full.jsonl"
