"""Gemini CLI: where its files are, and whose they are."""

import re
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import PurePath
from typing import Any, ClassVar

from tracekeep.model.times import epoch_ms
from tracekeep.runtimes.base import (
    KEPT,
    SIDE,
    TRACE,
    Claim,
    Entry,
    Runtime,
    is_uuid,
    listed,
    members,
    unique_text,
    words,
)

# A file is named for the minute in which it began and the start of its Session's id.
_FILE_NAME = re.compile(r"session-(\d{4}-\d\d-\d\dT[\d-]{5,8})-([\w-]+)").match


class Gemini(Runtime):
    name = "gemini"
    version = 4
    home = ".gemini"
    macos_homes = (".cache/.gemini",)  # Its sandbox lets it write nowhere else.
    home_variables: ClassVar = {"GEMINI_CLI_HOME": ".gemini"}
    folders = ("tmp",)
    resume_command = ("gemini", "--resume")
    side_readers: ClassVar = {".project_root": f"{__name__}.sides:project_root"}
    project_parent = "tmp"
    opening_marks = (b'"startTime"',)
    session_data = ("tmp/*/chats", "tmp/*/checkpoint*", "tmp/*/plans", "tmp/*/tool-outputs")
    not_history = words("""
        tmp/bin tmp/*/shell_history tmp/*/logs tmp/*/otel history/*/.project_root
        extensions commands skills agents policies config bin antigravity-browser-profile *.md
        projects.json state.json trusted*.json installation_id
    """)
    reading_tools = ("read_file", "ReadFile")
    contents = f"{__name__}.contents:GeminiContents"
    readers: ClassVar = {TRACE: f"{__name__}.reader:GeminiReader"}
    layout = (
        "tmp/*/.project_root",
        "tmp/*/logs.json",
        "tmp/*/chats/*.json",
        "tmp/*/chats/*.jsonl",
        "tmp/*/chats/*.jsonl.zst",
        "tmp/*/chats/*/*.json",
        "tmp/*/chats/*/*.jsonl",
        "tmp/*/tool-outputs/session-*/*",
    )
    header_pattern = rb'"projectHash"\s*:'

    def claim_path(self, path: PurePath) -> Claim | None:
        parts = path.parts
        if parts[-1] == ".project_root" and parts[-3:-2] == ("tmp",):
            return Claim(None, SIDE)  # Without it, the runtime does not know the folder's project.
        if parts[-1] == "logs.json" and parts[-4:-2] == (self.home, "tmp"):  # Every prompt typed.
            return Claim(None, KEPT, name="/".join(parts[-3:]), is_list=True)
        if parts[-3:-2] == ("tool-outputs",) and is_uuid(key := parts[-2].removeprefix("session-")):
            return Claim(key, SIDE)
        return None

    def claim_document(self, head: dict[str, Any]) -> Claim | None:
        if not _is_header(head):
            return None
        return Claim(_stated_id(head) or _made_id(head), started_at=epoch_ms(head.get("startTime")))

    def claim_line(self, line: dict[str, Any], path: PurePath) -> Claim | None:
        claim = self.claim_document(line)
        if claim is None:  # The header is lost.
            is_message = line.get("type") == "gemini" or (
                line.get("type") == "user" and path.parent.name == "chats" and "content" in line
            )
            return Claim(_id_in_name(path)) if is_message else None
        if _stated_id(line) is None:
            claim = claim._replace(key=_id_in_name(path) or claim.key)
        if line.get("kind") == "subagent" and is_uuid(path.parent.name):
            return claim._replace(name=f"{path.parent.name}/{path.name}")  # That is its parent.
        return claim

    def sessions_named(self, line: dict[str, Any], key: str) -> list[str]:
        return [_stated_id(line) or key] if _is_header(line) else []

    def entries(self, line: dict[str, Any]) -> list[Entry]:
        messages = [line] if "type" in line else listed(line, "messages")
        messages = messages + listed(line.get("$set"), "messages")
        return [_message(each) for each in messages + listed(line.get("$patch"), "updates")]

    def native_place(self, native_id: str, directory: str, created_at: int) -> str:
        project = sha256(directory.encode()).hexdigest()
        moment = datetime.fromtimestamp(created_at // 1000, UTC)
        return f"tmp/{project}/chats/session-{moment:%Y-%m-%dT%H-%M}-{native_id[:8]}.jsonl"


def _is_header(line: dict[str, Any]) -> bool:
    if "projectHash" in line:
        return "sessionId" in line or "startTime" in line
    return {"sessionId", "startTime", "lastUpdated"} <= line.keys() and "type" not in line


def _stated_id(header: dict[str, Any]) -> str | None:
    key = header.get("sessionId")
    return key if isinstance(key, str) and key.strip() else None


def _id_in_name(path: PurePath) -> str | None:
    if named := _FILE_NAME(path.name):
        return f"{named[2]}@{named[1]}"
    return path.stem if is_uuid(path.stem) and "chats" in path.parts else None


def _made_id(header: dict[str, Any]) -> str:
    """The same in any copy, since a project does not begin two Sessions in one millisecond."""
    beginning = ascii([header.get("projectHash"), header.get("startTime")])
    return sha256(beginning.encode()).hexdigest()[:16]


def _message(message: Any) -> Entry:
    """A compaction copies a message under a new id, and a call's result is in two messages."""
    entry = members(message, "id")
    texts = unique_text(message, "content")
    for call in listed(message, "toolCalls"):
        entry += members(call, "id")
    for part in listed(message, "content"):
        texts += unique_text(part, "text")
        if isinstance(part, dict):
            entry += members(part.get("functionCall") or part.get("functionResponse"), "id")
    return entry + [(name, text) for _, text in texts for name in ("content", "text")]
