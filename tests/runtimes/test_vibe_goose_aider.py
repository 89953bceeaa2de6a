"""What is particular to Mistral Vibe, Goose and Aider."""

import json
import shutil
import sqlite3
from contextlib import closing
from datetime import timedelta

import pytest
from builders import Claude
from builders.aider import Aider
from builders.goose import Goose
from builders.vibe import Vibe
from support.corpora import MORE
from support.invariants import check_invariants
from support.queries import column, facts, one, outcomes, parents, rows, timeline
from support.remains import files_holding

from tracekeep import History

SAID = "role IN ('human.request', 'agent.final_answer')"
EDITS = "SELECT file, kind, lines_added, lines_removed, outcome FROM edits ORDER BY item_id"
TOKENS = """SELECT native_id, sum(input) FROM model_calls JOIN sessions USING (session_id)
    GROUP BY native_id"""


def synced(history, *paths):
    report = history.sync(*paths)
    assert (report.failed, report.odd_records) == ([], {})
    check_invariants(history)
    return report


def said(history, trace=None):
    return [text for (text,) in timeline(history, trace, "text", SAID)]


def test_vibes_settings_are_kept_once_and_without_credentials(history, home, tmp_path):
    trace = Vibe(1).turn("One", "Done")
    trace.config["mcp_servers"] = [
        {"name": "db", "headers": {"X-Key": "planted-login"}},
        {"name": "web", "url": "https://mcp.example/?key=planted-login"},
        {"name": "pg", "command": "pg-mcp", "args": ["postgres://app:planted-login@db/shop"]},
    ]
    trace.about["system_prompt"] = {"content": "Be brief. " * 2000}
    trace.write(home)
    synced(history)
    path = trace.turn("Two", "Done").write(home)
    assert synced(history).bytes < 1000
    assert one(history, "SELECT model, input FROM model_calls") == ("devstral-medium-latest", 2220)
    history.restore(all=True, to=tmp_path / "out")
    restored = tmp_path / "out" / path.relative_to(home).with_name("meta.json")
    del trace.config["mcp_servers"]
    assert json.loads(restored.read_bytes()) == trace.metadata()
    history.close()
    assert files_holding(history.folder, "planted-login") == set()


def test_vibe_1_is_read_and_counts_once_after_its_migration(history, home):
    trace = Vibe(1).turn("One", "Done", "ls")
    older = trace.write_older(home)
    synced(history)
    before = facts(history)
    assert said(history) == ["One", "Done"]
    older.unlink(), trace.write(home)
    synced(history)
    assert facts(history) == before
    assert one(history, "SELECT sum(input) FROM model_calls") == 2220


def test_vibes_totals_count_no_parents_tokens_and_survive_a_reset(history, home):
    parent = Vibe(1).turn("One", "Done").turn("Two", "Done")
    compacted = parent.later(2)
    compacted.about["parent_session_id"], compacted.stats = parent.whole_id, dict(parent.stats)
    compacted.turn("Three", "Done").write(home), parent.write(home)
    synced(history)
    parent.stats = dict.fromkeys(parent.stats, 0)
    parent.turn("Resumed", "Done").write(home)
    synced(history)
    assert dict(rows(history, TOKENS)) == {parent.id: 3330, compacted.id: 1110}
    assert parents(history)[compacted.id][0] == parent.id


def test_vibes_subagents_edits_and_refusals(history, home):
    trace = Vibe(1).ask("Fix it").tool("task", {"task": "Look"}, "response: Found")
    child = Vibe(2, parent=trace).turn("Look", "Found")
    blocks = "<<<<<<< SEARCH\na\n=======\nb\nc\n>>>>>>> REPLACE"
    trace.tool("search_replace", {"file_path": "a.py", "content": blocks}, "blocks_applied: 1")
    refusal = "<user_cancellation>User cancelled the operation.</user_cancellation>"
    trace.tool("write_file", {"path": "b.py", "content": "x\n"}, refusal)
    trace.write(home), child.write(home)
    synced(history)
    assert parents(history, "delegated_from")[child.id][0] == trace.id
    assert timeline(history, child)[0] == ("agent.delegation", "Look")
    assert rows(history, EDITS) == [
        ("/work/shop/a.py", "change", 2, 1, "succeeded"),
        ("/work/shop/b.py", "create", 1, 0, "refused"),
    ]
    assert sorted(outcomes(history)) == ["completed", "interrupted"]


def test_a_vibe_session_without_its_description_is_dated_by_its_folder(history, home):
    trace = Vibe(1).turn("One", "Done")
    trace.write(home).with_name("meta.json").unlink()
    synced(history)
    assert one(history, "SELECT created_at FROM sessions") == trace.started.timestamp() * 1000


