import json
import os
import shutil
from datetime import timedelta

import pytest
from builders import Codex
from support.credentials import github_token
from support.workshop import STOCK, TAX, Workshop, authors

from tracekeep import History
from tracekeep.errors import InvalidInputError, NotFoundError


def test_a_run_names_the_request_the_explanation_and_the_edit(shop, synced, cli):
    trace = shop.agent("Add sales tax").reply("Rates differ by country.")
    shop.write(trace, "tax.py", TAX)
    commit = shop.commit()
    history = synced(trace)
    (run,) = history.blame("tax.py").runs
    assert (run.first, run.last, run.commit, run.session) == (1, 3, commit, trace.id)
    assert (run.request, run.explanation) == ("Add sales tax", "Rates differ by country.")
    assert (run.model, run.rule, run.strength) == (trace.model, "edit", "strong")
    assert history.item(run.item_id)[1].tool_name == "Write"
    assert "asked:    Add sales tax" in cli("blame", "tax.py").output
    for lines, expected in (("2", [2, 2]), ("2-", [2, 3]), ("1-2", [1, 2]), ("2-99", [2, 3])):
        (part,) = json.loads(cli("blame", f"tax.py:{lines}", "--json").stdout)["runs"]
        assert [part["first"], part["last"]] == expected


def test_steering_stands_beside_the_request_and_not_in_its_place(shop, synced, cli):
    trace = shop.agent("Add sales tax").reply("Looking.").steer("Keep it short")
    (run,) = synced(shop.write(trace, "tax.py", TAX)).blame("tax.py").runs
    assert (run.request, run.steering) == ("Add sales tax", "Keep it short")
    assert "steered:  Keep it short" in cli("blame", "tax.py").output


def test_a_subagents_lines_are_its_launchers(shop, synced):
    trace = shop.agent("Add sales tax")
    child = shop.write(trace.delegate("Write tax.py", "Done"), "tax.py", TAX)
    (run,) = synced(trace, child).blame("tax.py").runs
    assert (run.session, run.subagent, run.request) == (trace.id, child.id, "Add sales tax")


def test_a_change_inside_a_line_counts_if_undoing_it_gives_the_old_line(shop, synced):
    trace = shop.replace(shop.agent(), "cart.py", "sum", "fsum")
    history = synced(trace)
    assert authors(history.blame("cart.py")) == [None, trace.id]
    shop.save("cart.py", shop.read("cart.py").replace("discount_for", "rebate_on"))
    assert authors(history.blame("cart.py")) == [None, None]


def test_a_here_document_is_an_edit(shop, synced):
    trace = shop.agent().run(f"cat > tax.py <<'EOF'\n{TAX}EOF")
    assert authors(synced(trace).blame(shop.save("tax.py", TAX))) == [trace.id] * 3


@pytest.mark.parametrize(
    ("last_line", "exit_code", "counts"),
    [
        ("file.write_text(new)", 0, True),
        ("file.write_text(new)", 1, False),
        ("print(new)", 0, False),
    ],
)
def test_a_script_counts_if_it_writes_and_succeeds(last_line, exit_code, counts, shop, synced):
    script = f"file = Path('cart.py')\nnew = file.read_text() + '''{TAX}'''\n{last_line}"
    trace = shop.agent().run(f"python3 - <<'EOF'\n{script}\nEOF", exit_code=exit_code)
    shop.save("cart.py", shop.read("cart.py") + TAX)
    assert (
        authors(synced(trace).blame("cart.py")) == [None] * 2 + [trace.id if counts else None] * 3
    )


def test_a_line_that_a_person_changed_is_unknown(shop, synced):
    trace = shop.write(shop.agent(), "tax.py", TAX)
    shop.save("tax.py", TAX.replace(", 2)", ")"))
    assert authors(synced(trace).blame("tax.py")) == [trace.id, trace.id, None]


