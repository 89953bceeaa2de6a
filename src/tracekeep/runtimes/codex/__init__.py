"""Codex: where its files are, and whose they are."""

import re
from datetime import UTC, datetime
from pathlib import PurePath
from typing import Any, ClassVar

from tracekeep.model.times import epoch_ms
from tracekeep.runtimes.base import (
    KEPT,
    LOG,
    OUTPUT,
    TRACE,
    Claim,
    Entry,
    Lines,
    Migrated,
    Runtime,
    is_uuid,
    members,
    words,
)

_KINDS = ("session_meta", "turn_context", "response_item", "event_msg", "world_state", "compacted")
_ID_IN_NAME = re.compile(r"rollout-.{19}-([0-9a-f-]{36})").match
_NAMES = "session_index.jsonl"
_IMPORTS = "external_agent_session_imports.json"
_PARENTS = ("forked_from_id", "parent_thread_id", "parent_session_id")


class Codex(Runtime):
    name = "codex"
    version = 6
    home = ".codex"
    macos_homes = ("Library/Developer/Xcode/CodingAssistant/codex",)
    home_variables: ClassVar = {"CODEX_HOME": ""}
    folders = ("sessions", "archived_sessions", _NAMES, _IMPORTS)
    side_readers: ClassVar = {
        _NAMES: f"{__name__}.sides:thread_names",
        _IMPORTS: f"{__name__}.sides:imports",
    }
    opening_marks = (b'"session_meta"',)
    replays_headers = True
    session_data = words("""
        history.jsonl state_*.sqlite goals_*.sqlite queue_*.sqlite memories_*.sqlite
        attachments generated_images
    """)
    not_history = words("""
        shell_snapshots log logs_*.sqlite thread_history_*.sqlite tmp .tmp .sandbox* packages bin
        skills plugins prompts rules agents themes vendor_imports worktrees *.md *.toml
        version.json installation_id .codex-global-state.json* *-locks
    """)
    not_history_tables = ("backfill_state", "jobs")
    login_files = (".codex/auth.json",)
    readers: ClassVar = {
        TRACE: f"{__name__}.reader:CodexReader",
        OUTPUT: f"{__name__}.exec_output:ExecReader",
    }
    header_pattern = rb'"type": ?"thread\.started"'
    untimed_kinds = (OUTPUT,)
    forks_need_parents = True
    resume_command = ("codex", "resume")

    def claim_path(self, path: PurePath) -> Claim | None:
        return Claim(None, KEPT, is_list=True) if path.name == _IMPORTS else None

    def claim_line(self, line: dict[str, Any], path: PurePath) -> Claim | None:
        if path.name == _NAMES and "thread_name" in line:  # Kimi Code has a file of that name too.
            return Claim(None, LOG)
        kind, payload = line.get("type"), line.get("payload")
        if kind == "thread.started" and isinstance(thread := line.get("thread_id"), str):
            return Claim(thread if is_uuid(thread) else None, OUTPUT)
        if kind is None and {"id", "timestamp", "instructions"} <= line.keys():
            kind, payload = "session_meta", line  # The first releases wrote no envelope.
        if kind not in _KINDS or not isinstance(payload, dict):
            return None
        native_id = payload.get("id") if kind == "session_meta" else None
        if not native_id or not isinstance(native_id, str):
            named = _ID_IN_NAME(path.name)  # The header is lost.
            native_id = named[1] if named else None
        started_at = epoch_ms(line.get("timestamp"))
        if started_at and payload.get("history_mode") == "paginated":
            # A migrated file keeps its times, and must be read after the one that it was.
            return Claim(native_id, started_at=started_at + 1, supersedes=True)
        return Claim(native_id, started_at=started_at)

    def claim_unknown(self, path: PurePath) -> Claim | None:
        return Claim(None, LOG) if path.name == _NAMES else super().claim_unknown(path)

    def check_migration(self, before: Lines, after: Lines) -> Migrated | None:
        from tracekeep.runtimes.codex.migration_check import check

        return check(before, after)

    def sessions_named(self, line: dict[str, Any], key: str) -> list[str]:
        named, meta = super().sessions_named(line, key), line.get("payload")
        spawn = meta
        for name in ("source", "subagent", "thread_spawn"):
            spawn = spawn.get(name) if isinstance(spawn, dict) else None
        parents = members(meta, *_PARENTS) + members(spawn, *_PARENTS)
        return named and named + [parent for _, parent in parents]

    def identifiers(self, line: dict[str, Any]) -> Entry:
        return members(line, "timestamp")  # All that a migration keeps of every line.

    def migrated_forms(self, line: dict[str, Any]) -> set[bytes]:
        times = [] if "ordinal" in line else members(line, "timestamp")
        return {f'{{"timestamp":"{at}","ordinal":'.encode(errors="replace") for _, at in times}

    def native_place(self, native_id: str, directory: str, created_at: int) -> str:
        moment = datetime.fromtimestamp(created_at // 1000, UTC)
        return f"sessions/{moment:%Y/%m/%d/rollout-%Y-%m-%dT%H-%M-%S}-{native_id}.jsonl"
