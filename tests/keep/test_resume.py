import json
import os
import shutil
import subprocess
import sys

import pytest
from builders import Antigravity, Claude, Codex, Copilot, Cursor, Gemini, OpenCode, OpenCode2, Pi

from tracekeep import History, InvalidInputError, NotFoundError

posix = pytest.mark.skipif(os.name == "nt", reason="the stand-in programs are scripts")


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "it's a $(shop); `ok` \\ 100%!" if os.name != "nt" else tmp_path / "a shop"
    folder.mkdir()
    return str(folder)


@pytest.fixture
def calls(tmp_path, monkeypatch):
    """Put stand-ins for the runtimes on PATH. Each notes its folder and arguments."""
    log, programs = tmp_path / "calls", tmp_path / "bin"
    programs.mkdir()
    for name in ("claude", "opencode"):
        (programs / name).write_text(
            f"#!{sys.executable}\nimport json, os, sys\n"
            f"print(json.dumps([os.getcwd(), *sys.argv[1:]]), file=open({str(log)!r}, 'a'))\n"
            "sys.exit(0 if 'import' in sys.argv else 7)"
        )
        (programs / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(programs), prepend=os.pathsep)
    return lambda: [json.loads(line) for line in log.read_text().splitlines()]


@pytest.mark.parametrize(
    ("kind", "command"),
    [
        (Claude, "claude --resume"),
        (Codex, "codex resume"),
        (Pi, "pi --session"),
        (Gemini, "gemini --resume"),
        (Copilot, "copilot --resume"),
        (Cursor, "cursor-agent --resume"),
        (Antigravity, "agy --conversation"),
        (OpenCode, "opencode --session"),
    ],
)
def test_each_runtime_has_its_command(kind, command, synced):
    trace = kind(1).turn("Go", "Done")
    plan = synced(trace).resume(trace.id)
    assert (plan.command, plan.first, plan.restored) == ([*command.split(), trace.id], [], [])


@posix
def test_the_line_and_run_both_start_it_in_its_folder(synced, project, calls, cli):
    trace = Claude(1, project).turn("Go", "Done")
    synced(trace)
    line = cli("resume", "last", "--shell", "sh").stdout
    shells = list(filter(shutil.which, ("sh", "bash")))
    for shell in shells:
        assert subprocess.run([shell, "-c", line], check=False).returncode == 7
    cli("resume", trace.id[:8], "--run", code=7)
    assert calls() == [[project, "--resume", trace.id]] * (len(shells) + 1)


@posix
def test_other_shells_get_their_own_quoting(synced, cli):
    trace, odd = Claude(1, "/a b/it\u2019s $x").turn("Go", "Done"), Claude(2, "/a%PATH%\n").ask("a")
    synced(trace, odd)
    assert cli("resume", trace.id, "--shell", "powershell").stdout == (
        "Set-Location -LiteralPath '/a b/it\u2019\u2019s $x'; "
        f"if ($?) {{ claude --resume {trace.id} }}\n"
    )
    assert cli("resume", trace.id, "--shell", "cmd").stdout.startswith('cd /d "/a b/it')
    assert "cannot be pasted" in cli("resume", odd.id, code=1).stderr


def test_deleted_files_come_back_where_the_runtime_now_looks(synced, home, tmp_path, monkeypatch):
    trace = Claude(1).ask("Go")
    helper = trace.delegate("Look", "Seen").answer("Seen")
    history = synced(trace, helper)
    shutil.rmtree(home / ".claude")
    plan = history.resume(helper.id)
    assert plan.command[-1] == trace.id and "is a subagent" in plan.notes[0]
    assert (home / trace.place()).read_bytes() == trace.data() and len(plan.restored) >= 2
    assert history.resume(trace.id).restored == []
    shutil.rmtree(home / ".claude")
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path / "moved"))
    history.resume(trace.id)
    assert not (home / ".claude").exists()
    assert [path.read_bytes() for path in tmp_path.glob("moved/projects/*/*.jsonl")] == [
        trace.data()
    ]


@posix
@pytest.mark.parametrize(
    ("kind", "verb"), [(OpenCode, ["import"]), (OpenCode2, ["session", "import"])]
)
def test_opencode_imports_what_it_deleted(kind, verb, synced, home, project, calls):
    trace = kind(1, project).turn("Go", "Done")
    history = synced(trace)
    shutil.rmtree(home / ".local/share/opencode")
    assert history.resume(trace.id, run=True).exit_code == 7
    export = str(home / f".local/share/opencode/exports/{trace.id}.json")
    assert calls() == [[project, *verb, export], [project, "--session", trace.id]]


def test_what_is_missing_is_named(synced, cli, monkeypatch, tmp_path):
    trace = Claude(1, str(tmp_path / "gone")).turn("Go", "Done")
    synced(trace)
    monkeypatch.setenv("PATH", str(tmp_path))
    for said in (cli("resume", trace.id), cli("resume", trace.id, "--run", code=1)):
        assert "gone is not on this machine" in said.stderr
        assert "claude is not installed" in said.stderr


@posix
def test_no_program_of_the_current_folder_is_run(synced, calls, cli, monkeypatch, tmp_path):
    synced(Claude(1, str(tmp_path / "bin")).turn("Go", "Done"))
    monkeypatch.chdir(tmp_path / "bin")
    monkeypatch.setenv("PATH", os.curdir, prepend=os.pathsep)  # As Windows has it.
    assert "in place of the installed" in cli("resume", "last", "--run", code=1).stderr
    assert not (tmp_path / "calls").exists()


def test_what_cannot_be_resumed_says_why(synced, tmp_path):
    option, parent = Pi(1, id="--yolo").turn("Go", "Done"), Claude(2).ask("Go")
    orphan, plain = parent.delegate("Look", "Seen").answer("Seen"), Claude(3).turn("Go", "Done")
    history = synced(option, orphan, plain)
    with pytest.raises(InvalidInputError, match="no id to pass"):
        history.resume("--yolo")
    with pytest.raises(NotFoundError, match="which is not kept"):
        history.resume(orphan.id)
    history.backup(tmp_path / "backup")
    shutil.rmtree(tmp_path / "home/.claude")
    with History(tmp_path / "team") as team:
        team.import_archive(tmp_path / "backup", origin="ada")
        with pytest.raises(InvalidInputError, match="imported from ada"):
            team.resume(plain.id)
        team.restore(plain.id, to=tmp_path / "home")
        team.sync()
        assert team.resume(plain.id).command[-1] == plain.id


@posix
@pytest.mark.parametrize("name", ["作業\u3000用", "9\u202fAM", "a\u00a0b", "a\u200cb"])
def test_a_folder_with_another_scripts_spaces_is_quoted(name, synced, tmp_path, calls, cli):
    (folder := tmp_path / name).mkdir()
    synced(trace := Claude(1, str(folder)).turn("Go", "Done"))
    subprocess.run(["sh", "-c", cli("resume", "last", "--shell", "sh").stdout], check=False)
    assert calls() == [[str(folder), "--resume", trace.id]]


@posix
@pytest.mark.parametrize("code", "\t\r\n\x1b\x9b\u202e")
def test_a_folder_with_a_control_code_is_never_printed_to_paste(code, synced, cli):
    synced(Claude(1, f"/a{code}b").turn("Go", "Done"))
    assert "cannot be pasted" in cli("resume", "last", code=1).stderr
