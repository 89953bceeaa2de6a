"""Getting work back, against scripted histories whose truth is known, and real `git apply`."""

import random
import subprocess

import pytest
from builders import Claude, Codex
from support.planted import password

from tracekeep import History, NotFoundError
from tracekeep.mcp.tools import Tools
from tracekeep.runtimes.registry import contents_of

ROOT = "/work/shop"
NAMES = ["a.py", "src/b c.txt", 'q"uote\\.md', "src/é.txt", "tab\there.txt"]


def write(trace, name, text, old=None):
    notes = {"type": "create" if old is None else "update", "originalFile": old}
    said = "File created" if old is None else f"The file {name} has been updated"
    return trace.use("Write", said, notes=notes, file_path=f"{ROOT}/{name}", content=text)


def edit(trace, name, old, new, original=None, failed=False):
    arguments = {"file_path": f"{ROOT}/{name}", "old_string": old, "new_string": new}
    return trace.use("Edit", "Done", failed, {"originalFile": original}, **arguments)


def read(trace, name, text, **arguments):
    numbered = "\n".join(f"{at}\t{line}" for at, line in enumerate(text.split("\n"), 1))
    return trace.use("Read", numbered, file_path=f"{ROOT}/{name}", **arguments)


def after_applying(patch, files, folder, *options):
    folder.mkdir()
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(text.encode())
    subprocess.run(["git", "apply", *options], input=patch.encode(), cwd=folder, check=True)
    found = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes().decode() for path in found}


def scripted(seed, meddles, hides_returns=False):
    """A trace, the files before and after it, and each file around each of its calls."""
    chance, trace, truth = random.Random(seed), Claude(seed).ask("Work"), []

    def word():
        return f"w{chance.getrandbits(40):010x}"

    def content():
        end = chance.choice(["\n", "\n", "\r\n"])
        return end.join(word() for _ in range(chance.randint(2, 14))) + chance.choice([end, ""])

    def shown(text):
        return text.replace("\r", "") if text and hides_returns else text

    files = {name: content() for name in NAMES[:3]}
    base = dict(files)

    def note(earlier):
        truth.append((earlier, dict(files)))

    for name, text in files.items():
        read(trace, name, shown(text))
        note(dict(files))
    for _ in range(20):
        name, other = chance.sample(NAMES, 2)
        if meddles and name in files and chance.random() < 0.3:
            files[name] = f"{word()} {files[name]}"
        earlier, text, roll = dict(files), files.get(name), chance.random()
        if text is None or roll < 0.1:
            files[name] = content()
            write(trace, name, files[name], shown(text))
        elif roll < 0.6:
            old, new, failed = chance.choice(text.split()), f"{word()} {word()}", roll < 0.2
            edit(trace, name, old, new, chance.choice([shown(text), None]), failed)
            files[name] = text if failed else text.replace(old, new)
        elif roll < 0.8:
            read(trace, name, shown(text))
        elif roll < 0.9:
            trace.run(f"mv '{name}' '{other}'")
            files[other] = files.pop(name)
        else:
            trace.run(f"rm '{name}'")
            del files[name]
        note(earlier)
    return trace.answer("Done"), base, files, truth


@pytest.mark.parametrize("seed", range(12))
def test_git_applies_the_patch_and_gets_the_same_files(synced, tmp_path, seed):
    trace, base, end, _ = scripted(seed, meddles=False)
    assert after_applying(synced(trace).changes(trace.id).patch(), base, tmp_path / "t") == end


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("hides_returns", [False, True])
def test_a_version_called_exact_is_true_though_a_person_meddles(synced, seed, hides_returns):
    trace, _, _, truth = scripted(seed, meddles=True, hides_returns=hides_returns)
    history = synced(trace)
    calls = [
        each.item_id
        for each in history.show(trace.id).items()
        if each.role.startswith("agent.tool_call")
    ]
    around = dict(zip(calls, truth, strict=True))
    versions = [each for name in NAMES[:3] for each in history.file_history(name).versions]
    exact = [each for each in versions if each.exact]
    assert exact
    for each in exact:
        text = history.file_version(each.file, each.ref, before=each.before).text
        assert text == around[each.item_id][not each.before].get(each.file[len(ROOT) + 1 :])


