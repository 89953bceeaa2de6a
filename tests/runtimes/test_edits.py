import json
import random
import shutil
import subprocess
from contextlib import closing

import pytest
from builders import Antigravity, Claude, Codex, Copilot, Cursor, Gemini, OpenCode, Pi
from support.queries import column, rows
from support.remains import files_holding

from tracekeep import History
from tracekeep.model.edits import Edit, Replacement
from tracekeep.query.connection import IndexReader
from tracekeep.query.edits import read_edits
from tracekeep.runtimes.edits.reading import edits_in

EDITS = (
    "SELECT file, kind, lines_added, lines_removed, outcome FROM edits ORDER BY item_id, position"
)
COMMITS = "SELECT hash, branch, subject, action FROM commits ORDER BY item_id"
PATCH = """*** Begin Patch
*** Add File: new.py
+one
+two
*** Update File: a.py
*** Move to: b.py
@@ def total():
 kept
-old
+new
*** Delete File: gone.py
*** End Patch"""
DIFF = "--- a/a.py\n+++ b/a.py\n@@ -1,2 +1,2 @@\n kept\n-old\n+new\n"
WRITE = "cat > a.py <<'EOF'\nx = 1\nEOF"


def shell(script, folder="/p"):
    return edits_in("shell", None, script, folder)


def begun(builder=Claude):
    return builder(1, cwd="/p").ask("Work.")


def test_tools_edits_have_kinds_counts_and_outcomes(synced):
    trace = begun().use("Write", "File created successfully", file_path="/p/a.py", content="a\nb\n")
    trace.use("Edit", "ok", file_path="/p/a.py", old_string="a\nb", new_string="a\nc\nd\nb")
    trace.use("Edit", "Not found", True, file_path="a.py", old_string="z", new_string="y")
    trace.use("Write", "ok", file_path="/p/a.py", content="e\n").use("TodoWrite", "ok", todos=[])
    refusal = "The user doesn't want to proceed with this tool use. The tool use was rejected"
    trace.use("Write", refusal, True, file_path="/p/no.py", content="f\n")
    trace.reply(
        {
            "type": "tool_use",
            "id": "last",
            "name": "Write",
            "input": {"file_path": "/p/last.py", "content": "g"},
        }
    )
    assert rows(synced(trace), EDITS) == [
        ("/p/a.py", "create", 2, 0, "succeeded"),
        ("/p/a.py", "change", 2, 0, "succeeded"),
        ("/p/a.py", "change", 1, 1, "failed"),
        ("/p/a.py", "change", 1, None, "succeeded"),
        ("/p/no.py", "create", 1, 0, "refused"),
        ("/p/last.py", "create", 1, 0, "unknown"),
    ]


@pytest.mark.parametrize(
    "builder", [Claude, Codex, Pi, Gemini, Copilot, OpenCode, Antigravity, Cursor]
)
def test_every_runtimes_shell_makes_edits(synced, builder):
    trace = begun(builder).run(WRITE.replace("a.py", "/p/a.py")).answer("Done.")
    outcome = "unknown" if builder is Cursor else "succeeded"
    assert rows(synced(trace), EDITS) == [("/p/a.py", "create", 1, 0, outcome)]


@pytest.mark.parametrize(
    "script",
    [
        "cat > a <<'EOF'\n$x `y` \\n\n\n  EOF\nEOF\n",
        'cat <<"END" >a && cat >> a <<B\none\nEND\n\\$two \\\nthree\nB',
        "mkdir d && cd d && tee a b <<-EOF >/dev/null\n\tone\n\tEOF\ncd ..; echo 'x  y' z > c",
        "mkdir d; (cd d; printf '%s\\n' one two > a); cat <<EOF | tee -a b\n# (it's\nEOF",
        'F="a b"; cat > "$F" <<< "text" # > no\nbash -c "echo -n in > c" 2>&1',
        "echo \"$(cat <<'EOF'\nit's ) here\nEOF\n)\" > a; echo 'cat > no <<EOF' >&2",
    ],
)
def test_written_text_is_what_bash_writes(script, tmp_path):
    expected = {}
    for edit in shell(script, "."):
        assert edit.exact
        expected[edit.path] = (expected.get(edit.path, "") if edit.appends else "") + edit.text
    place = tmp_path / "run"
    place.mkdir()
    subprocess.run([shutil.which("bash"), "-c", script], cwd=place, check=True, capture_output=True)
    files = [each for each in place.rglob("*") if each.is_file()]
    assert expected == {each.relative_to(place).as_posix(): each.read_text() for each in files}


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("cat > a <<EOF\n$HOME\nEOF", [("/p/a", "create", False)]),
        (f"cd ../q && git apply <<'EOF'\n{DIFF}EOF", [("/q/a.py", "change", True)]),
        (f"git -C q apply --check <<'EOF'\n{DIFF}EOF", []),
        (f"patch -p0 -d q <<'EOF'\n{DIFF}EOF", [("/p/q/b/a.py", "change", True)]),
        (
            f"cat > /tmp/d <<'EOF'\n{DIFF}EOF\npatch -p1 < /tmp/d",
            [("/tmp/d", "create", True), ("/p/a.py", "change", True)],
        ),
        (f"python - <<'EOF'\n{PATCH}\nEOF", []),
        ("sed -i '' -e s/a/b/ a; sed -n 1p b; make > log", [("/p/a", "change", False)]),
        (
            "git mv a.py d/; rm b *.o $x; rm -r c",
            [("/p/a.py", "move", True), ("/p/b", "delete", True), ("/p/c", "delete", True)],
        ),
        ('cd "$(mktemp -d)"; echo 1 > a', [("$(mktemp -d)/a", "create", True)]),
    ],
)
def test_scripts(script, expected):
    assert [(each.path, each.kind, each.exact) for each in shell(script)] == expected


