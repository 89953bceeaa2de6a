"""Kimi Code: where its files are, and whose they are."""

import re
from pathlib import PurePath
from typing import Any, ClassVar

from tracekeep.model.times import epoch_ms
from tracekeep.runtimes.base import (
    LOG,
    SIDE,
    TRACE,
    UUID,
    Claim,
    Entry,
    ObjectAt,
    Runtime,
    members,
    words,
)

STATE = "state.json"
_IN_STATE = ("agents", "isCustomTitle", "forkedFrom", "workDir", "cwd")
MAIN = "main"
_INDEX = "session_index.jsonl"
# Those that it took over from Kimi CLI begin with `ses_`.
_SESSION_ID = f"ses(?:sion)?_{UUID.pattern}"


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
        is_own = path.name == STATE and _names_a_session(path.parent)
        return Claim(path.parent.name, SIDE, told_by=_IN_STATE) if is_own else None

    def claim_line(self, line: dict[str, Any], path: PurePath) -> Claim | None:
        if path.name == _INDEX and "sessionId" in line:  # Codex has a list of that name too.
            return Claim(None, LOG)
        at = epoch_ms(line.get("created_at", line.get("time")))
        if at is None or "type" not in line or not _is_wire(path):
            return None
        agent, session = path.parent.name, path.parents[2].name
        return Claim(session if agent == MAIN else f"{agent}@{session}", started_at=at)

    def complete_claim(self, claim: Claim, path: PurePath, read: ObjectAt) -> Claim:
        """A fork's folder has a copy of each earlier subagent, which stays its starter's."""
        if not (claim.started_at and _is_wire(path)) or path.parent.name == MAIN:
            return claim
        folder, passed = path.parents[2], set()
        while folder not in passed:
            passed.add(folder)
            state = read(folder / STATE)
            is_older = claim.started_at < (epoch_ms(state.get("createdAt")) or 0)
            for _, parent in members(state, "forkedFrom"):
                if is_older and re.fullmatch(r"[\w-]+", parent):
                    folder = folder.with_name(parent)
        return claim._replace(key=f"{path.parent.name}@{folder.name}")

    def advice(self, line: dict[str, Any]) -> str | None:
        if line.get("type") == "metadata" and "protocol_version" in line and "created_at" in line:
            return "Kimi Code names a Session only by its folder: keep ID/agents/AGENT/wire.jsonl"
        return None

    def entries(self, line: dict[str, Any]) -> list[Entry]:
        return [members(line.get("event"), "uuid") or members(line.get("message"), "id")]


def _names_a_session(folder: PurePath) -> bool:
    return bool(re.fullmatch(_SESSION_ID, folder.name)) or folder.parent.name.startswith("wd_")


def _is_wire(path: PurePath) -> bool:
    is_agents = path.name == "wire.jsonl" and path.parent.parent.name == "agents"
    return is_agents and _names_a_session(path.parents[2])
