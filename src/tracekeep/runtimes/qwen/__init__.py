"""Qwen Code: where its files are, and whose they are."""

import re
from pathlib import PurePath
from typing import Any, ClassVar

from tracekeep.model.times import epoch_ms
from tracekeep.runtimes.base import SIDE, TRACE, Claim, Runtime, is_uuid, listed, words

_NOTE = ".meta.json"


def agent_key(agent_id: str, session: str) -> str:
    """An agent is named after the call that started it, and some providers repeat calls' ids."""
    return f"{agent_id}@{session}"


class QwenCode(Runtime):
    name = "qwen"
    home = ".qwen"
    home_variables: ClassVar = {"QWEN_HOME": "", "QWEN_RUNTIME_DIR": ""}
    folders = ("projects",)
    session_data = ("file-history", "plans", "todos", "tmp")
    not_history = words("""
        bin debug ide extensions commands skills agents locales tmp/*/shell_history *.md
        installation_id trusted*.json projects/*/chats/*.runtime.json
    """)
    login_files = (".qwen/oauth_creds.json",)
    entry_id = "uuid"
    resume_command = ("qwen", "--resume")
    reading_tools = ("read_file",)
    contents = f"{__name__}.contents:QwenContents"
    readers: ClassVar = {TRACE: f"{__name__}.reader:QwenReader"}

    def companions(self, path: PurePath) -> list[PurePath]:
        if path.parent.name == "chats" and is_uuid(path.stem):
            return [path.parent.parent / "subagents" / path.stem]
        is_agent = path.name.startswith("agent-") and is_uuid(path.parent.name)
        return [path.with_suffix(_NOTE)] if is_agent else []

    def claim_path(self, path: PurePath) -> Claim | None:
        name = path.name
        is_note = name.endswith(_NOTE) and name.startswith("agent-")
        if is_note and path.parts[-3:-2] == ("subagents",) and is_uuid(path.parent.name):
            agent = name.removeprefix("agent-").removesuffix(_NOTE)
            return Claim(agent_key(agent, path.parent.name), SIDE)
        return None

    def claim_line(self, line: dict[str, Any], path: PurePath) -> Claim | None:
        session, agent = line.get("sessionId"), line.get("agentId")
        is_own = "systemPayload" in line or listed(line.get("message"), "parts")
        if not (is_own and "uuid" in line and session and isinstance(session, str)):
            return None
        key = agent_key(agent, session) if agent and isinstance(agent, str) else session
        return Claim(key, started_at=epoch_ms(line.get("timestamp")))

    def native_place(self, native_id: str, directory: str, created_at: int) -> str:
        is_windows = directory[1:2] == ":"
        project = re.sub("[^A-Za-z0-9]", "-", directory.lower() if is_windows else directory)
        if is_uuid(native_id):
            return f"projects/{project}/chats/{native_id}.jsonl"
        agent, _, session = native_id.partition("@")
        return f"projects/{project}/subagents/{session or 'unplaced'}/agent-{agent}.jsonl"