@pytest.mark.parametrize(
    ("script", "output", "exit_code", "outcome"),
    [
        (f"{WRITE}\npytest", "1 failed", 1, "succeeded"),
        (f"{WRITE}\nls", "bash: a.py: Permission denied", 0, "failed"),
        (WRITE, "", 1, "failed"),
        (f"make && {WRITE}\nls", "", 0, "unknown"),
        (f"make && {WRITE}", "", 0, "succeeded"),
        (f"if make; then {WRITE}\nfi", "", 0, "unknown"),
        (f"f() {{ {WRITE}\n}}", "", 0, "unknown"),
        (f"git apply <<'EOF'\n{DIFF}EOF\nls", "error: patch failed: a.py:1", 0, "failed"),
        (f"patch -p1 <<'EOF' && make\n{DIFF}EOF", "patching file a.py\nError", 2, "succeeded"),
    ],
)
def test_a_scripts_status_is_not_its_edits(synced, script, output, exit_code, outcome):
    history = synced(begun().run(script, output, exit_code))
    assert column(history, "SELECT outcome FROM edits") == [outcome]


def test_paths_of_windows():
    assert (
        edits_in("write", {"path": "src\\a.py", "content": ""}, None, "c:\\p")[0].path
        == "C:/p/src/a.py"
    )
    assert shell("cd /d/q && echo 1 > a", "C:\\p")[0].path == "D:/q/a"
    script = "@'\none\n'@ | Set-Content -Encoding utf8 -Path .\\src\\a.py"
    assert edits_in("powershell", None, script, "C:\\p") == [
        Edit("C:/p/src/a.py", "create", text="one\n", exact=False)
    ]


@pytest.mark.parametrize("reported", [False, True])
def test_a_patch_in_javascript_counts_once(synced, reported):
    trace = begun(Codex)
    script = f"const patch = {json.dumps(PATCH)};\ntext(await tools.apply_patch(patch));"
    trace.item("custom_tool_call", name="exec", call_id="c", input=script)
    if reported:
        changes = {"/p/new.py": {"type": "add", "content": "one\ntwo\n"}}
        trace.event("patch_apply_end", call_id="exec-1", success=True, changes=changes)
    trace.item("custom_tool_call_output", call_id="c", output="{}")
    assert sorted(rows(synced(trace), EDITS)) == [
        ("/p/a.py", "move", 1, 1, "succeeded"),
        ("/p/gone.py", "delete", 0, None, "succeeded"),
        ("/p/new.py", "create", 2, 0, "succeeded"),
    ]


@pytest.mark.parametrize(
    ("script", "output", "expected"),
    [
        ("git commit -m A && git push", "[x (root-commit) 1111111] A", ("x", "A", "commit")),
        ("git -C q commit --amend --no-edit", "[x 1111111] A", ("x", "A", "amend")),
        ("git cherry-pick 2222222", "[detached HEAD 1111111] A", (None, "A", "cherry-pick")),
        ("git commit -qm A && git log --oneline", "1111111 A\n2222222 B", (None, "A", "commit")),
        ("git commit -qm A && git rev-parse --short HEAD", "1111111", (None, "A", "commit")),
        (
            "git log -1 --oneline && git commit -qm A && git log -1 --oneline",
            "2222222 B\n1111111 A",
            (None, "A", "commit"),
        ),
        (
            "git merge y && git log -1",
            "Merge made by the 'ort' strategy.\ncommit 1111111 (HEAD -> x)\nAuthor: Z\n\n    A",
            ("x", "A", "merge"),
        ),
        ("git merge y && git log -1 --oneline", "Fast-forward\n1111111 A", None),
        ("git commit -qm A; git log -1 --oneline", "hook failed\n1111111 B", None),
        ("git commit -qm A; git rev-parse HEAD", "hook failed\n1111111", None),
        ("git commit -qm A && git rev-parse HEAD~1", "1111111", None),
        ("git commit -m A; cat log", "nothing to commit\n[x 1111111] B", None),
        ("echo 'git commit'; cat log", "[x 1111111] A", None),
    ],
)
def test_commits_are_those_that_were_made(synced, script, output, expected):
    made = [("1111111", *expected)] if expected else []
    assert rows(synced(begun().run(script, output)), COMMITS) == made


