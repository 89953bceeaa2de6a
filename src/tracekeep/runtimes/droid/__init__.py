"""Factory Droid: where its files are, and whose they are."""

import re
from pathlib import PurePath
from typing import Any, ClassVar

from tracekeep.runtimes.base import SIDE, TRACE, Claim, Runtime, is_uuid, words

SETTINGS = ".settings.json"
_IN_SETTINGS = ("tokenUsage", "providerLock", "autonomyMode", "assistantActiveTimeMs")


class Droid(Runtime):
    name = "droid"
    home = ".factory"
    home_variables: ClassVar = {"FACTORY_HOME_OVERRIDE": ".factory"}
    folders = ("sessions",)
    # Early releases have no folder for each project.
    layout = tuple(f"sessions/{at}*{end}" for at in ("", "*/") for end in (".jsonl", SETTINGS))
    session_data = ("specs",)
    not_history = words("""
        auth* bin certs commands droids hooks logs plugins skills sounds telemetry temp tools
        updates state *.md host.json sessions-index.json background-*.json
    """)
    login_files = (".factory/auth.encrypted", ".factory/auth.v2.file", ".factory/auth.v2.key")
    entry_id = "id"
    opening_marks = (b'"session_start"',)
    rewrites_traces = True  # A new title is written into the first line.
    resume_command = ("droid", "--resume")
    reading_tools = ("Read",)
    contents = f"{__name__}.contents:DroidContents"
    readers: ClassVar = {TRACE: f"{__name__}.reader:DroidReader"}

    def companions(self, path: PurePath) -> list[PurePath]:
        return [path.with_suffix(SETTINGS)] if is_uuid(path.stem) else []

    def claim_path(self, path: PurePath) -> Claim | None:
        key = path.name.removesuffix(SETTINGS)
        return Claim(key, SIDE, told_by=_IN_SETTINGS) if key != path.name and is_uuid(key) else None

    def claim_line(self, line: dict[str, Any], path: PurePath) -> Claim | None:
        kind, key = line.get("type"), line.get("id")
        if (
            kind == "session_start"
            and isinstance(key, str)
            and ("title" in line or "owner" in line)
        ):
            return Claim(key or None)
        # The header is lost. Other runtimes write messages like these, so the folder must tell.
        is_own = kind == "agent_turn_outcome" or (kind == "message" and self.home in path.parts)
        return Claim(path.stem) if is_own and is_uuid(path.stem) else None

    def sessions_named(self, line: dict[str, Any], key: str) -> list[str]:
        return super().sessions_named(line, key) if line.get("type") == "session_start" else []

    def native_place(self, native_id: str, directory: str, created_at: int) -> str:
        project = re.sub(r"[/\\:]+", "-", directory).strip("-")
        return f"sessions/-{project}/{native_id}.jsonl"
