"""Runtimes that write their history again, and output that is saved twice to one file."""

import json

import pytest
from builders import Antigravity, Claude, ClaudeStream, CodexExec, Copilot, Gemini, OpenCode, Pi
from support.queries import column, one, timeline
from support.remains import files_holding

from tracekeep import History

SECRET = 'zq8x"k3vw9token'


def texts(history):
    return [text for _, text in timeline(history)]


def save_document(trace, home):
    path = (home / trace.place()).with_suffix(".json")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(trace.document())
    return path


def test_a_secret_stays_out_when_its_message_is_written_again(synced):
    trace, other = Gemini(1).turn(f"use {SECRET}", "Done"), Gemini(2).turn("Go", "Done")
    history = synced(trace, other)
    history.forget(secret=SECRET)
    synced(trace.add(**{"$set": {"messages": trace.messages()}}).turn("More", "Yes"))
    assert files_holding(history.folder, "k3vw9token") == set()
    assert "More" in texts(history) and history.audit().ok
    assert SECRET not in texts(synced(other.turn(SECRET, "Kept")))


def test_a_row_is_forgotten_with_its_earlier_and_later_versions(synced):
    trace = OpenCode(1).turn("Go", "k3vw9token draft")
    part = next(part for part in trace.lines[-1]["parts"] if "text" in part)
    synced(trace)
    part["text"] += " whole"
    history = synced(trace)
    history.forget(records=history.search("draft").hits[0].record_ids)
    part["text"] += " again"
    assert texts(synced(trace)) == ["Go"]
    assert files_holding(history.folder, "k3vw9token") == set()


def forget_item(history, word):
    return history.forget(records=history.search(word).hits[0].record_ids)


@pytest.mark.parametrize("way", ["again", "in a snapshot", "in a patch", "under a new id"])
def test_a_gemini_message_stays_out_however_it_is_written_again(way, synced):
    trace = Gemini(1).turn("Go", "Done").ask("the password is k3vw9token")
    message, history = trace.last, synced(trace.answer("Noted"))
    forget_item(history, "k3vw9token")
    if way == "under a new id":
        trace.ask("<state_snapshot>So far</state_snapshot>").ask(message["content"][0]["text"])
        trace.add(**{"$patch": {"removeIds": [message["id"]]}})
    else:
        later = {
            "again": message | {"displayContent": "x"},
            "in a snapshot": {"$set": {"messages": trace.messages()}},
            "in a patch": {"$patch": {"updates": [{"id": message["id"], "content": "k3vw9token"}]}},
        }
        trace.add(**later[way])
    kept = texts(synced(trace.turn("Go", "Again")))
    assert [text for text in kept if "snapshot" not in text] == [
        "Go",
        "Done",
        "Noted",
        "Go",
        "Again",
    ]
    assert files_holding(history.folder, "k3vw9token") == set() and history.audit().ok


def test_a_gemini_result_goes_from_both_messages_that_hold_it(synced):
    history = synced(Gemini(1).turn("Go", "Done", "cat key", "k3vw9token"))
    history.forget(records=history.search("k3vw9token").hits[0].record_ids[-1:])
    assert (texts(history), files_holding(history.folder, "k3vw9token")) == (["Go", "Done"], set())


def test_forgetting_a_snapshot_spares_the_messages_that_it_repeats(synced):
    trace = Gemini(1).turn("Go", "Done").turn("k3vw9token", "Noted")
    history = synced(trace.add(**{"$set": {"messages": trace.messages()}}))
    forget_item(history, "k3vw9token")
    assert texts(history) == ["Go", "Done", "Noted"]


def test_a_document_that_was_forgotten_stays_out_while_it_holds_those_messages(synced, home):
    trace = Gemini(1).turn("k3vw9token", "1")
    save_document(trace, home)
    synced().forget(records=[1])
    save_document(trace.turn("Two", "2"), home)
    assert files_holding(synced().folder, "k3vw9token") == set()
    del trace.lines[1:3]
    save_document(trace, home)
    assert texts(synced()) == ["Two", "2"]


@pytest.mark.parametrize("builder", [Antigravity, Claude, Copilot, Pi])
def test_a_line_stays_out_when_it_is_written_again_with_a_change(builder, synced):
    trace = builder(1).turn("Go", "the password is k3vw9token")
    forget_item(history := synced(trace), "k3vw9token")
    trace.lines += [line | {"new": 1} for line in trace.lines if "k3vw9" in str(line)]
    assert texts(synced(trace.turn("More", "Yes"))) == ["Go", "More", "Yes"]
    assert files_holding(history.folder, "k3vw9token") == set()


