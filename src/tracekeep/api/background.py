"""Work in a process of its own, which shares neither the interpreter nor standard output."""

import subprocess
import sys
from contextlib import suppress
from typing import Any

_YIELD = """
import os
if hasattr(os, "nice"):
    os.nice(19)
"""
_COMPILE_RULES = """
from tracekeep.secrets import mask
mask("any text that is long enough")
"""


def start_program(program: str, *arguments: str, **options: Any) -> subprocess.Popen[bytes]:
    # -P: the working directory may be an agent's project, whose modules are not to be run.
    return subprocess.Popen(
        [sys.executable, "-P", "-c", program, *arguments],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        **options,
    )


def start_in_background(
    program: str, *arguments: str, detached: bool = True
) -> subprocess.Popen[bytes]:
    """It yields to all other work. If `detached`, its parent's terminal cannot end it."""
    flags = 0
    if sys.platform == "win32":
        flags = subprocess.IDLE_PRIORITY_CLASS | subprocess.CREATE_NO_WINDOW
    options = {"start_new_session": detached, "creationflags": flags}
    return start_program(_YIELD + program, *arguments, **options)


def compile_rules_ahead() -> None:
    """For a first sync. A person at a terminal will soon ask something that is masked.

    The rules for secrets take seconds to compile, once on each machine.
    """
    if sys.stderr and sys.stderr.isatty():
        with suppress(OSError):  # The first masked question then compiles them.
            start_in_background(_COMPILE_RULES)
