import os

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """A scratch home folder, so that no test can read real history."""
    folder = tmp_path / "home"
    folder.mkdir()
    for name in list(os.environ):
        if name.startswith(
            ("TRACEKEEP_", "XDG_", "CLAUDE_", "CODEX_", "PI_", "GEMINI_", "COPILOT_")
        ):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("USERPROFILE", str(folder))
    monkeypatch.setenv("TRACEKEEP_DATA", str(tmp_path / "data"))
    return folder
