"""Kilo, which writes OpenCode's format: where its database is, and which exports are its own."""

import re
from pathlib import PurePath
from typing import Any, ClassVar

from tracekeep.runtimes.base import Claim
from tracekeep.runtimes.opencode import OpenCode

# An export does not name its program. Kilo's releases count from 7, far above OpenCode's.
_RELEASE = r"[7-9]\."


class Kilo(OpenCode):
    name = "kilo"
    home = ".local/share/kilo"
    home_variables: ClassVar = {"XDG_DATA_HOME": "kilo"}
    other_variables = ("KILO_DB",)
    folders = ("kilo.db", "exports")
    not_history = (*OpenCode.not_history, "telemetry-id")
    login_files = (f"{home}/auth.json",)
    telling_table = "kilo_board"
    resume_command = ("kilo", "--session")

    def claim_path(self, path: PurePath) -> Claim | None:
        is_restored = path.parts[-3:-1] == ("kilo", "exports") and path.suffix == ".json"
        if is_restored and re.fullmatch(self.id_pattern, path.stem):
            return Claim(path.stem, document=True)
        return None

    def claim_document(self, head: dict[str, Any]) -> Claim | None:
        claim = super().claim_document(head)
        return claim if claim and re.match(_RELEASE, str(head["info"].get("version"))) else None
