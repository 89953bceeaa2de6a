"""Pressing Tab in real shells."""

import os
import shlex
import subprocess
import sys
from contextlib import suppress

import pytest
from builders import Claude
from make_history import make_history

SET_UP = {
    "bash": (["bash", "--norc", "-i"], 'eval "$(tracekeep completion bash)"'),
    "zsh": (
        ["zsh", "-fi"],
        'bindkey -e; autoload compinit; compinit -uD; eval "$(tracekeep completion zsh)"',
    ),
}
# What is typed before Tab -> the last argument afterwards.
CASES = {
    "sess": "sessions",
    "show 8a6": "8a6945b5",
    "usage --project bil": "billing",
    "usage --project My": "My shop",
    "stats --runtime cod": "codex",
    "sql file-h": "file-history",
    "export --format mark": "markdown",
    "search x --substr": "--substring",
}


@pytest.fixture
def installed(synced, home, tmp_path, monkeypatch):
    make_history(home)
    synced(Claude("spaced", "/work/My shop").turn("Go", "Done"))
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)
    monkeypatch.setenv("TERM", "vt100")
    monkeypatch.chdir(tmp_path)


def completed(shell, lines):
    if shell == "fish":
        asks = (f"complete -C {shlex.quote('tracekeep ' + line)}" for line in lines)
        script = "; ".join(["tracekeep completion fish | source", *asks])
        printed = subprocess.check_output(
            ["fish", "--no-config", "-c", script], text=True, timeout=120
        )
        return [line.partition("\t")[0] for line in printed.splitlines()]
    command, set_up = SET_UP[shell]
    ours, theirs = os.openpty()
    with subprocess.Popen(
        command, stdin=theirs, stdout=theirs, stderr=theirs, start_new_session=True
    ):
        os.close(theirs)
        _type(
            ours,
            f"PS1='ready''>'; {set_up}; last() {{ shift $(($# - 1)); echo \"$1\" >> completed; }}\n",
        )
        for line in lines:
            _type(ours, f"tracekeep {line}\t\x01last \n")  # Ctrl-A goes to the start of the line.
        _type(ours, "exit\n")
        os.close(ours)
    with open("completed") as file:
        return file.read().splitlines()


def _type(terminal, keys):
    """Return at the next prompt, or when the shell has ended."""
    os.write(terminal, keys.encode())
    seen = b""
    with suppress(OSError):
        while b"ready>" not in seen.partition(b"\n")[2] and (more := os.read(terminal, 4096)):
            seen += more
