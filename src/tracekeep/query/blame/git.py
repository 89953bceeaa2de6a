"""Running the user's git, so that it writes nothing and starts no program that a config names."""

import os
import shutil
import subprocess
from pathlib import Path

from tracekeep.errors import InvalidInputError, NotFoundError

_SETTINGS = (
    "core.fsmonitor=",
    f"core.hooksPath={os.devnull}",
    "core.quotePath=true",
    "core.bigFileThreshold=512m",  # Git's default. A larger file is taken as binary.
    "protocol.allow=never",
    "log.showSignature=false",
    "color.ui=false",
)
_ENVIRONMENT = {
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_ALLOW_PROTOCOL": "",  # Stops the same fetch in a git that lacks the setting above.
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_LITERAL_PATHSPECS": "1",
    "LC_ALL": "C",
}
# The user's other variables could name another repository, as they do inside a hook.
_KEPT_VARIABLES = ("GIT_CONFIG_", "GIT_CEILING_", "GIT_DISCOVERY_", "GIT_EXEC_PATH")


class Git:
    def __init__(self, folder: Path) -> None:
        program = shutil.which("git")
        # Windows looks in the current folder first, where a repository could have put one.
        if program is None or not os.path.isabs(program):
            raise NotFoundError("blame needs git, and there is none on the PATH")
        self.folder, self._program, self._settings = folder, program, list(_SETTINGS)
        self._environment = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("GIT_") or name.startswith(_KEPT_VARIABLES)
        } | _ENVIRONMENT
        listed = os.fsdecode(self.run("config", "--list", "-z")).split("\0")
        self.config = [(name, value) for name, _, value in (e.partition("\n") for e in listed)]
        # Comparing a working file with a commit would pass it through these programs.
        for driver in {n.rpartition(".")[0] for n, _ in self.config if n.startswith("filter.")}:
            if "=" in driver:
                raise InvalidInputError(f"git's {driver!r} cannot be switched off: rename it")
            self._settings += [f"{driver}.clean=", f"{driver}.process=", f"{driver}.required=false"]

    def run(self, *arguments: str, given: str = "") -> bytes:
        settings = [word for setting in self._settings for word in ("-c", setting)]
        try:
            done = subprocess.run(
                [self._program, "--no-pager", *settings, *arguments],
                cwd=self.folder,
                env=self._environment,
                input=os.fsencode(given),
                capture_output=True,
                check=False,
            )
        except (OSError, ValueError) as error:
            raise InvalidInputError(f"cannot run git in {self.folder}: {error}") from error
        if done.returncode:
            said = " ".join(done.stderr.decode(errors="replace").split()).removeprefix("fatal: ")
            if "promisor" in said or "lazy fetch" in said:
                said = "this is a partial clone that lacks old versions, and blame never fetches"
            raise InvalidInputError(f"git {arguments[0]} failed in {self.folder}: {said}")
        return done.stdout

    def lines(self, *arguments: str, given: str = "") -> list[str]:
        return os.fsdecode(self.run(*arguments, given=given)).split("\n")[:-1]