def test_a_copy_by_a_person_is_unknown(shop, synced):
    trace = shop.write(shop.agent(), "tax.py", TAX)
    shop.commit()
    assert authors(synced(trace).blame(shop.save("copy.py", TAX))) == [None] * 3


@pytest.mark.parametrize(
    "said", ["File has not been read yet.", "The user doesn't want to proceed with this tool use."]
)
def test_an_edit_that_failed_or_was_refused_is_no_evidence(said, shop, synced):
    trace = shop.agent().use("Write", said, True, file_path=f"{shop.root}/tax.py", content=TAX)
    assert authors(synced(trace).blame(shop.save("tax.py", TAX))) == [None] * 3


@pytest.mark.parametrize("is_committed", [True, False])
def test_rewriting_a_file_does_not_claim_what_it_had(is_committed, shop, synced):
    shop.save("tax.py", TAX)
    if is_committed:
        shop.commit()
    trace = shop.agent().run("cat tax.py", TAX)
    shop.write(trace, "tax.py", TAX + STOCK)
    shop.commit()
    assert authors(synced(trace).blame("tax.py")) == [None] * 3 + [trace.id] * 3


def test_boilerplate_is_no_evidence(shop, synced):
    text = "import os\nimport sys\nfrom pathlib import Path\n\nif __name__ == '__main__':\n    main()\n"
    assert synced(shop.write(shop.agent(), "run.py", text)).blame("run.py").traced == 0


def test_the_same_text_in_another_repository_is_no_evidence(shop, synced, tmp_path):
    other = Workshop(tmp_path / "other")
    other.commit("Unrelated")
    shop.git("remote", "add", "origin", "https://example.com/us/shop.git")
    far = shop.agent(
        kind=Codex, cwd="/x/blog", git={"repository_url": "https://example.com/a/blog"}
    )
    history = synced(other.write(other.agent(), "tax.py", TAX), shop.write(far, "tax.py", TAX))
    assert history.blame("tax.py").traced == 0


def test_an_edit_made_on_windows_is_found(shop, synced):
    trace = shop.agent(cwd="C:\\Work\\shop")
    trace.use("Write", "Done", file_path="C:\\Work\\shop\\src\\tax.py", content=TAX)
    file = shop.save("src/tax.py", "\ufeff" + TAX.replace("\n", "\r\n"))
    assert authors(synced(trace).blame(file)) == [trace.id] * 3


_NAMES = ["with space.py", "-dash.py", "größe 税.py", "[a].py", "a..b.py"]
_UNIX_NAMES = ['quo"te\\.py', "tab\tnew\nline.py", "tax.py:2", ":(glob)*.py"]


@pytest.mark.parametrize("name", _NAMES + (_UNIX_NAMES if os.name == "posix" else []))
def test_odd_names_are_followed_through_a_rename(name, shop, synced, cli):
    trace = shop.write(shop.agent(), "tax.py", TAX)
    shop.commit()
    (shop.root / "tax.py").rename(shop.root / name)
    shop.commit()
    shop.save(name, "# By hand.\n" + TAX)
    synced(trace)
    for _ in ("uncommitted", "committed"):
        runs = json.loads(cli("blame", "--json", "--", name).stdout)["runs"]
        assert [(run["file"], run["session"]) for run in runs] == [(name, None), (name, trace.id)]
        shop.commit()


def test_one_line_repeated_is_evidence_only_as_the_whole_file(shop, synced):
    trace = shop.write(shop.agent(), "rows.txt", "the same line again and again\n" * 10_000)
    history = synced(trace)
    assert history.blame("rows.txt").traced == 10_000
    shop.save("rows.txt", shop.read("rows.txt") + "and one by a person\n")
    assert history.blame("rows.txt").traced == 0


def test_crlf_in_the_working_tree_only(shop, synced):
    trace = shop.write(shop.agent(), "tax.py", TAX)
    commit = shop.commit()
    (run,) = synced(trace).blame(shop.save("tax.py", TAX.replace("\n", "\r\n"))).runs
    assert (run.commit, run.session) == (commit, trace.id)


