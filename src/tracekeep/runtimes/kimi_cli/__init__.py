"""Kimi CLI, the program before Kimi Code: where its files are, and whose they are."""

from hashlib import md5
from pathlib import PurePath
from typing import Any, ClassVar

from tracekeep.runtimes.base import TRACE, Claim, Runtime, is_uuid, words

_WIRE = "wire.jsonl"


class KimiCli(Runtime):
    name = "kimi-cli"
    home = ".kimi"
    home_variables: ClassVar = {"KIMI_SHARE_DIR": ""}
    folders = ("sessions",)
    layout = (f"sessions/*/*/{_WIRE}",)
    session_data = ("user-history", "plans")
    not_history = words("bin logs plugins skills telemetry device_id kimi.json *.txt *.md .*")
    login_files = (".kimi/credentials/kimi-code.json", ".kimi/config.toml")
    rewrites_traces = True
    resume_command = ("kimi", "--session")
    resumes_from = ("sessions/*/*/context.jsonl",)
    readers: ClassVar = {TRACE: f"{__name__}.reader:KimiCliReader"}
    side_readers: ClassVar = {"context.jsonl": f"{__name__}.reader:folder_in_context"}
    edit_forms: ClassVar = {"kimi-cli.replace": f"{__name__}.reader:replacements"}

    def companions(self, path: PurePath) -> list[PurePath]:
        return [path.parent] if path.name == _WIRE and is_uuid(path.parent.name) else []

    def claim_line(self, line: dict[str, Any], path: PurePath) -> Claim | None:
        message = line.get("message")
        is_own = path.name == _WIRE and isinstance(message, dict) and "payload" in message
        return Claim(path.parent.name) if is_own and is_uuid(path.parent.name) else None

    def native_place(self, native_id: str, directory: str, created_at: int) -> str:
        project = md5(directory.encode(), usedforsecurity=False).hexdigest()
        return f"sessions/{project}/{native_id}/{_WIRE}"
