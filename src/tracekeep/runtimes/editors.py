"""Where VS Code, and the editors that descend from it, keep what their extensions write."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar

from tracekeep.runtimes.base import APP_DATA, APP_DATA_VARIABLE, Runtime

_OTHER_HOSTS = (
    ".vscode-server/data",
    ".vscode-server-insiders/data",
    ".var/app/com.visualstudio.code/config/Code",
)
_VARIABLES = {
    APP_DATA_VARIABLE: "Code",
    "VSCODE_APPDATA": "Code",
    "VSCODE_PORTABLE": "user-data",
}


class InVsCode(Runtime):
    """A runtime whose home is at `inside` in each editor's folder of data."""

    inside: ClassVar[str]
    # The folders beside `Code` that other editions and editors have.
    editions: ClassVar[tuple[str, ...]] = ("Code - Insiders", "VSCodium")

    def __init_subclass__(cls) -> None:
        cls.home = f"{APP_DATA}/Code/{cls.inside}"
        cls.other_homes = tuple(f"{each}/{cls.inside}" for each in _OTHER_HOSTS)
        cls.home_variables = {name: f"{at}/{cls.inside}" for name, at in _VARIABLES.items() if name}

    def homes(self, user_home: Path, environment: Mapping[str, str]) -> list[Path]:
        moved = (environment.get(name) for name, at in _VARIABLES.items() if at == "Code")
        apps = [os.path.join(user_home, APP_DATA), *map(os.path.expanduser, filter(None, moved))]
        others = (
            os.path.join(at, edition, self.inside) for at in apps for edition in self.editions
        )
        return [*map(Path, filter(os.path.isdir, others)), *super().homes(user_home, environment)]