def test_reading_line_by_line_finds_a_commit_that_ends_later(synced):
    trace = begun(Codex).run(f"apply_patch <<'EOF'\n{PATCH}\nEOF").run("echo 1 > new.py")
    for name, arguments, output in [
        (
            "exec_command",
            {"cmd": "git commit -m A"},
            "Process running with session ID 7\nOutput:\nlint",
        ),
        ("write_stdin", {"session_id": 8}, "Process exited with code 0\nOutput:\n[x 2222222] A"),
        ("write_stdin", {"session_id": 7}, "Process exited with code 0\nOutput:\n[x 1111111] A"),
    ]:
        call = trace.new_id()
        trace.item("function_call", name=name, call_id=call, arguments=json.dumps(arguments))
        trace.item("function_call_output", call_id=call, output=f"Chunk ID: 1\n{output}")
    lines = trace.lines
    for count in range(1, len(lines) + 1):
        trace.lines = lines[:count]
        history = synced(trace)
    in_pieces = rows(history, "SELECT * FROM edits"), rows(history, "SELECT * FROM commits")
    assert rows(history, COMMITS) == [("1111111", "x", "A", "commit")]
    assert [kind for _, kind, *_ in rows(history, EDITS)] == ["create", "move", "delete", "change"]
    history.rebuild()
    assert (
        rows(history, "SELECT * FROM edits"),
        rows(history, "SELECT * FROM commits"),
    ) == in_pieces


def test_sessions_tell_writers_from_readers(synced, cli):
    writer, reader = begun().run(WRITE), Claude(2, cwd="/p").ask("Look.")
    reader.use("Read", "x = 1", file_path="/p/a.py")
    failer = Claude(3, cwd="/p").ask("Try.").run(WRITE, "", 1)
    history = synced(writer, reader, failer, fork := writer.fork(4).turn("More.", "No."))
    uses = {each.native_id: each.file_use for each in history.sessions(file="a.py").sessions}
    assert uses == {writer.id: "wrote", reader.id: "read", failer.id: "tried", fork.id: "inherited"}
    assert "wrote" in cli("sessions", "--file", "p/a.py").stdout


def test_a_replacement_counts_the_fewest_lines():
    chance = random.Random(1)
    for _ in range(300):
        old, new = (chance.choices("abc", k=chance.randrange(9)) for _ in "12")
        longest = [0] * (len(old) + 1)
        for line in new:
            before = longest[:]
            for at, other in enumerate(old):
                longest[at + 1] = max(before[at + 1], longest[at], before[at] + (line == other))
        edit = Edit("a", replacements=[Replacement("\n".join(old), "\n".join(new))])
        assert edit.line_counts() == (len(new) - longest[-1], len(old) - longest[-1])


def test_no_script_or_arguments_are_a_fault():
    chance = random.Random(1)
    pieces = [
        *"\n\n'\"`\\(){}|&;<>$-%",
        WRITE,
        PATCH,
        DIFF,
        "<<",
        "$(",
        "@'\n",
        "@@",
        "tools.",
        "cmd:",
    ]
    pieces += [
        "git",
        "apply",
        "patch",
        "apply_patch",
        "commit",
        "-m",
        "-C",
        "sed",
        "-i",
        "printf",
        "echo",
        "mv",
        "cp",
        "cd",
        "if",
        "fi",
    ]
    values = [None, 1, "", "a", PATCH, [], [{}], [1], {"type": []}, {"update": 1}, "insert"]
    names = [
        "path",
        "content",
        "edits",
        "old_string",
        "command",
        "input",
        "mode",
        "insert_line",
        "source",
        "a",
    ]
    for _ in range(3000):
        script = chance.choice(" \n").join(chance.choices(pieces, k=chance.randrange(12)))
        arguments = {name: chance.choice(values) for name in chance.sample(names, 4)}
        for form in [
            "shell",
            "powershell",
            "javascript",
            "write",
            "replace",
            "patch",
            "editor",
            "notebook",
        ]:
            assert all(each.path for each in edits_in(form, arguments, script, "/p"))


