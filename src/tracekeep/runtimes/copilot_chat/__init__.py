"""Copilot Chat in VS Code: where its files are, and whose they are."""

from pathlib import PurePath
from typing import Any, ClassVar

from tracekeep.runtimes.base import SIDE, TRACE, Claim, Entry, is_uuid, listed, members
from tracekeep.runtimes.editors import InVsCode

_WITHOUT_FOLDER = "globalStorage/emptyWindowChatSessions"
_CHATS = ("workspaceStorage/*/chatSessions", _WITHOUT_FOLDER)
_WORKSPACE = "workspace.json"


def _requests_in(line: dict[str, Any]) -> list[Any]:
    if line.get("k") == ["requests"]:
        return listed(line, "v")
    return listed(line.get("v") if line.get("kind") == 0 else line, "requests")


def _names_its_session(path: PurePath) -> bool:
    is_in_place = path.parent.name in ("chatSessions", "emptyWindowChatSessions")
    return is_in_place and bool(is_uuid(path.stem))


class CopilotChat(InVsCode):
    name = "copilot-chat"
    inside = "User"
    shares_home = True
    folders = ("workspaceStorage", _WITHOUT_FOLDER)
    layout = (
        *(f"{folder}/*.{suffix}" for folder in _CHATS for suffix in ("json", "jsonl")),
        f"workspaceStorage/*/{_WORKSPACE}",
    )
    session_data = (
        "workspaceStorage/*/chatEditingSessions",
        "workspaceStorage/*/GitHub.copilot-chat/transcripts",
        "workspaceStorage/*/GitHub.copilot-chat/chat-session-resources",
    )
    project_parent = "workspaceStorage"
    side_readers: ClassVar = {_WORKSPACE: "tracekeep.runtimes.vscode:workspace"}
    header_pattern = rb'"responderUsername"\s*:'
    history_member = "requests"
    readers: ClassVar = {TRACE: f"{__name__}.reader:CopilotChatReader"}
    reading_tools = ("read_file",)
    edit_forms: ClassVar = {
        f"copilot-chat.{form}": f"{__name__}.tools:{form}" for form in ("sketch", "replacements")
    }
    rewrites_traces = True  # A long log is replaced by its result.

    def companions(self, path: PurePath) -> list[PurePath]:
        return [path.parent.with_name(_WORKSPACE)] if path.parent.name == "chatSessions" else []

    def claim_path(self, path: PurePath) -> Claim | None:
        if path.name == _WORKSPACE and path.parts[-3:-2] == ("workspaceStorage",):
            return None if path.parts[-5:-4] == ("Cursor",) else Claim(None, SIDE)
        if path.suffix == ".json" and _names_its_session(path):
            return Claim(path.stem, document=True)
        return None

    def claim_document(self, head: dict[str, Any]) -> Claim | None:
        if "responderUsername" not in head or "requests" not in head:
            return None
        # An export has no id, so it is known by that of its first request.
        firsts = (members(each, "requestId") for each in listed(head, "requests")[:1])
        named = members(head, "sessionId") or next(firsts, [])
        return Claim(named[0][1].removeprefix("request_")) if named else None

    def claim_line(self, line: dict[str, Any], path: PurePath) -> Claim | None:
        start, place = line.get("v"), line.get("k")
        if line.get("kind") == 0 and isinstance(start, dict):
            claim = self.claim_document(start)
            # A file is made for each chat that is opened. It is a Session once it has a request.
            is_empty = claim and claim.key == path.stem and not _requests_in(line)
            return Claim(None) if is_empty and _names_its_session(path) else claim
        if line.get("kind") in (1, 2, 3) and isinstance(place, list) and _names_its_session(path):
            return Claim(path.stem if place[:1] == ["requests"] else None)
        claim = self.claim_document(line)
        return claim and claim._replace(document=True)

    def entries(self, line: dict[str, Any]) -> list[Entry]:
        return [members(each, "requestId") for each in _requests_in(line)]

    def native_place(self, native_id: str, directory: str, created_at: int) -> str:
        return f"{_WITHOUT_FOLDER}/{native_id}.jsonl"