def test_a_repository_with_no_commits(tmp_path, synced):
    new = Workshop(tmp_path / "new")
    history = synced(trace := new.write(new.agent(), "tax.py", TAX))
    assert authors(history.blame(new.root / "tax.py")) == [trace.id] * 3
    assert history.blame(new.save("empty.py", "")).runs == []
    with pytest.raises(NotFoundError, match="no commits yet"):
        history.blame_commit("HEAD", new.root)


def test_a_file_in_a_submodule(shop, synced, tmp_path):
    library = Workshop(tmp_path / "library")
    trace = library.write(library.agent(), "tax.py", TAX)
    library.commit()
    shop.git("-c", "protocol.file.allow=always", "submodule", "add", library.root, "vendor")
    shop.commit()
    history = synced(trace)
    assert authors(history.blame("vendor/tax.py")) == [trace.id] * 3
    assert history.blame_commit("HEAD").sessions == []


def test_a_shallow_clone_says_what_it_lacks(shop, synced, tmp_path):
    trace = shop.write(shop.agent(), "tax.py", TAX)
    shop.commit()
    shop.commit("Unrelated")
    shop.git("clone", "--depth=1", shop.root.as_uri(), clone := tmp_path / "clone")
    history = synced(trace)
    blame = history.blame(clone / "tax.py")
    assert [(run.session, run.strength) for run in blame.runs] == [(trace.id, "likely")]
    assert "shallow" in blame.notes[0]
    assert history.blame_commit("HEAD", clone).sessions == []


def test_a_partial_clone_fetches_nothing(shop, synced, tmp_path):
    shop.save("cart.py", TAX)
    shop.commit()
    shop.git("config", "uploadpack.allowFilter", "true")
    shop.git("clone", "--filter=blob:none", shop.root.as_uri(), clone := tmp_path / "clone")
    before = sorted(clone.rglob("*"))
    with pytest.raises(InvalidInputError, match="partial clone"):
        synced(shop.agent()).blame(clone / "cart.py")
    assert sorted(clone.rglob("*")) == before


def test_git_runs_no_configured_program_and_writes_nothing(shop, synced, tmp_path):
    trace = shop.write(shop.agent(), "tax.py", TAX)
    shop.save(".gitattributes", "* filter=own diff=own\n")
    shop.commit()
    marker = tmp_path / "ran"
    programs = "core.fsmonitor core.pager diff.external diff.own.textconv diff.own.command"
    for name in (*programs.split(), "filter.own.clean", "filter.own.process", "gpg.program"):
        shop.git("config", name, f"echo > '{marker.as_posix()}'; cat")
    for name, value in (("filter.own.required", "true"), ("blame.ignoreRevsFile", "missing")):
        shop.git("config", name, value)
    shop.git("config", "diff.noprefix", "true")
    shop.git("config", "core.bigFileThreshold", "1")
    shop.save("tax.py", TAX + STOCK)

    def files():
        return {path: path.stat().st_mtime_ns for path in shop.root.rglob("*")}

    history, before = synced(trace), files()
    assert authors(history.blame("tax.py")) == [trace.id] * 3 + [None] * 3
    assert history.blame_commit("HEAD~1..HEAD").traced == 3
    assert not marker.exists()
    assert files() == before


def test_mistakes_are_named(shop, synced, cli, tmp_path, monkeypatch):
    synced(shop.agent())
    shop.save("logo.png", "PNG\0\0")
    (tmp_path / "loose.txt").write_text("text")
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path.parent))
    for arguments, code, said in (
        (["logo.png"], 1, "binary"),
        (["gone.py"], 1, "there is no file"),
        (["."], 1, "is not a file"),
        (["../loose.txt"], 1, "not in a git repository"),
        (["cart.py:9"], 1, "has only 2 lines"),
        (["cart.py:2-1"], 2, "cannot be before"),
        (["--commit", "--output=x"], 1, "there is no commit"),
        (["cart.py", "--prove"], 2, "go together"),
        (["cart.py", "--prove", "-o", "p"], 1, "nothing to prove"),
        ([], 2, "either a file or --commit"),
    ):
        assert said in cli("blame", *arguments, code=code).output
    monkeypatch.setattr(shutil, "which", lambda _name: None)
    assert "needs git" in cli("blame", "cart.py", code=1).output


