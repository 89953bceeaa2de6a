"""What a command loads, or has prepared, as it starts."""

import os
import subprocess
import sys

import pytest
from builders import Claude
from support.waiting import eventually


def test_help_loads_no_store_runtime_or_rule():
    command = [sys.executable, "-X", "importtime", "-m", "tracekeep", "--help"]
    loaded = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    for package in ("keep.forget", "runtimes", "secrets"):
        assert f" tracekeep.{package}" not in loaded


@pytest.mark.skipif(sys.platform == "win32", reason="it needs a pseudo-terminal")
def test_a_first_sync_on_a_terminal_has_the_scanner_loaded(home, tmp_path):
    """A stand-in notes that, since the real rules take seconds to compile."""
    Claude(1).turn("Go", "Done").write(home)
    (tmp_path / "kingfisher_sdk.py").write_text("open(__file__ + '.loaded', 'w').close()")
    found_in = os.pathsep.join([str(tmp_path), *sys.path])
    ours, theirs = os.openpty()
    with open(ours, "rb"), open(theirs, "wb") as terminal:
        variables = os.environ | {"PYTHONPATH": found_in}
        command = [sys.executable, "-m", "tracekeep", "sync"]
        subprocess.run(command, stdout=terminal, stderr=terminal, env=variables, check=True)
    eventually((tmp_path / "kingfisher_sdk.py.loaded").exists)