def test_gooses_compaction_repeats_nothing(history, home):
    trace = Goose(1).turn("One", "Done").ask("Two").run("ls")
    trace.write(home)
    synced(history)
    trace.compact("So far", repeated="Two").answer("Over").write(home)
    synced(history)
    assert said(history) == ["One", "Done", "Two", "Over"]
    assert timeline(history, None, "text", "role = 'runtime.compaction_summary'") == [("So far",)]
    assert column(history, "SELECT DISTINCT active FROM items") == [1]
    assert one(history, "SELECT count(*), count(loop_id) FROM model_calls") == (4, 3)


def test_what_goose_deletes_stays_inactive(history, home):
    trace = Goose(1).turn("One", "Done").turn("Wrong", "Oops")
    trace.write(home)
    synced(history)
    del trace.lines[2:]
    trace.turn("Right", "Good").write(home)
    synced(history)
    assert timeline(history, None, "text", "NOT active") == [("Wrong",), ("Oops",)]
    assert one(history, "SELECT sum(input) FROM model_calls") == 3330


def test_gooses_ids_are_not_unique(history, home, tmp_path):
    ours = Goose(1).turn("Ours", "Done")
    theirs = Goose(2, start=ours.now + timedelta(hours=1)).turn("Theirs", "Done")
    theirs.id = ours.id
    child = Goose(3, parent=ours.id).turn("Look", "Found")
    ours.write(home), child.write(home), theirs.write(tmp_path / "other")
    synced(history, home, tmp_path / "other")
    launcher = """SELECT text FROM items WHERE role = 'human.request' AND session_id IN
        (SELECT delegated_from ->> 'session_id' FROM sessions)"""
    assert (one(history, "SELECT count(*) FROM sessions"), one(history, launcher)) == (3, "Ours")


def test_gooses_older_file_counts_once_beside_the_database(history, home):
    trace = Goose(1).turn("One", "Done", "ls")
    trace.id = "20250302_090000"
    trace.write_older(home)
    for _ in range(2):
        synced(history)
        assert said(history) == ["One", "Done"]
        assert dict(rows(history, TOKENS)) == {trace.id: 2220}
        trace.write(home)


def test_gooses_first_database_is_read(history, home):
    with closing(sqlite3.connect(Goose(1).turn("One", "Done").write(home))) as db:
        db.executescript("""DROP TABLE usage_ledger; ALTER TABLE messages DROP message_id;
            ALTER TABLE messages DROP metadata_json; ALTER TABLE sessions DROP parent_session_id""")
    synced(history)
    assert (said(history), one(history, "SELECT input FROM model_calls")) == (["One", "Done"], 1110)


def test_gooses_edits_are_read_and_its_extensions_are_not_kept(history, home):
    trace = Goose(1).ask("Fix it").tool("edit", {"path": "a.py", "before": "a", "after": "b"})
    trace.tool("developer__text_editor", {"command": "write", "path": "b.py", "file_text": "x\n"})
    trace.extensions = [{"name": "github", "envs": {"PAT": "planted-login"}}]
    trace.write(home)
    synced(history)
    assert rows(history, EDITS) == [
        ("/work/shop/a.py", "change", 1, 1, "succeeded"),
        ("/work/shop/b.py", "create", 1, 0, "succeeded"),
    ]
    history.close()
    assert files_holding(history.folder, "planted-login") == set()


def test_aider_is_found_only_in_known_projects(history, home):
    known, unknown = home / "shop", home / "elsewhere"
    Claude(1, str(known)).turn("Claude", "Done").write(home)
    Aider(1).turn("Known", "Done").append_to(known)
    named = Aider(2).turn("Unknown", "Done").append_to(unknown)
    assert synced(history).sessions == 2
    folders = "SELECT working_directory FROM sessions WHERE runtime = 'aider' ORDER BY 1"
    assert column(history, folders) == [str(known)]
    synced(history, named)
    Aider(3).turn("Later", "Done").append_to(unknown)
    assert history.freshness().behind
    synced(history)
    assert column(history, folders) == [str(unknown), str(unknown), str(known)]


def test_a_link_or_a_history_without_a_prompt_is_not_archived(history, home, tmp_path):
    (home / "shop").mkdir()
    Claude(1, str(home / "shop")).turn("Claude", "Done").write(home)
    target = Aider(1).turn("One", "Done").append_to(tmp_path / "elsewhere")
    (home / "shop" / target.name).symlink_to(target)
    Aider(2).append_to(home)
    assert [each.problem for each in synced(history).skipped] == ["it holds no prompt yet"]
    synced(history)
    assert column(history, "SELECT runtime FROM sessions") == ["claude"]


def test_a_first_run_of_aider_in_a_known_project_is_noticed(history, home):
    Claude(1, str(home / "shop")).turn("Claude", "Done").write(home)
    synced(history)
    assert not history.freshness().behind
    Aider(1).turn("One", "Done").append_to(home / "shop")
    assert history.freshness().behind


