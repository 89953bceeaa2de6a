"""Gemini CLI: where its files are, and whose they are."""

from collections.abc import Mapping
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any

from tracekeep.model.times import epoch_ms
from tracekeep.runtimes.base import SIDE, Claim, Runtime, is_uuid

if TYPE_CHECKING:
    from tracekeep.runtimes.reader import Reader


class Gemini(Runtime):
    name = "gemini"
    home = ".gemini"
    home_variable = "GEMINI_CLI_HOME"
    folders = ("tmp",)
    layout = (
        "tmp/*/.project_root",
        "tmp/*/chats/*.json",
        "tmp/*/chats/*.jsonl",
        "tmp/*/chats/*.jsonl.zst",
        "tmp/*/chats/*/*.json",
        "tmp/*/chats/*/*.jsonl",
        "tmp/*/tool-outputs/session-*/*",
    )
    telltale = rb'"projectHash"\s*:'

    def places(self, user_home: Path, environment: Mapping[str, str]) -> list[Path]:
        moved = environment.get("GEMINI_CLI_HOME")  # It stands for the user's home folder.
        homes = [user_home, *([Path(moved).expanduser()] if moved else [])]
        return [home / self.home / "tmp" for home in homes]

    def claim_path(self, path: PurePath) -> Claim | None:
        parts = path.parts
        if parts[-1] == ".project_root" and parts[-3:-2] == ("tmp",):
            return Claim(None, SIDE)  # Without it, the runtime does not know the folder's project.
        if parts[-3:-2] == ("tool-outputs",) and is_uuid(key := parts[-2].removeprefix("session-")):
            return Claim(key, SIDE)
        return None

    def claim_document(self, head: dict[str, Any]) -> Claim | None:
        key = head.get("sessionId")
        if not key or not isinstance(key, str) or "projectHash" not in head:
            return None
        return Claim(key, started_at=epoch_ms(head.get("startTime")))

    def claim_line(self, line: dict[str, Any], path: PurePath) -> Claim | None:
        claim = self.claim_document(line)
        if claim is None:
            return Claim(None) if line.get("type") == "gemini" else None
        if line.get("kind") == "subagent" and is_uuid(path.parent.name):
            return claim._replace(name=f"{path.parent.name}/{path.name}")  # That is its parent.
        return claim

    def reader(self) -> "type[Reader]":
        from tracekeep.runtimes.gemini.reader import GeminiReader

        return GeminiReader

    def native_place(self, native_id: str, directory: str, created_at: int) -> str:
        project = sha256(directory.encode()).hexdigest()
        moment = datetime.fromtimestamp(created_at // 1000, UTC)
        return f"tmp/{project}/chats/session-{moment:%Y-%m-%dT%H-%M}-{native_id[:8]}.jsonl"
