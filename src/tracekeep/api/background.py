"""Work in a process of its own, which yields to all other work and may outlive its parent."""

import subprocess
import sys
from contextlib import suppress

_YIELD = """
import os
if hasattr(os, "nice"):
    os.nice(19)
"""
_COMPILE_RULES = """
from tracekeep.secrets import mask
mask("any text that is long enough")
"""


def start_in_background(program: str, *arguments: str) -> subprocess.Popen[bytes]:
    flags = 0
    if sys.platform == "win32":
        flags = subprocess.IDLE_PRIORITY_CLASS | subprocess.CREATE_NO_WINDOW
    # -P: the working directory may be an agent's project, whose modules are not to be run.
    return subprocess.Popen(
        [sys.executable, "-P", "-c", _YIELD + program, *arguments],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
        creationflags=flags,
    )


def compile_rules_ahead() -> None:
    """For a first sync. A person at a terminal will soon ask something that is masked.

    The rules for secrets take seconds to compile, once on each machine.
    """
    if sys.stderr and sys.stderr.isatty():
        with suppress(OSError):  # The first masked question then compiles them.
            start_in_background(_COMPILE_RULES)
