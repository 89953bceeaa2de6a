"""What a service manager or an MCP client must be told to start this installation."""

import os
import sys
from pathlib import Path
from typing import NamedTuple

import tracekeep
from tracekeep.errors import InvalidInputError
from tracekeep.folder import printable
from tracekeep.ledger.signing import keyfile
from tracekeep.ledger.storage.location import is_attached
from tracekeep.runtimes.registry import runtimes


class Launch(NamedTuple):
    command: list[str]
    variables: dict[str, str]


def describe_launch(folder: Path, *arguments: str) -> Launch:
    """It depends on neither the PATH, the variables nor the working folder of what starts it."""
    # -P: Python would import from the working folder, which is a home or an agent's project.
    command = [sys.executable, "-P", "-m", "tracekeep", "--data", str(folder), *arguments]
    variables = _places() | _import_path() | (_database() if is_attached(folder) else {})
    for text in (*command, *variables.values()):
        if printable(text) != text:
            raise InvalidInputError(
                f"{printable(text)} is not UTF-8, so a configuration file cannot name it"
            )
    return Launch(command, variables)


def _places() -> dict[str, str]:
    """The variables that say where runtimes keep their files, and the ledger its key and state."""
    installed = runtimes().values()
    paths = [name for runtime in installed for name in runtime.home_variables]
    paths += [keyfile.VARIABLE, "XDG_STATE_HOME"]
    names = [name for runtime in installed for name in runtime.variables()]
    return {
        name: os.path.abspath(os.path.expanduser(value)) if name in paths else value
        for name in (*names, *paths)
        if (value := os.environ.get(name))
    }


def _import_path() -> dict[str, str]:
    """PYTHONPATH, if that is how tracekeep was found. An empty entry is the working folder."""
    entries = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    folders = list(map(os.path.abspath, entries))
    is_needed = str(Path(tracekeep.__file__).parents[1]) in folders
    return {"PYTHONPATH": os.pathsep.join(folders)} if is_needed else {}


def _database() -> dict[str, str]:
    """libpq's variables, except passwords: the result is printed, and kept in readable files."""
    names = (name for name in os.environ if name.startswith("PG") and "PASSWORD" not in name)
    return {name: os.environ[name] for name in names}
