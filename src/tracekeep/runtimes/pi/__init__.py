"""Pi: where its files are, and whose they are."""

import os
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path, PurePath
from typing import Any, ClassVar

import msgspec

from tracekeep.model.times import epoch_ms
from tracekeep.runtimes.base import TRACE, Claim, Runtime, words

_SESSIONS_VARIABLE = "PI_CODING_AGENT_SESSION_DIR"
_FILE_NAME = re.compile(r"\d{4}-[\d-]+T[\d-]+Z_([\w-]+)\.jsonl").fullmatch


def id_in_name(name: str) -> str | None:
    """The Session id in a file name that Pi chose."""
    found = _FILE_NAME(name)
    return found[1] if found else None


class _Settings(msgspec.Struct, rename="camel"):
    session_dir: str = ""


def _folder_in_settings(home: Path) -> str | None:
    try:
        text = (home / "settings.json").read_text("utf-8-sig")
        folder = msgspec.json.decode(text, type=_Settings).session_dir
    except (OSError, UnicodeDecodeError, RecursionError, msgspec.DecodeError):
        return None
    return None if "\0" in folder else folder


class Pi(Runtime):
    name = "pi"
    version = 3
    home = ".pi/agent"
    home_variables: ClassVar = {"PI_CODING_AGENT_DIR": ""}
    other_variables = (_SESSIONS_VARIABLE,)
    entry_id = "id"
    folders = ("sessions",)
    resume_command = ("pi", "--session")
    opening_marks = (b'"session"',)
    not_history = words("""
        bin tools npm git extensions skills prompts themes *.md *.log models*.json
    """)
    reading_tools = ("read",)
    contents = f"{__name__}.contents:PiContents"
    login_files = (".pi/agent/auth.json",)
    readers: ClassVar = {TRACE: f"{__name__}.reader:PiReader"}

    def places(self, user_home: Path, environment: Mapping[str, str]) -> list[Path]:
        homes = self.homes(user_home, environment)
        moved = [environment.get(_SESSIONS_VARIABLE), *map(_folder_in_settings, homes)]
        folders = [Path(os.path.expanduser(each)) for each in moved if each]
        # A relative one lies in whichever project Pi is run in.
        return [*super().places(user_home, environment), *filter(Path.is_absolute, folders)]

    def claim_line(self, line: dict[str, Any], path: PurePath) -> Claim | None:
        kind, native_id = line.get("type"), line.get("id")
        if kind == "session" and isinstance(native_id, str) and "cwd" in line:
            return Claim(native_id or None, started_at=epoch_ms(line.get("timestamp")))
        if kind == "message" and "parentId" in line and isinstance(line.get("message"), dict):
            # The header is lost. Other runtimes write such lines too, so the name must be Pi's.
            return Claim(key) if (key := id_in_name(path.name)) else None
        return None

    def native_place(self, native_id: str, directory: str, created_at: int) -> str:
        project = re.sub(r"[/\\:]", "-", re.sub(r"^[/\\]", "", directory))
        moment = datetime.fromtimestamp(created_at // 1000, UTC)
        time = f"{moment:%Y-%m-%dT%H-%M-%S}-{created_at % 1000:03}Z"
        return f"sessions/--{project}--/{time}_{native_id}.jsonl"
