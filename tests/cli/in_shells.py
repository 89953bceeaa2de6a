"""Completion in the shells that not every machine has: `make test-shells`."""

import os
import shutil

import pytest
from cli.shells import CASES, completed, installed  # noqa: F401


@pytest.mark.usefixtures("installed")
@pytest.mark.parametrize("shell", ["zsh", "fish"])
def test_tab_completes(shell):
    if not shutil.which(shell) and os.environ.get("CI") != "true":
        pytest.skip(f"{shell} is not installed")
    assert completed(shell, CASES) == list(CASES.values())