def test_aiders_sessions_are_kept_and_forgotten_one_by_one(history, home, tmp_path):
    first, silent, last = Aider(1).turn("Private", "Done"), Aider(2), Aider(3).turn("Two", "Done")
    for trace in (first, silent, last):
        path = trace.append_to(home)
        synced(history)
    history.restore(all=True, to=tmp_path / "out")
    restored = {each.read_bytes() for each in (tmp_path / "out").rglob("*.md")}
    assert restored == {first.data(), silent.data(), last.data()}
    assert history.audit().ok
    history.forget(first.id)
    Aider(4).turn("Three", "Done").append_to(home)
    assert synced(history).sessions == 1
    assert said(history) == ["Two", "Done", "Three", "Done"]
    path.write_bytes(path.read_bytes().replace(b"Done", b"Gone"))
    synced(history)
    assert len(said(history)) == 4
    assert not history.audit().ok


MARKDOWN = "#### Steps\n\nFirst this.\n\n#### Then  \n\n> A quotation\n\nThe end."
SAVED = {
    "as written": lambda data: data,
    "crlf": lambda data: data.replace(b"\n", b"\r\n"),
    "bom": lambda data: b"\xef\xbb\xbf" + data,
    "no final newline": lambda data: data[:-1],
    "trimmed": lambda data: data.replace(b"  \n", b"\n").replace(b"Then\n", b"Then  \n"),
}


@pytest.mark.parametrize("saved", SAVED)
def test_markdown_in_aiders_replies_is_no_prompt(saved, history, home):
    trace = Aider(1).ask("/add a.py").notice("Added a.py\nto the chat").ask("Two\n\nlines")
    path = trace.answer(MARKDOWN).turn("Next", "Done").append_to(home)
    path.write_bytes(SAVED[saved](path.read_bytes()))
    synced(history)
    assert said(history) == ["Two\n\nlines", MARKDOWN, "Next", "Done"]
    assert one(history, "SELECT native_id FROM sessions") == trace.id
    assert one(history, "SELECT sum(input), min(model) FROM model_calls") == (
        2200,
        "claude-sonnet-4-5",
    )


def test_aiders_edits_in_each_format(history, home):
    trace = Aider(1).ask("Fix it").edit("a.py", "a\n", "b\nc\n").notice("Commit 1a2b3c4 Fix it")
    trace.ask("Whole").answer("**b.py**\n```python\nx\ny\n```").notice("Applied edit to b.py")
    trace.ask("Diff").answer("```diff\n--- c.py\n+++ c.py\n@@ ... @@\n k\n-a\n+b\n```")
    trace.notice("Applied edit to c.py").ask("Append").edit("a.py", "", "z\n")
    block = "<<<<<<< SEARCH\n{}\n=======\nnew\n>>>>>>> REPLACE".format
    trace.ask("Both").answer(f"d.py\n```\n{block('ok')}\n```\n\ne.py\n```\n{block('bad')}\n```")
    trace.notice("The LLM did not conform to the edit format.", block("bad"))
    trace.notice("# The other 1 SEARCH/REPLACE block were applied successfully.")
    trace.ask("Only say").answer(f"f.py\n```\n{block('no')}\n```").append_to(home)
    synced(history)
    assert [(file.removeprefix(str(home))[1:], *rest) for file, *rest in rows(history, EDITS)] == [
        ("a.py", "change", 2, 1, "succeeded"),
        ("b.py", "create", 2, 0, "succeeded"),
        ("c.py", "change", 1, 1, "succeeded"),
        ("a.py", "change", 1, 0, "succeeded"),
        ("d.py", "change", 1, 1, "succeeded"),
        ("e.py", "change", 1, 1, "failed"),
    ]
    assert one(history, "SELECT hash FROM commits") == "1a2b3c4"


def test_a_project_that_moves_takes_its_aider_sessions_along(history, tmp_path):
    Aider(1).turn("One", "Done").append_to(tmp_path / "code" / "old")
    synced(history, tmp_path / "code")
    shutil.move(tmp_path / "code" / "old", new := tmp_path / "code" / "new")
    synced(history)
    with History(tmp_path / "afresh") as afresh:
        afresh.sync(new)
        assert facts(history) == facts(afresh)


@pytest.mark.skipif(not MORE.is_dir(), reason="the published traces are not beside the project")
def test_the_published_files(history, home):
    for folder in (".vibe", ".local/share/goose", "projects"):
        shutil.copytree(MORE / "public/home" / folder, home / folder)
    synced(history, home)
    counted = "SELECT runtime, count(*) FROM {} JOIN sessions USING (session_id) GROUP BY runtime"
    logs = b"".join(each.read_bytes() for each in home.glob("projects/*/.aider*"))
    sessions = "(SELECT session_id FROM sessions)"
    assert dict(rows(history, counted.format(sessions))) == {"aider": 12, "goose": 4, "vibe": 12}
    assert dict(rows(history, counted.format("model_calls"))) == {
        "aider": logs.count(b"\n> Tokens: "),
        "goose": 9,
    }
    applied = "SELECT count(*) FROM items WHERE rule = 'aider.edit' AND text GLOB 'Applied edit *'"
    assert one(history, applied) == logs.count(b"\n> Applied edit to ")
