import itertools
import os
import tempfile

import pytest
from builders import (
    Antigravity,
    Claude,
    ClaudeStream,
    Codex,
    Copilot,
    Cursor,
    Gemini,
    OpenCode,
    Pi,
)
from support.parquet import Parquet, check_ids, facts
from support.queries import column

from tracekeep import History


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    """Also keeps the tests from any cluster or cloud that this machine knows of."""
    for name in list(os.environ):
        if name.startswith(("RAY_", "AWS_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    (folder := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def fleet(tmp_path):
    """Several machines' traces, with every kind of relative on another machine."""
    folder = tmp_path / "fleet"
    for kind in (Claude, Codex, Pi, OpenCode):
        parent = kind(1).turn("alpha", "a", "ls")
        fork = parent.fork(2).turn("beta", "b")
        fork.fork(3).turn("gamma", "c").write(folder / "a")
        parent.write(folder / "b")
        fork.write(folder / "c")
    for kind in (Antigravity, ClaudeStream, Copilot, Cursor, Gemini):
        kind(4).turn("alone", "yes", "make", "broken", 2).write(folder / "b")
    # Subagents away from their parents, and strangers that gave theirs one id.
    for seed in (5, 6):
        launcher = Claude(seed).ask("split the work")
        launcher.delegate("count", "three", agent_id="a1b2c3d").answer("three").write(folder / "a")
        launcher.answer("done").write(folder / "d")
    # An early copy, an exact one, and two files of one Session that went separate ways.
    grown, other = Codex(7).turn("first", "1"), Pi(8).turn("first", "1")
    grown.write(folder / "a")
    grown.turn("second", "2").write(folder / "c")
    grown.write(folder / "d")
    other.turn("left", "l").write(folder / "a")
    (other := Pi(8).turn("first", "1")).random.seed(9)
    other.turn("right", "r").write(folder / "d")
    for machine in "ad":  # It names no Session.
        (folder / machine / ".codex").mkdir(exist_ok=True)
        (folder / machine / ".codex/session_index.jsonl").write_text('{"id":"x"}\n')
    return folder


@pytest.fixture
def like_a_sync(tmp_path):
    """Check that an output has the rows of a fresh sync on one machine, up to ids."""
    numbers = itertools.count()

    def check(folder, out):
        parquet = Parquet(out)
        check_ids(parquet)
        assert set(column(parquet, "SELECT origin FROM sources")) <= {str(folder)}
        with History(tmp_path / f"single{next(numbers)}") as history:
            history.sync(folder)
            assert facts(parquet) == facts(history)
        return parquet

    return check
