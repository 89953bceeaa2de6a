"""Commands as a line to paste into the user's shell."""

import os
import re
from collections.abc import Callable
from pathlib import PurePath

from tracekeep.control_codes import escape_controls
from tracekeep.errors import InvalidInputError

SHELLS = ("sh", "powershell", "cmd")
_is_bare = re.compile(r"[A-Za-z0-9_/-][A-Za-z0-9_./-]*").fullmatch


def users_shell() -> str:
    if named := PurePath(os.environ.get("SHELL", "")).stem:
        return "powershell" if named in ("pwsh", "powershell") else "sh"
    if os.name != "nt":
        return "sh"
    return "cmd" if "PROMPT" in os.environ else "powershell"  # Only cmd.exe sets it.


def shell_line(folder: str | None, commands: list[list[str]], shell: str) -> str:
    """Enter the folder and run the commands, each only if all went well so far."""
    enter, quote = _DIALECTS[shell]

    def word(text: str) -> str:
        if escape_controls(text) != text or re.search("[\t\n]", text):
            raise InvalidInputError(f"{text!r} cannot be pasted safely. --run needs no shell.")
        return text if _is_bare(text) else quote(text)

    steps = [f"{enter} {word(folder)}"] if folder else []
    steps += [" ".join(map(word, command)) for command in commands]
    if shell == "powershell":  # Windows PowerShell has no &&.
        return "; if ($?) { ".join(steps) + " }" * (len(steps) - 1)
    return " && ".join(steps)


def _for_sh(text: str) -> str:
    """Also right for fish and csh, which read a backslash or a ! even between single quotes."""
    return "'" + re.sub(r"['\\!]", r"'\\\g<0>'", text) + "'"


def _for_powershell(text: str) -> str:
    """It takes typographic quotes for quotes too."""
    return "'" + re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", text) + "'"


def _for_cmd(text: str) -> str:
    if re.search('["%!]', text):
        raise InvalidInputError(f"cmd.exe cannot quote {text!r}. --run needs no shell.")
    return f'"{text}"'


_DIALECTS: dict[str, tuple[str, Callable[[str], str]]] = {
    "sh": ("cd", _for_sh),
    "powershell": ("Set-Location -LiteralPath", _for_powershell),
    "cmd": ("cd /d", _for_cmd),
}