def test_an_edit_is_exact_only_once_a_whole_read_confirms_it(synced):
    trace = edit(write(Claude(1).ask("Go"), "a.py", "one\ntwo\n"), "a.py", "two", "2")
    read(trace, "a.py", "one", limit=1)
    assert [e.certainty for e in synced(trace).file_history("a.py").versions] == [
        "exact",
        "rebuilt",
    ]
    later = read(trace.later(2).ask("Look"), "a.py", "one\n2\n")
    assert [e.certainty for e in synced(later).file_history("a.py").versions] == ["exact"] * 2


def test_an_unknown_base_is_said_and_its_edits_are_comments(synced, cli, tmp_path):
    trace = write(edit(Claude(1).ask("Go"), "a.py", "two", "2"), "new.py", "")
    synced(trace)
    result = cli("changes", trace.id)
    assert "# -two\n# +2\n" in result.stdout and "Not exact for 1 of 2" in result.stderr
    assert after_applying(result.stdout, {}, tmp_path / "t") == {"new.py": ""}
    assert "is not known" in cli("changes", "--file", "a.py", "--at", "i1.1", code=1).stderr


def test_a_loop_has_its_subagents_edits(synced):
    trace = write(Claude(1).ask("First"), "a.py", "a\n").answer("Done").ask("Second")
    child = write(trace.delegate("Help", "Helped"), "b.py", "b\n")
    history = synced(trace.answer("Done"), child)
    paths = [[e.path for e in history.changes(trace.id, loops=n).files] for n in (0, "last", None)]
    assert paths == [["a.py"], ["b.py"], ["a.py", "b.py"]]
    with pytest.raises(NotFoundError):
        history.changes(trace.id, "c.py")


def test_a_backup_gives_back_what_an_edit_replaced(synced, home, cli):
    trace = Claude(1).ask("Go")
    call = trace.tool_use("Edit", file_path=f"{ROOT}/a.py", old_string="two", new_string="2")
    backup = {"backupFileName": "ab@v1", "backupTime": trace.reply(call).tick()}
    trace.note("file-history-snapshot", snapshot={"trackedFileBackups": {"a.py": backup}})
    (folder := home / ".claude/file-history" / trace.id).mkdir(parents=True)
    (folder / "ab@v1").write_bytes(b"one\r\ntwo")
    first, second = synced(trace.result(call, "Done")).file_history("a.py").versions
    assert (first.source, first.exact, second.exact) == ("backup", True, True)
    assert cli("changes", "--file", "a.py", "--before", first.ref).stdout_bytes == b"one\r\ntwo"
    assert cli("changes", "--file", "a.py", "--at", second.ref).stdout_bytes == b"one\r\n2"
    assert f"--before {first.ref}" in cli("changes", "--file", "a.py").stdout


def test_a_patch_builds_on_an_earlier_session(synced, tmp_path):
    first = write(Claude(1).ask("Go"), "a.py", "one\ntwo\n")
    patch = "*** Begin Patch\n*** Update File: a.py\n@@\n one\n-two\n+2\n*** End Patch"
    second = Codex(2, start=first.later(2).now).ask("On").run(f"apply_patch <<'E'\n{patch}\nE")
    changes = synced(first, second).changes(second.id)
    assert [each.certainty for each in changes.files] == ["rebuilt"]
    base = {"a.py": "one\ntwo\n"}
    assert after_applying(changes.patch(), base, tmp_path / "t") == {"a.py": "one\n2\n"}


def test_masked_answers_hold_no_secret_and_are_not_called_exact(synced):
    secret = password(random.Random(0))
    trace = write(Claude(1).ask(f"DB_PASSWORD={secret}"), "a.py", f"login {secret}\n")
    synced(edit(trace, "b.py", "x", f"try {secret}"))
    with History(masked=True) as masked:
        (version,) = masked.file_history("a.py").versions
        assert not masked.file_version("a.py", version.ref).exact
        tools = Tools(masked)
        replies = [tools.read(trace.id, view="changes"), tools.read(file="a.py", item=version.ref)]
        assert version.ref in str(tools.read(file="a.py"))
    assert all(secret not in str(each) and "[masked:" in str(each) for each in replies)


OPENCODE = "<path>/a</path>\n<content>\n1: one\n2: two\n\n{}\n</content>"


