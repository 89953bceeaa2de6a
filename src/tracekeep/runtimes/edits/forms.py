"""The ways in which a tool's arguments state an edit. A runtime names one for each such tool."""

import re

WRITE = "write"  # A path and the whole text.
REPLACE = "replace"  # A path, and an old and a new text or a list of such pairs.
PATCH = "patch"  # `*** Begin Patch`, a unified diff, or Codex's list of changes.
EDITOR = "editor"  # A `command` that is `create`, `str_replace`, `insert` or `append`.
NOTEBOOK = "notebook"  # A path and the new source of one cell.
REMOVE = "remove"  # A path.
RENAME = "rename"  # A source and a destination.
POWERSHELL = "powershell"
SHELL = "shell"  # A shell script.
JAVASCRIPT = "javascript"  # A script that calls the runtime's other tools.
SCRIPTS = (SHELL, POWERSHELL, JAVASCRIPT)

# The tools of well-known MCP servers, which any runtime may have.
_SERVED = {
    "write_file": WRITE,
    "edit_file": REPLACE,
    "edit_block": REPLACE,
    "move_file": RENAME,
}
_of_file_server = re.compile(r"(?:file_?-?system|desktop[_-]commander)[_.-]+(\w+)$", re.I).search


def owner_of(form: str) -> str:
    """The runtime, if the form is one of its own, named `RUNTIME.NAME`. Else it is empty."""
    return form.rpartition(".")[0]


def of_any_runtime(tool: str | None) -> str | None:
    """The server's name must show that the files are local: GitHub's has such tools too."""
    found = _of_file_server(tool) if tool and len(tool) > len("filesystem") else None
    return _SERVED.get(found[1]) if found else None
