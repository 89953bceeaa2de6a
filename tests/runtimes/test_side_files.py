import json
from itertools import permutations

import pytest
from builders import Antigravity, Claude, Codex, Copilot, Cursor, Gemini
from support.queries import contents, one, rows

from tracekeep import History


def put(home, place, *lines):
    path = home / place
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a", encoding="utf-8") as file:
        file.writelines(
            f"{json.dumps(each)}\n" if isinstance(each, dict) else each for each in lines
        )
    return path


def rename(home, trace, name):
    return put(home, ".codex/session_index.jsonl", {"id": trace.id, "thread_name": name})


def test_a_rename_reads_no_trace_and_cites_its_line(synced, home):
    first, second = Codex(1).turn("alpha", "a"), Codex(2).turn("beta", "b")
    rename(home, first, "Cart work")
    history = synced(first, second)
    rename(home, first, "Refund rounding")
    assert history.sync().sessions == 0
    assert dict(rows(history, "SELECT native_id, title FROM sessions")) == {
        first.id: "Refund rounding",
        second.id: "beta",
    }
    cited = "SELECT value, source_position FROM session_facts JOIN records USING (record_id)"
    assert rows(history, f"{cited} WHERE kind = 'name'") == [
        ("Cart work", 0),
        ("Refund rounding", 1),
    ]
    rename(home, first, "")
    history.sync()
    assert history.session(first.id).title == "alpha"


def test_the_order_of_arrival_does_not_matter(tmp_path, home):
    codex, gemini = Codex(1).turn("alpha", "a"), Gemini(2).turn("beta", "b")
    root = put(home, ".gemini/tmp/shop/.project_root", "/work/my shop\n")
    results = []
    for pair in ([codex.write(home), rename(home, codex, "Cart")], [gemini.write(home), root]):
        for order in permutations(pair):
            with History(tmp_path / str(len(results))) as history:
                for path in order:
                    history.sync(path)
                results.append(contents(history))
                found = rows(history, "SELECT name, working_directory FROM sessions")
                assert found in ([("Cart", "/work/shop")], [(None, "/work/my shop")])
        assert results[-1] == results[-2]


def test_forgetting_a_session_takes_its_name(synced, home):
    first, second = Codex(1).turn("alpha", "a"), Codex(2).turn("beta", "b")
    rename(home, first, "Quarrel with Zebulon")
    rename(home, second, "Kept")
    history = synced(first, second)
    history.forget(first.id)
    assert rows(history, "SELECT title FROM sessions") == [("Kept",)]
    stores = [path for path in (home.parent / "data").rglob("*") if path.is_file()]
    assert stores
    assert not [path for path in stores if b"Zebulon" in path.read_bytes()]


def test_a_project_root_names_only_its_own_folder(synced, home):
    put(home, ".gemini/tmp/shop-1/.project_root", "/elsewhere/shop")
    history = synced(Gemini(1).turn("alpha", "a"))
    assert one(history, "SELECT working_directory FROM sessions") is None


def test_a_session_is_restored_with_its_own_project_root(synced, home, tmp_path):
    trace = Gemini(1).turn("alpha", "a")
    (trace.write(home).parent.parent / ".project_root").write_text("/work/shop")
    put(home, ".gemini/tmp/shop-1/.project_root", "/elsewhere/shop")
    synced().restore(trace.id, to=tmp_path / "out")
    roots = (tmp_path / "out").rglob(".project_root")
    assert [each.read_text() for each in roots] == ["/work/shop"]


def test_cursor_takes_its_folder_from_the_trust_file(synced, home):
    history = synced(Cursor(1).turn("alpha", "a"))
    assert one(history, "SELECT working_directory FROM sessions") is None
    put(home, ".cursor/projects/work-shop/.workspace-trusted", {"workspacePath": "/work.shop"})
    assert one(synced(), "SELECT working_directory FROM sessions") == "/work.shop"


@pytest.mark.parametrize(
    ("written", "name", "title"),
    [
        ("name: Cart work\nuser_named: true", "Cart work", "Cart work"),
        ("name: 'It''s: done'\r\nuser_named: false", None, "It's: done"),
        ('name: "a \\"b\\" \\U0001F600"', 'a "b" 😀', 'a "b" 😀'),
        ("summary: >-\n  Two\n  lines\nsummary_count: 0", None, "Two lines"),
        ('name: "cut', None, "alpha"),
    ],
)
def test_copilot_s_workspace_file(synced, home, written, name, title):
    trace = Copilot(1).turn("alpha", "a")
    put(home, f".copilot/session-state/{trace.id}/workspace.yaml", f"branch: main\n{written}\n")
    found = rows(synced(trace), "SELECT name, title, branch FROM sessions")
    assert found == [(name, title, "main")]


def test_claude_s_title_file_can_change(synced, home):
    trace = Claude(1).turn("alpha", "a")
    path = put(home, f"{trace.place().removesuffix('.jsonl')}/custom-title.json", "{")
    assert synced(trace).session(trace.id).name is None
    for name in ("First", "The second"):
        path.write_text(json.dumps({"customTitle": name}))
        assert synced().session(trace.id).name == name


def test_antigravity_s_list_of_prompts_names_folders_and_is_forgotten(synced, home):
    first, second = Antigravity(1).turn("alpha", "a"), Antigravity(2).turn("beta", "b")
    put(
        home,
        ".gemini/antigravity-cli/history.jsonl",
        {"display": "alpha", "workspace": "/work/a"},
        {"display": "more", "workspace": "/work/a", "conversationId": first.id},
        {"display": "alpha", "workspace": "/work/b", "conversationId": second.id},
    )
    history = synced(first, second)
    assert [history.session(s.id).working_directory for s in (first, second)] == [
        "/work/a",
        "/work/b",
    ]
    history.forget(first.id)
    statuses = "SELECT status FROM records JOIN sources USING (source_id) WHERE kind = 'log'"
    assert rows(history, f"{statuses} ORDER BY source_position") == [
        ("erased",),
        ("erased",),
        ("ok",),
    ]


def test_a_codex_thread_can_lose_its_name(synced):
    trace = Codex(1).turn("Go", "Done").event("thread_name_updated", thread_name="Named")
    assert synced(trace).session("last").name == "Named"
    assert synced(trace.event("thread_name_updated")).session("last").name is None
