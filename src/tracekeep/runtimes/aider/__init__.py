"""Aider: the one file of text in which it logs all the Sessions of a project."""

from collections.abc import Mapping
from pathlib import Path, PurePath
from typing import ClassVar

from tracekeep.runtimes.base import TRACE, Claim, Runtime

_HISTORY = ".aider.chat.history.md"
_MOVED_BY = "AIDER_CHAT_HISTORY_FILE"


class Aider(Runtime):
    name = "aider"
    home = ".aider"  # It holds only logins and caches.
    folders = ()
    not_history = ("*",)
    project_file = _HISTORY
    other_variables = (_MOVED_BY,)
    login_files = (".aider/oauth-keys.env",)
    readers: ClassVar = {TRACE: f"{__name__}.reader:AiderReader"}
    untimed_kinds = (TRACE,)

    def lone_files(self, user_home: Path, environment: Mapping[str, str]) -> list[Path]:
        moved = Path(environment.get(_MOVED_BY, ""))
        return [user_home / _HISTORY, *([moved] if moved.is_absolute() else [])]

    def claim_path(self, path: PurePath) -> Claim | None:
        return Claim(None) if path.name.endswith(_HISTORY[1:]) else None

    def claim_text(self, start: bytes) -> Claim | None:
        is_own = start.lstrip(b"\xef\xbb\xbf\r\n").startswith(b"# aider chat started at ")
        return Claim(None) if is_own else None

    def sessions_in_text(self, text: bytes) -> list[tuple[str, int]]:
        from tracekeep.runtimes.aider.sessions import sessions_in

        return sessions_in(text)

    def native_place(self, native_id: str, directory: str, created_at: int) -> str:
        return f"sessions/{native_id}{_HISTORY}"
