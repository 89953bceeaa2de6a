"""Claude Code: where its files are, and whose they are."""

import glob
import re
from contextlib import suppress
from functools import reduce
from pathlib import Path, PurePath
from typing import Any, ClassVar

from tracekeep.model.text import wordset
from tracekeep.model.times import epoch_ms
from tracekeep.runtimes.base import (
    LOG,
    OUTPUT,
    SIDE,
    TRACE,
    Claim,
    Runtime,
    is_uuid,
    listed,
    words,
)

_AGENT_FILE = re.compile(r"agent-([\w-]+)\.(?:jsonl|meta\.json)").fullmatch
# Lines that name no Session, yet only Claude Code writes.
_WITHOUT_SESSION = {"summary": "leafUuid", "file-history-snapshot": "messageId"}
_PRINTED = wordset("""
    system assistant user result stream_event tool_progress tool_use_summary rate_limit_event
    prompt_suggestion
""")
_COWORK = "Claude/local-agent-mode-sessions"
_IN_COWORK = re.compile(rf"(.*/{_COWORK}/.*?/local_[\w-]+)(?:\.json|/.*)").fullmatch
_PLAN = re.compile(r"plans/([\w-]+?)(?:-agent-\w+)?\.md").fullmatch
_LONGEST_PROJECT_NAME = 200
_UNIQUE_AGENT_ID_LENGTH = 16


def agent_key(agent_id: str, parent: str | None) -> str:
    """Older agent ids have only 24 bits and can collide, so their key includes the parent."""
    is_short = len(agent_id) < _UNIQUE_AGENT_ID_LENGTH
    return f"{agent_id}@{parent}" if parent and is_short else agent_id