@pytest.mark.parametrize(
    ("runtime", "output", "text"),
    [
        ("claude", "     1→one\n     2→\n\n<system-reminder>\nBe careful", "one\n"),
        ("claude", "1\tone\n\n<system-reminder>It was truncated", None),
        ("claude", "2\ttwo\n3\t", None),
        ("claude", "1\t" + "x" * 2000, None),
        ("opencode", OPENCODE.format("(End of file - total 2 lines)"), "one\ntwo\n"),
        ("opencode", OPENCODE.format("(Showing lines 1-2 of 9. Use offset=3 to continue.)"), None),
        ("copilot", "1. one\n2. ", "one\n"),
        ("pi", "one\r\n", "one\r\n"),
        ("pi", "one\n\n[8 more lines in file. Use offset=2 to continue]", None),
        ("gemini", "one\n", "one\n"),
        ("gemini", "\nIMPORTANT: The file content has been truncated.\none", None),
    ],
)
def test_only_a_whole_read_shows_a_file(runtime, output, text):
    sight = contents_of(runtime).whole_read({}, output, lambda: None)
    assert (sight and sight.text) == text


def test_numbered_patches_add_up_without_the_whole_file(synced, tmp_path):
    trace = Codex(1).ask("Go")
    for hunk in ("@@ -4,3 +4,4 @@\n 4\n-5\n+a\n+b\n 6", "@@ -5,3 +5,3 @@\n a\n-b\n+c\n 6"):
        trace.run(f"git apply <<'E'\n--- a/n.txt\n+++ b/n.txt\n{hunk}\nE")
    changes = synced(trace).changes(trace.id)
    assert not changes.exact
    base = {"n.txt": "1\n2\n3\n4\n5\n6\n7\n"}
    end = {"n.txt": "1\n2\n3\n4\na\nc\n6\n7\n"}
    assert after_applying(changes.patch(), base, tmp_path / "t") == end


def test_a_folder_takes_its_files_with_it(synced, tmp_path):
    trace = write(write(Claude(1).ask("Go"), "old/a.py", "a\n"), "tmp/b.py", "b\n")
    history = synced(trace.run("mv old new").run("rm -r tmp"))
    assert after_applying(history.changes(trace.id).patch(), {}, tmp_path / "t") == {
        "new/a.py": "a\n"
    }
    assert history.file_history("tmp/b.py").versions[-1].deleted
    assert history.file_history("old/a.py").versions[-1].file == f"{ROOT}/new/a.py"


def test_a_folder_of_unknown_files_is_no_edit(synced):
    trace = Claude(1).ask("Go").run("rm -rf node_modules dist/")
    history = synced(trace)
    assert history.changes(trace.id).files == []
    assert history.sql("SELECT * FROM edits").rows == []


@pytest.mark.parametrize(
    ("rest", "is_exact"),
    [
        ("chmod +x a.py && cat a.py | head -3; git add a.py; echo x > b.py", True),
        ("black a.py", False),
        ("git checkout .", False),
        ("date >> a.py", False),
        ("cat header.txt > a.py", False),
        ("sort -o a.py a.py; echo x >> a.py", False),
        ("for f in *.py; do echo x >> $f; done", False),
        ("rm *.py", False),
    ],
)
def test_a_script_may_change_a_file_again_after_it_wrote_it(synced, rest, is_exact):
    trace = Claude(1).ask("Go").run(f"cat > a.py <<'E'\nx=1\nE\n{rest}")
    history = synced(trace)
    last = history.file_history("a.py").versions[-1]
    assert history.file_version("a.py", last.ref).exact == is_exact


def test_a_whole_read_confirms_what_a_script_wrote(synced):
    trace = Claude(1).ask("Go").run("cat > a.py <<'E'\nx = 1\nE\nblack a.py")
    (version,) = synced(read(trace, "a.py", "x = 1\n")).file_history("a.py").versions
    assert version.exact


def test_a_diff_is_not_exact_if_the_session_then_saw_other_content(synced):
    trace = write(Claude(1).ask("Go"), "a.py", "x=1\n").answer("Done").ask("Tidy").run("black .")
    history = synced(read(trace, "a.py", "x = 1\n"))
    assert not history.changes(trace.id).exact
    assert history.changes(trace.id, loops=0).exact


def test_an_edit_that_was_rewound_is_not_exact(synced):
    trace = Claude(1).turn("Hello", "Hello")
    fork = trace.leaf
    write(trace.ask("Go"), "a.py", "a\n").answer("Done").leaf = fork
    changes = synced(write(trace.ask("No, this"), "b.py", "b\n")).changes(trace.id)
    assert [(each.path, each.exact) for each in changes.files] == [("a.py", False), ("b.py", True)]


@pytest.mark.parametrize(("later", "certainty"), [("a\nb\n", "rebuilt"), ("a\nc\n", "unknown")])
def test_a_later_version_stands_in_only_if_it_has_the_edit(synced, later, certainty):
    trace = edit(Claude(1).ask("Go").run("echo b >> a.py"), "b.py", "x", "b")
    history = synced(read(read(trace, "a.py", later), "b.py", later))
    for name in ("a.py", "b.py"):
        assert history.file_history(name).versions[0].certainty == certainty