@pytest.mark.parametrize(
    ("form", "arguments", "expected"),
    [
        (
            "replace",
            {"path": "a", "edits": [{"oldText": "x", "newText": "y", "replace_all": True}]},
            [Edit("a", replacements=[Replacement("x", "y", True)])],
        ),
        ("replace", {"path": "a", "old_str": "", "new_str": "y"}, [Edit("a", "create", text="y")]),
        ("editor", {"command": "view", "path": "a"}, []),
        ("patch", [{"path": "a", "kind": "update"}], [Edit("a", exact=False)]),
        (
            "write",
            {"TargetFile": "a", "CodeContent": "x\n<truncated 9 bytes>"},
            [Edit("a", "create", exact=False)],
        ),
    ],
)
def test_arguments(form, arguments, expected):
    assert edits_in(form, arguments, None, None) == expected


def test_a_secret_in_a_path_or_subject_is_masked_and_forgotten(synced):
    secret = "vT7qLm2xRw9zKp"
    trace = begun().run("cat settings", f"DB_PASSWORD={secret}").run(f"mv {secret}.a {secret}.b")
    history = synced(trace.run("git commit -a", f"[{secret} 1111111] {secret}"))
    with History(masked=True) as masked:
        shown = str([rows(masked, f"SELECT * FROM {name}") for name in ("edits", "commits")])
    assert shown.count("[masked:") == 4 and secret not in shown
    history.forget(secret=secret)
    history.close()
    assert not files_holding(history.folder, secret) | files_holding(history.folder, secret.lower())


def test_content_is_read_again_from_the_item(synced):
    history = synced(begun().run(f"cd src\n{WRITE}"))
    with closing(IndexReader(history.folder)) as db:
        found = read_edits(db, column(history, "SELECT item_id FROM edits")[0])
    assert found == {0: Edit("/p/src/a.py", "create", text="x = 1\n")}


def test_cursors_file_tools(synced):
    trace = begun(Cursor)
    for name, arguments in (
        ("Write", {"path": "/p/a.py", "contents": "a\n"}),
        ("StrReplace", {"path": "/p/a.py", "old_string": "a", "new_string": "b\nc"}),
        ("Delete", {"path": "/p/a.py"}),
        ("ApplyPatch", "*** Begin Patch\n*** Add File: /p/b.py\n+b\n*** End Patch"),
    ):
        trace.message("assistant", type="tool_use", name=name, input=arguments)
    assert [row[:3] for row in rows(synced(trace), EDITS)] == [
        ("/p/a.py", "create", 1),
        ("/p/a.py", "change", 2),
        ("/p/a.py", "delete", 0),
        ("/p/b.py", "create", 1),
    ]


def test_copilots_file_tools(synced):
    trace = begun(Copilot)
    for name, arguments in (
        ("create", {"path": "/p/a.py", "file_text": "a\n"}),
        ("edit", {"path": "/p/a.py", "old_str": "a", "new_str": "b"}),
        ("apply_patch", "*** Begin Patch\n*** Update File: a.py\n@@\n-b\n+c\n*** End Patch\n"),
    ):
        call = {"toolCallId": trace.new_id(), "arguments": arguments}
        trace.reply("", {**call, "name": name}).event("tool.execution_start", **call, toolName=name)
        trace.event("tool.execution_complete", **call, success=True, result={"content": "Done"})
    assert synced(trace).changes(trace.id).patch().endswith("@@ -0,0 +1,1 @@\n+c\n")


@pytest.mark.parametrize("short", [False, True])
def test_antigravitys_file_tools(synced, short):
    trace, file = Antigravity(1, "/p", short=short).ask("Work."), {"TargetFile": "/p/a.py"}
    said = "Created file file:///p/a.py with requested content."
    trace.use("write_to_file", said, CodeContent="a\nb\n", Overwrite=True, **file)
    trace.lines[-1]["type"] = "CODE_ACTION"
    assert not synced(trace).file_version("a.py", "i1.1", before=True).exact
    trace.use("replace_file_content", "Done", TargetContent="a", ReplacementContent="1", **file)
    trace.lines[-1]["type"] = "CODE_ACTION"
    chunks = [{"AllowMultiple": False, "TargetContent": "b", "ReplacementContent": "2"}]
    trace.use("multi_replace_file_content", "Done", ReplacementChunks=chunks, **file)
    trace.lines[-1]["type"] = "CODE_ACTION"
    history = synced(trace)
    assert column(history, "SELECT outcome FROM edits") == ["succeeded"] * 3
    assert history.file_version("a.py", "i1.5").text == "1\n2\n"
