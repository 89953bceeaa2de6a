"""Mistral Vibe: where its files are, and whose they are."""

import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import PurePath
from typing import Any, ClassVar

from tracekeep.model.times import epoch_ms
from tracekeep.runtimes.base import LOG, SIDE, TRACE, UUID, Claim, Entry, Runtime, members, words

_MESSAGES, _METADATA = "messages.jsonl", "meta.json"
# A prefix, the time and the start of the id. Vibe itself finds a Session by that start.
_NAMED = r".+_(\d{8})_(\d{6})_([0-9a-f]{8})"
_FOLDERS = ("logs/session/*", "logs/session/*/agents/*")
# In Vibe 3's store, `CURRENT` names a generation, whose manifest names the chunks of history.
_UNIFIED, _CURRENT = "logs/session/unified", "CURRENT"
_SNAPSHOT = ("manifest", "projection-state", "runtime-state")
_UNIFIED_ID = rf"{UUID.pattern}|child-[0-9a-f]{{24}}"
_IN_STORE = (
    rf"(?P<key>{_UNIFIED_ID})/(?P<name>CURRENT|meta\.json|chunks/\w{{64}}\.json"
    rf"|generations/\d{{16}}/({'|'.join(_SNAPSHOT)})\.json)$"
)


def _claim(folder: PurePath, name: str, kind: str) -> Claim | None:
    named = re.fullmatch(_NAMED, folder.name)
    if named is None:
        return None
    parent = folder.parent.name == "agents" and re.fullmatch(_NAMED, folder.parent.parent.name)
    # The reader learns the parent and the time from the name.
    began = f"{named[1]}T{named[2]}"
    name = f"{parent[3]}/{began}.{name}" if parent else f"{began}.{name}"
    return Claim(named[3], kind, epoch_ms(began), name)


def _in_store(path: PurePath) -> Claim | None:
    # Other programs have files of these names too, so the store's folder must tell.
    found = "unified" in path.parts[-5:-2] and re.search(_IN_STORE, path.as_posix())
    if not found:
        return None
    key, name = found["key"], found["name"]
    return Claim(key, document=True) if name == _CURRENT else Claim(key, SIDE, name=name)


class Vibe(Runtime):
    name = "vibe"
    version = 2
    home = ".vibe"
    home_variables: ClassVar = {"VIBE_HOME": ""}
    folders = ("logs/session",)
    layout = (
        *(f"{folder}/{name}" for folder in _FOLDERS for name in (_MESSAGES, _METADATA)),
        "logs/session/*_*_*_*.json",
        *(f"{_UNIFIED}/*/{name}" for name in (_CURRENT, _METADATA, "chunks/*.json")),
        *(f"{_UNIFIED}/*/generations/*/{name}.json" for name in _SNAPSHOT),
    )
    session_data = ("plans", _UNIFIED)
    not_history = words("""
        *.toml *.json *.md *.log logs/*.log* logs/acp logs/session/.* logs/session/active
        agents prompts skills tools plugins worktrees vibehistory logs/session/plugins
        logs/session/unified/.* logs/session/unified/*/generations/.staging*
    """)
    login_files = (".vibe/.env",)
    id_pattern = rf"{_UNIFIED_ID}|(?<=_\d{{8}}_\d{{6}}_)[0-9a-f]{{8}}"
    readers: ClassVar = {TRACE: f"{__name__}.reader:VibeReader"}
    reading_tools = ("read", "read_file")
    edit_forms: ClassVar = {"vibe.blocks": f"{__name__}.tools:replaced"}
    header_pattern = rb'^\s*\{\s*"metadata":\s*\{\s*"session_id"'
    rewrites_traces = True  # A rewind may cut the file short.
    resume_command = ("vibe", "--resume")

    def companions(self, path: PurePath) -> list[PurePath]:
        if path.name == _CURRENT and _in_store(path):
            return [path.parent]
        is_own = path.name == _MESSAGES and _claim(path.parent, path.name, TRACE)
        return [path.with_name(_METADATA), path.with_name("agents")] if is_own else []

    def claim_path(self, path: PurePath) -> Claim | None:
        if stored := _in_store(path):
            return stored
        if path.name not in (_MESSAGES, _METADATA):
            return None
        is_trace = path.name == _MESSAGES
        claim = _claim(path.parent, path.name, TRACE if is_trace else LOG)
        told_by = ("role",) if is_trace else ("session_prompt_tokens", "total_messages")
        return claim and claim._replace(as_rows=not is_trace, told_by=told_by)

    def claim_document(self, head: dict[str, Any]) -> Claim | None:
        """Vibe 1 wrote a Session as one object."""
        about = head.get("metadata")
        if not (isinstance(about, dict) and {"environment", "stats"} <= about.keys()):
            return None
        named = members(about, "session_id")
        return Claim(named[0][1][:8], as_rows=True) if named and "messages" in head else None

    def rows_in(self, document: dict[str, Any]) -> Iterator[tuple[str, str, Any]]:
        from tracekeep.runtimes.vibe.rows import rows_in

        return rows_in(document)

    def export(self, key: str, rows: Iterable[bytes]) -> bytes:
        from tracekeep.runtimes.vibe.rows import document_of

        return document_of(rows)

    def entries(self, line: dict[str, Any]) -> list[Entry]:
        return [members(line, "message_id"), members(line, "tool_call_id")]

    def native_place(self, native_id: str, directory: str, created_at: int) -> str:
        if re.fullmatch(_UNIFIED_ID, native_id):
            return f"{_UNIFIED}/{native_id}/{_CURRENT}"
        began = datetime.fromtimestamp(created_at / 1000, UTC)
        return f"logs/session/session_{began:%Y%m%d_%H%M%S}_{native_id}/{_MESSAGES}"