def test_a_forgotten_row_does_not_come_back_in_an_export(synced, tmp_path):
    forget_item(history := synced(trace := OpenCode(1).turn("Go", "k3vw9token")), "k3vw9token")
    (tmp_path / "export.json").write_bytes(trace.data())
    history.sync(tmp_path / "export.json")
    assert (texts(history), files_holding(history.folder, "k3vw9token")) == (["Go"], set())


@pytest.mark.parametrize("row", ["session", "user", "assistant"])
def test_what_remains_is_restored_when_a_row_above_it_is_erased(row, synced, tmp_path):
    trace = OpenCode(1).ask("Go").run("ls", "files")
    if row == "session":
        trace.title = SECRET
    else:
        trace.lines[row == "assistant"]["info"]["summary"] = {"title": SECRET}
    (history := synced(trace)).forget(secret=SECRET)
    assert history.restore(trace.id, to=tmp_path / "out").failed == []
    with History(tmp_path / "again") as again:
        again.sync(tmp_path / "out")
        assert timeline(again, trace) == [
            ("human.request", "Go"),
            ("agent.tool_call.shell", "ls"),
            ("tool.output", "files"),
        ]


def test_a_half_written_document_takes_nothing_away(history, home):
    trace = Gemini(1).turn("One", "1")
    path = save_document(trace, home)
    history.sync()
    path.write_bytes(trace.turn("Two", "2").document()[:-90])
    assert "half written" in history.sync().failed[0].problem
    assert texts(history) == ["One", "1"]
    save_document(trace, home)
    assert (history.sync().failed, texts(history)) == ([], ["One", "1", "Two", "2"])


@pytest.mark.parametrize("by_patch", [True, False])
def test_a_replys_text_may_come_later(by_patch, synced):
    trace = Gemini(1).ask("Go").answer("")
    late = trace.last | {"content": "Late"}
    synced(trace)
    trace.add(**{"$patch": {"updates": [late]}} if by_patch else late).add(**late)
    assert timeline(synced(trace)) == [("human.request", "Go"), ("agent.final_answer", "Late")]


def test_a_rewind_over_an_interrupted_turn_is_one(synced):
    trace = Gemini(1).turn("One", "1").ask("Two")
    request = trace.last
    trace.run("ls").message("info", "Request cancelled.").rewind(request).turn("Three", "3")
    history = synced(trace)
    query = "SELECT text FROM items WHERE role = 'human.request' AND active"
    assert column(history, query) == ["One", "Three"]


def test_deleted_rows_come_back_as_the_first_generation(synced, tmp_path):
    trace = OpenCode(1).turn("One", "1")
    synced(trace)
    trace.lines.clear()
    history = synced(trace)
    for generation, messages in ((None, 0), (1, 2)):
        (file,) = history.restore(
            trace.id, to=tmp_path / str(messages), generation=generation
        ).written
        with open(file.path, "rb") as restored:
            assert (file.generations, len(json.load(restored)["messages"])) == (2, messages)


def test_an_export_prevails_over_rows_that_are_older(synced, tmp_path):
    trace = OpenCode(1).turn("Go", "par")
    history = synced(trace)
    next(part for part in trace.lines[-1]["parts"] if "text" in part)["text"] = "partly"
    trace.lines[-1]["info"]["time"]["completed"] = trace.tick()
    (tmp_path / "export.json").write_bytes(trace.data())
    history.sync(tmp_path / "export.json")
    assert texts(history) == ["Go", "partly"]


@pytest.mark.parametrize("kind", [ClaudeStream, CodexExec])
@pytest.mark.parametrize("way", ["appended", "overwritten"])
def test_two_runs_in_one_file_both_count(kind, way, history, tmp_path):
    first, path = kind(1).turn("Go", "One"), tmp_path / "run.jsonl"
    path.write_bytes(earlier := first.data())
    history.sync(path)
    if way == "appended":
        path.write_bytes(earlier + kind(2).turn("Go", "Two").data())
    else:
        path.write_bytes(first.turn("Go", "Two").data().removeprefix(earlier))
    history.sync(path)
    assert one(history, "SELECT sum(input) FROM model_calls") == 2220
    assert sorted(texts(history)) == ["One", "Two"] and history.audit().ok