def test_a_masked_history_neither_shows_a_secret_nor_confirms_a_guess(shop, synced):
    line = f"DEPLOY_TOKEN = '{github_token()}'\n"
    trace = shop.write(shop.agent(f"Use {github_token()}"), "tax.py", TAX + line)
    assert authors(synced(trace).blame("tax.py")) == [trace.id] * 4
    with History(masked=True) as masked:
        blame = masked.blame("tax.py")
    assert authors(blame) == [trace.id] * 3 + [None]
    assert github_token() not in repr(blame)


def test_a_forgotten_session_is_unknown(shop, synced, cli):
    history = synced(trace := shop.write(shop.agent(), "tax.py", TAX))
    cli("forget", trace.id, "--yes")
    assert history.blame("tax.py").traced == 0


def test_the_later_of_two_attempts_wins(shop, synced):
    first = shop.write(shop.agent(), "tax.py", TAX)
    shop.now += timedelta(hours=1)
    second = shop.write(shop.agent(), "tax.py", TAX)
    assert authors(synced(first, second).blame("tax.py")) == [second.id] * 3


@pytest.mark.parametrize(
    "hiding", ["-diff", "--assume-unchanged", "--skip-worktree", "--force-remove"]
)
def test_a_change_that_git_is_told_to_overlook_is_seen(shop, synced, hiding):
    trace = shop.write(shop.agent(), "tax.py", TAX)
    shop.save(".gitattributes", "tax.py -diff\n" * (hiding == "-diff"))
    shop.commit()
    if hiding != "-diff":
        shop.git("update-index", hiding, "tax.py")
    shop.save("tax.py", STOCK + TAX)
    blame = synced(trace).blame("tax.py")
    assert authors(blame) == [None] * 3 + [trace.id] * 3
    assert blame.revision is None


@pytest.mark.parametrize(
    "text",
    [
        "这是一个关于税率的说明。\n我们按国家查找税率。\n",
        "Налог зависит от страны заказа.\n",
        "Requirements differ from country to country.\n",
    ],
)
def test_prose_in_any_script_is_evidence(text, shop, synced):
    trace = shop.write(shop.agent(), "notes.md", text)
    shop.save("notes.md", f"{text}A person went on from here.\n")
    assert authors(synced(trace).blame("notes.md")) == [trace.id] * text.count("\n") + [None]


@pytest.mark.parametrize(
    ("written", "kept", "counts"),
    [("1.4.2\n", "1.4.2\n", True), ("1.4.2\n", "1.4.3\n", False), ("import os\n",) * 2 + (False,)],
)
def test_a_short_file_counts_if_it_is_just_what_was_written(written, kept, counts, shop, synced):
    trace = shop.write(shop.agent(), "short", written)
    shop.save("short", kept)
    assert authors(synced(trace).blame("short")) == [trace.id if counts else None]


@pytest.mark.parametrize("wrote_more", [False, True])
def test_an_import_counts_beside_other_work_of_its_session(wrote_more, shop, synced):
    shop.save("cart.py", "import decimal\nimport sys\n" + STOCK)
    shop.commit()
    trace = shop.replace(shop.agent(), "cart.py", "import decimal\n", "import decimal\nimport os\n")
    if wrote_more:
        shop.splice(trace, "cart.py", 6, 6, TAX.splitlines())
    assert authors(synced(trace).blame("cart.py"))[1] == (trace.id if wrote_more else None)
