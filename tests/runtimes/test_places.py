"""Where each runtime keeps its files, and files that were taken from there."""

import json
import sys
from pathlib import Path

import pytest
from builders import Antigravity, Claude, Codex, Copilot, Cursor, Gemini, OpenCode, Pi
from support.queries import column

from tracekeep.runtimes.registry import runtimes

XCODE = "Library/Developer/Xcode/CodingAssistant"


def write_to(folder, builder, tmp_path):
    """A Session in a home of the runtime's that is at this folder."""
    trace = builder(1).turn("Go", "Done")
    trace.write(tmp_path / "staged")
    folder.parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / "staged" / runtimes()[trace.runtime].home).rename(folder)
    return trace


def found(history):
    history.sync()
    return column(history, "SELECT native_id FROM sessions")


@pytest.mark.parametrize(
    ("builder", "variable", "inside"),
    [
        (Claude, "XDG_CONFIG_HOME", "claude"),
        (Copilot, "COPILOT_HOME", ""),
        (Copilot, "XDG_STATE_HOME", ".copilot"),
        (Cursor, "CURSOR_DATA_DIR", ""),
        (Gemini, "GEMINI_CLI_HOME", ".gemini"),
        (OpenCode, "XDG_DATA_HOME", "opencode"),
    ],
)
def test_a_variable_moves_the_home(builder, variable, inside, history, home, tmp_path, monkeypatch):
    trace = write_to(home / "moved" / inside, builder, tmp_path)
    monkeypatch.setenv(variable, "~/moved")
    assert found(history) == [trace.id]


@pytest.mark.parametrize("folder", [".gemini/antigravity", ".gemini/antigravity-ide"])
def test_antigravitys_app_and_editor_are_found(folder, history, home, tmp_path):
    trace = write_to(home / folder, Antigravity, tmp_path)
    assert found(history) == [trace.id]


@pytest.mark.parametrize(
    ("name", "folder"),
    [
        ("claude", f"{XCODE}/ClaudeAgentConfig/projects"),
        ("codex", f"{XCODE}/codex/sessions"),
        ("gemini", ".cache/.gemini/tmp"),
    ],
)
def test_some_homes_are_on_macos_alone(name, folder, home, monkeypatch):
    runtime = runtimes()[name]
    for platform in ("darwin", "linux", "win32"):
        with monkeypatch.context() as patched:
            patched.setattr(sys, "platform", platform)
            places = runtime.places(home, {})
        assert (home / folder in places) == (platform == "darwin")


@pytest.mark.parametrize("settings", ['{"sessionDir": "~/talks"}', "{", "[]", '{"sessionDir": 1}'])
def test_pis_settings_may_name_its_folder(settings, history, home):
    trace = Pi(1).turn("Go", "Done")
    trace.write(home / "talks")
    (home / ".pi/agent").mkdir(parents=True)
    (home / ".pi/agent/settings.json").write_text(settings)
    assert found(history) == [trace.id] * ("talks" in settings)


def test_a_variable_that_names_an_unknown_user_stops_nothing(history, home, monkeypatch):
    monkeypatch.setenv("CODEX_HOME", "~no-such-user/codex")
    (trace := Codex(1).turn("Go", "Done")).write(home)
    assert found(history) == [trace.id]


@pytest.mark.parametrize(
    ("builder", "directory", "folder"),
    [
        (Claude, r"C:\Users\me\my app", "C--Users-me-my-app"),
        (Claude, "/work/😀", "-work---"),
        (Claude, "/tmp" + f"/{'d' * 60}" * 5, "-tmp" + f"-{'d' * 60}" * 3 + f"-{'d' * 12}-wqr9t3"),
        (Pi, r"C:\Users\me", "--C--Users-me--"),
        (Pi, r"\\server\share", "---server-share--"),
    ],
)
def test_a_copy_is_restored_to_its_projects_folder(builder, directory, folder, history, tmp_path):
    (tmp_path / "copy.jsonl").write_bytes(builder(1, directory).turn("Go", "Done").data())
    history.sync(tmp_path / "copy.jsonl")
    (file,) = history.restore(all=True, to=tmp_path / "out").written
    assert Path(file.path).parent.name == folder


@pytest.mark.parametrize(
    ("builder", "advice"), [(Cursor, "ID.jsonl"), (Antigravity, "ID/.system_generated/logs")]
)
def test_a_renamed_file_gets_advice(builder, advice, history, tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/chat.jsonl").write_bytes(builder(1).turn("Go", "Done").data())
    alike = {"role": "user", "message": {"content": [{"text": "Some data set's"}]}}
    (tmp_path / "in/other.jsonl").write_text(json.dumps(alike) + "\n")
    chat, other = sorted(history.sync(tmp_path / "in").skipped, key=lambda each: each.path)
    assert advice in chat.problem and other.problem == "not a trace of a known runtime"


def test_a_second_download_of_a_cursor_file_is_a_copy(history, home):
    path = (trace := Cursor(1).turn("Go", "Done")).write(home)
    path.with_stem(f"{trace.id} (1)").write_bytes(trace.data())
    assert found(history) == [trace.id]