def test_hidden_line_endings_are_never_exact(synced, cli, tmp_path):
    trace = edit(read(Claude(1).ask("Go"), "a.py", "one\ntwo\n"), "a.py", "two", "2", "one\ntwo\n")
    history = synced(read(trace, "a.py", "one\n2\n"))
    changes = history.changes(trace.id)
    for each in (*changes.files, *history.file_history("a.py").versions):
        assert (each.certainty, each.exact) == ("text-only", False)
    assert "except for line endings" in cli("changes", trace.id).stderr
    patch = changes.patch()
    assert after_applying(patch, {"a.py": "one\ntwo\n"}, tmp_path / "lf") == {"a.py": "one\n2\n"}
    assert "--ignore-whitespace" in patch
    crlf = after_applying(
        patch, {"a.py": "one\r\ntwo\r\n"}, tmp_path / "crlf", "--ignore-whitespace"
    )
    assert crlf == {"a.py": "one\r\n2\n"}


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_line_endings_that_a_write_showed_hold_until_something_else_changes_the_file(synced, end):
    trace = write(Claude(1).ask("Go"), "a.py", f"one{end}two{end}")
    read(edit(trace, "a.py", "two", "2", "one\ntwo\n"), "a.py", "one\n2\n")
    history = synced(read(trace, "a.py", "other\n"))
    versions = history.file_history("a.py").versions
    assert [each.certainty for each in versions] == ["exact", "exact", "text-only"]
    assert history.file_version("a.py", versions[1].ref).text == f"one{end}2{end}"


@pytest.mark.parametrize(("new", "certainty"), [("b\n", "text-only"), ("b\r\n", "exact")])
def test_a_write_may_have_kept_the_hidden_line_endings_of_its_file(synced, new, certainty):
    trace = write(Claude(1).ask("Go"), "a.py", new, "a\n")
    assert synced(trace).file_history("a.py").versions[-1].certainty == certainty


@pytest.mark.parametrize("length", [1000, 6000])
def test_a_long_file_with_every_other_line_changed_has_the_least_diff(synced, tmp_path, length):
    old, new = ("".join(f"{word} {n}\n\n" for n in range(length)) for word in ("old", "new"))
    trace = write(Claude(1).ask("Go"), "a.md", new, old)
    changes = synced(trace).changes(trace.id)
    assert (changes.files[0].lines_added, changes.files[0].lines_removed) == (length, length)
    assert after_applying(changes.patch(), {"a.md": old}, tmp_path / "t") == {"a.md": new}


@pytest.mark.parametrize(
    ("branch", "top", "inside"),
    [("fix/login", "fix/login", ""), ("fix/login", "fix/login", "/src"), ("a/b", "login", "/src")],
)
def test_a_patch_starts_at_the_top_of_a_worktree(branch, top, inside, synced):
    top = f"{ROOT}/.worktrees/{top}"
    trace = Claude(1, top + inside).user("Work", gitBranch=branch)
    trace.use("Write", "File created", file_path=f"{top}/src/a.py", content="a\n")
    assert [each.path for each in synced(trace).changes(trace.id).files] == ["src/a.py"]


@pytest.mark.parametrize(
    ("command", "after"),
    [
        ("sed -i 's/one/1/' a.py", "1 one\nl1\n"),
        ("sed -i '' -e 's|^one|[&]|g' -e 's/absent/b/' a.py", "[one] one\nlone\n"),
        ("sed -i 's/one$//g' a.py", "one \nl\n"),
        ("sed -i '1s/one/1/' a.py", None),
        ("sed -i 's/o*ne/1/' a.py", None),
        ("sed -i 's/one/1/;2d' a.py", None),
        ("sed -n -i 's/one/1/' a.py", None),
        ("sed -i 's/one/1/' a.py; sed -i 's/l/L/' b.py", None),
    ],
)
def test_a_plain_sed_is_made_again(command, after, synced):
    trace = write(Claude(1).ask("Work"), "a.py", "one one\nlone\n").run(command)
    history = synced(trace)
    (edited,) = (
        history.sql("SELECT max(item_id) FROM edits WHERE file LIKE '%a.py'").rows[0].values()
    )
    version = history.file_version(f"{ROOT}/a.py", edited)
    assert (version.text, version.certainty) == (after, "rebuilt" if after else "unknown")
