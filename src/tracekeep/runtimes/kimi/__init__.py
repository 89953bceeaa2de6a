"""Kimi Code: where its files are, and whose they are."""

import re
from pathlib import Path, PurePath
from typing import Any, ClassVar

import msgspec

from tracekeep.model.times import epoch_ms
from tracekeep.runtimes.base import (
    LOG,
    SIDE,
    TRACE,
    UUID,
    Claim,
    Entry,
    Runtime,
    members,
    words,
)

STATE = "state.json"
MAIN = "main"
_INDEX = "session_index.jsonl"
# Those that it took over from Kimi CLI begin with `ses_`.
_SESSION_ID = re.compile(f"ses(?:sion)?_{UUID.pattern}")


class State(msgspec.Struct, rename="camel"):
    cwd: str | None = None
    work_dir: str | None = None
    forked_from: str | None = None
    created_at: str | float | None = None


class KimiCode(Runtime):
    name = "kimi"
    home = ".kimi-code"
    home_variables: ClassVar = {"KIMI_CODE_HOME": ""}
    folders = ("sessions", _INDEX)
    layout = (_INDEX, f"sessions/*/*/{STATE}", "sessions/*/*/agents/*/wire.jsonl")
    session_data = ("user-history",)
    not_history = words("""
        bin logs plugins skills agents updates telemetry server* device_id *.md *.toml
        workspaces.json sessions/*/*/logs
    """)
    login_files = (".kimi-code/credentials/kimi-code.json", ".kimi-code/config.toml")
    id_pattern = _SESSION_ID
    rewrites_traces = True  # It rewrites a file of an earlier protocol when it resumes it.
    copies_traces = True
    resume_command = ("kimi", "--session")
    reading_tools = ("Read",)
    contents = f"{__name__}.contents:KimiContents"
    readers: ClassVar = {TRACE: f"{__name__}.reader:KimiReader"}
    side_readers: ClassVar = {STATE: f"{__name__}.sides:state", _INDEX: f"{__name__}.sides:index"}

    def companions(self, path: PurePath) -> list[PurePath]:
        return [path.parents[2] / STATE] if _is_wire(path) else []

    def claim_path(self, path: PurePath) -> Claim | None:
        if path.name == STATE and _names_a_session(path.parent):
            return Claim(path.parent.name, SIDE)
        return Claim(None, LOG) if path.name == _INDEX and self._is_home(path.parent) else None

    def _is_home(self, folder: PurePath) -> bool:
        """Codex has a list of the same name."""
        return folder.name == self.home or any(Path(folder).glob("sessions/wd_*"))

    def claim_line(self, line: dict[str, Any], path: PurePath) -> Claim | None:
        at = epoch_ms(line.get("created_at", line.get("time")))
        if at is None or "type" not in line or not _is_wire(path):
            return None
        agent, folder = path.parent.name, path.parents[2]
        key = folder.name if agent == MAIN else f"{agent}@{_starter(Path(folder), at)}"
        return Claim(key, started_at=at)

    def advice(self, line: dict[str, Any]) -> str | None:
        if line.get("type") == "metadata" and "protocol_version" in line and "created_at" in line:
            return "Kimi Code names a Session only by its folder: keep ID/agents/AGENT/wire.jsonl"
        return None

    def entries(self, line: dict[str, Any]) -> list[Entry]:
        return [members(line.get("event"), "uuid") or members(line.get("message"), "id")]


def _names_a_session(folder: PurePath) -> bool:
    return bool(_SESSION_ID.fullmatch(folder.name)) or folder.parent.name.startswith("wd_")


def _is_wire(path: PurePath) -> bool:
    is_agents = path.name == "wire.jsonl" and path.parent.parent.name == "agents"
    return is_agents and _names_a_session(path.parents[2])


def _starter(folder: Path, began: int) -> str:
    """The Session that started a subagent. A fork's folder has a copy of each earlier one."""
    passed = set()
    while folder.name not in passed:
        passed.add(folder.name)
        try:
            text = (folder / STATE).read_text("utf-8-sig")
            state = msgspec.json.decode(text, type=State)
        except (OSError, UnicodeDecodeError, RecursionError, msgspec.DecodeError):
            break
        is_older = began < (epoch_ms(state.created_at) or 0)
        if is_older and state.forked_from and re.fullmatch(r"[\w-]+", state.forked_from):
            folder = folder.with_name(state.forked_from)
    return folder.name