class ClaudeCode(Runtime):
    name = "claude"
    version = 4
    home = ".claude"
    other_homes = (".config/claude",)  # Some releases of 2025 followed the XDG layout.
    macos_homes = ("Library/Developer/Xcode/CodingAssistant/ClaudeAgentConfig",)
    home_variables: ClassVar = {"XDG_CONFIG_HOME": "claude", "CLAUDE_CONFIG_DIR": ""}
    entry_id = "uuid"
    folders = ("projects",)
    resume_command = ("claude", "--resume")
    subagent_folder = "subagents"
    side_readers: ClassVar = {"custom-title.json": f"{__name__}.sides:custom_title"}
    opening_marks = (b'"parentUuid":null', b'"parentUuid": null')
    session_data = words(f"""
        file-history plans tasks todos teams uploads history.jsonl
        {_COWORK}/*/*/local_* {_COWORK}/*/*/agent/local_*
    """)
    not_history = words(f"""
        session-env shell-snapshots backups ide daemon* sessions debug logs telemetry statsig
        plugins skills agents commands hooks rules output-styles themes workflows chrome local
        downloads usage-data worktrees *.md *.sh keybindings.json policy-limits.json .last-*
        projects/*/sessions-index.json tasks/*/.highwatermark
        {_COWORK}/skills-plugin {_COWORK}/*/*/rpm {_COWORK}/*/*/cowork_plugins {_COWORK}/*/*/debug
    """)
    app_folders = (_COWORK,)
    alias_pattern = rb'"slug": ?"([\w-]+)"'
    reading_tools = ("Read",)
    contents = f"{__name__}.contents:ClaudeContents"
    readers: ClassVar = {
        TRACE: f"{__name__}.reader:ClaudeReader",
        OUTPUT: f"{__name__}.stream:StreamReader",
    }
    header_pattern = rb'"type": ?"system", ?"subtype": ?"(?:init|hook_started|hook_response)"'

    def companions(self, path: PurePath) -> list[PurePath]:
        """A Session's subagents and side files are in a folder of its name."""
        if path.suffix != ".jsonl":
            return []
        set_aside = Path(path.parent).glob(f"{glob.escape(path.name)}.superseded-*")
        return [path.with_suffix(""), *set_aside]

    def owners_of(self, path: PurePath) -> list[str]:
        """Cowork has ids of its own, and notes Claude Code's beside each Session's folder."""
        if task := _IN_COWORK(path.as_posix()):
            with suppress(OSError), open(f"{task[1]}.json", "rb") as note:
                found = re.findall(rb'"cliSessionId":\s*"([\w-]+)"', note.read(1 << 20))
                return [each.decode() for each in found]
        return []

    def alias_in(self, place: str) -> str | None:
        return plan[1] if (plan := _PLAN(place)) else None

    def claim_path(self, path: PurePath) -> Claim | None:
        folders, name = ["", "", *path.parts[:-1]], path.name  # A relative path may have none.
        if name == "custom-title.json" and is_uuid(folders[-1]):
            return Claim(folders[-1], SIDE)
        if folders[-1] == "tool-results" and is_uuid(folders[-2]):
            return Claim(folders[-2], SIDE)
        # Qwen Code has such names too, with the Session's folder below `subagents`.
        if "subagents" not in folders or (folders[-2] == "subagents" and is_uuid(folders[-1])):
            return None
        session = folders[-2 - folders[::-1].index("subagents")]
        if name in ("calls.jsonl.record", "journal.jsonl"):
            return Claim(session, LOG) if is_uuid(session) else None
        agent = _AGENT_FILE(name)
        if agent and name.endswith(".meta.json"):
            return Claim(agent_key(agent[1], session), SIDE)
        return None

    def claim_line(self, line: dict[str, Any], path: PurePath) -> Claim | None:
        kind, agent = line.get("type"), line.get("agentId")
        session = line.get("parentSessionId" if kind == "fork-context-ref" else "sessionId")
        # Qwen Code's lines have the same envelope, around other members.
        is_qwen = "systemPayload" in line or listed(line.get("message"), "parts")
        if is_qwen or not isinstance(kind, str):
            return None
        if not session or not isinstance(session, str):
            if kind in _PRINTED and isinstance(printed := line.get("session_id"), str):
                return Claim(printed, OUTPUT) if is_uuid(printed) else None
            return Claim(None) if _WITHOUT_SESSION.get(kind, "") in line else None
        if kind in ("started", "result") or line.get("isSidechain") is False:
            agent = None
        elif not agent and (named := _AGENT_FILE(path.name)):
            agent = named[1]
        key = agent_key(agent, session) if agent and isinstance(agent, str) else session
        started_at = epoch_ms(line.get("timestamp"))
        if started_at and ".superseded-" in path.name:  # Read before the file that replaced it.
            started_at -= 1
        return Claim(key, started_at=started_at)

    def sessions_named(self, line: dict[str, Any], key: str) -> list[str]:
        # Some releases go on in the same file under a new id, and a compaction has no parent.
        if line.get("logicalParentUuid"):
            return []
        return [key] if line.get("sessionId") == key else super().sessions_named(line, key)

    def native_place(self, native_id: str, directory: str, created_at: int) -> str:
        name = native_id if is_uuid(native_id) else f"agent-{native_id}"
        return f"projects/{_project_name(directory)}/{name}.jsonl"


def _project_name(directory: str) -> str:
    """As the runtime makes it, in JavaScript, whose characters are UTF-16 code units."""
    units = memoryview(directory.encode("utf-16", "surrogatepass")).cast("H")[1:]
    name = re.sub("[^A-Za-z0-9]", "-", "".join(map(chr, units))) or "-"
    if len(name) <= _LONGEST_PROJECT_NAME:
        return name
    code = reduce(lambda code, unit: (code * 31 + unit) % 2**32, units, 0)
    code, digits = min(code, 2**32 - code), ""
    while code or not digits:
        code, digit = divmod(code, 36)
        digits = "0123456789abcdefghijklmnopqrstuvwxyz"[digit] + digits
    return f"{name[:_LONGEST_PROJECT_NAME]}-{digits}"
