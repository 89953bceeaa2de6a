"""Runtimes that write their history again, and output that is saved twice to one file."""

import json

import pytest
from builders import ClaudeStream, CodexExec, Gemini, OpenCode
from support.queries import column, one, responses, timeline
from support.remains import files_holding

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
    assert SECRET in texts(synced(other.turn(SECRET, "Kept")))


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


def test_a_document_that_was_forgotten_and_rewritten_is_no_copy_of_itself(synced, home):
    trace = Gemini(1).turn("One", "1")
    save_document(trace, home)
    synced().forget(records=[1])
    save_document(trace.turn("Two", "2"), home)
    assert responses(synced()) == {trace.id: 2}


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
