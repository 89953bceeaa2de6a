"""Setting this installation up as a server in an MCP client."""

import json
import shlex
import subprocess
import sys

from tracekeep.sync.launch import Launch

# Claude Code's --env takes every word that follows it, so the server's name comes before it.
_ADD = {
    "claude": ["claude", "mcp", "add", "--scope", "user", "tracekeep"],
    "codex": ["codex", "mcp", "add", "tracekeep"],
}


def setup_text(client: str, launch: Launch) -> str:
    """A command line for the user's shell or, for `json`, the entry that other clients read."""
    if client == "json":
        program, *arguments = launch.command
        server = {"command": program, "args": arguments, "env": launch.variables}
        return json.dumps({"mcpServers": {"tracekeep": server}}, indent=2)
    words = list(_ADD[client])
    for name, value in launch.variables.items():
        words += ["--env", f"{name}={value}"]
    join = subprocess.list2cmdline if sys.platform == "win32" else shlex.join
    return join([*words, "--", *launch.command])
