"""What holds for all runtimes, and the smaller ones' own rules."""

import codecs
import json
import re

import pytest
from builders import (
    Antigravity,
    Claude,
    ClaudeStream,
    Codex,
    CodexExec,
    Copilot,
    Cursor,
    Gemini,
    OpenCode,
    Pi,
)
from support.invariants import check_invariants
from support.queries import column, contents, files_under, one, outcomes, parents, rows, timeline

from tracekeep import History
from tracekeep.runtimes.registry import runtimes

TOKENS = "SELECT sum(input), sum(output) FROM model_calls"


@pytest.mark.parametrize("builder", [Antigravity, Copilot, Cursor, Gemini, OpenCode])
def test_it_is_found_followed_searched_and_outlives_its_file(builder, synced, home, tmp_path):
    trace = builder(1).turn("First needle", "One")
    synced(trace)
    history = synced(trace.turn("Second", "Two", "make test | tail", "broken", 2))
    assert rows(history, "SELECT runtime, native_id FROM sessions") == [(trace.runtime, trace.id)]
    assert [text for _, text in timeline(history, where="role != 'tool.output'")] == [
        "First needle",
        "One",
        "Second",
        "make test | tail",
        "Two",
    ]
    failures = rows(history, "SELECT exit_code, call_item_id > 0 FROM items WHERE failed")
    assert failures == ([] if builder is Cursor else [(2, 1)])
    assert history.sync().sessions == 0
    before = timeline(history)
    (home / trace.place()).unlink()
    assert history.sync().missing == 1
    history.rebuild()
    assert len(history.search("needle").hits) == 1
    history.restore(trace.id, to=tmp_path / "out")
    with History(tmp_path / "again") as again:
        again.sync(tmp_path / "out")
        assert timeline(again) == before


@pytest.mark.parametrize("builder", [ClaudeStream, CodexExec])
def test_saved_output_is_read_among_other_files(builder, history, tmp_path):
    trace = builder(1).turn("", "One", "make", "broken", 2).turn("", "Two")
    path = trace.write(tmp_path)
    path.write_bytes(b"Reading the prompt from stdin...\n" + path.read_bytes())
    (path.parent / "package.json").write_text("{}")
    report = history.sync(path.parent)
    assert (report.files, report.skipped) == (1, [])
    check_invariants(history)
    assert timeline(history, columns="role, exit_code") == [
        ("agent.tool_call.shell", None),
        ("tool.output", 2),
        ("agent.final_answer", None),
        ("agent.final_answer", None),
    ]
    assert (outcomes(history), one(history, TOKENS)) == (["completed"] * 2, (3330, 60))


@pytest.mark.parametrize("spelling", [rb"\1.0", rb'"\1"', rb'"\1.0"', rb"\1e0"])
@pytest.mark.parametrize(
    "builder", [Claude, ClaudeStream, Codex, CodexExec, Copilot, Gemini, OpenCode, Pi]
)
def test_a_whole_number_may_be_spelled_otherwise(builder, spelling, history, tmp_path):
    trace, path = builder(1).turn("Go", "Done", "make", "broken", 2), tmp_path / "trace.json"
    data = (trace.shut_down() if builder is Copilot else trace).data()
    path.write_bytes(re.sub(rb'(?<=[^\\]":) ?(\d{1,9})(?=[,}\n])', spelling, data))
    assert history.sync(path).odd_records == {}
    assert one(history, TOKENS) == (2220, 40)
    assert column(history, "SELECT exit_code FROM items WHERE failed") == [2]


def test_saved_output_yields_to_the_sessions_own_trace(synced, history, tmp_path):
    trace, printed = Claude(1).turn("Ask", "Done"), ClaudeStream(1)
    printed.id = trace.id
    history.sync(printed.turn("Ask", "Done").write(tmp_path).parent)
    assert timeline(synced(trace), columns="text") == [("Ask",), ("Done",)]
    assert one(history, "SELECT count(*) FROM model_calls") == 1
    assert history.restore(trace.id, to=tmp_path / "out").failed == []
    assert (tmp_path / "out" / trace.place()).read_bytes() == trace.data()


def test_resumed_codex_runs_are_ordered_and_counted_by_their_totals(history, tmp_path):
    trace = CodexExec(1).turn("", "One", "make")
    trace.write(tmp_path)
    trace.lines.clear()
    history.sync(trace.turn("", "Two").write(tmp_path).parent)
    assert column(history, "SELECT usage ->> 'input' FROM loops ORDER BY loop_id") == [2220, 1110]


def test_only_the_runtimes_that_never_rewrite_say_so():
    builtin = "antigravity claude codex copilot cursor gemini opencode pi".split()  # noqa: SIM905
    steady = [name for name in builtin if runtimes()[name].is_append_only("trace", "lines")]
    assert steady == ["claude", "codex", "gemini", "pi"]
    for kind, framing in (("side", "whole"), ("trace", "document"), ("trace", "rows")):
        assert not any(runtimes()[name].is_append_only(kind, framing) for name in builtin)


def test_what_else_lies_in_a_runtimes_folder_is_kept_and_not_read(synced, home):
    for trace in (traces := [Antigravity(1), Copilot(1), Cursor(1), Gemini(1)]):
        path = trace.turn("Ask", "Done").write(home)
        (path.parent / "other" / "deep").mkdir(parents=True)
        (path.parent / "other" / "deep" / "chunk.jsonl").write_bytes(trace.data()[5:])
    report = synced().sync()
    assert (report.files, report.skipped) == (2 * len(traces), [])
    kinds = column(synced(), "SELECT kind FROM sources ORDER BY kind")
    assert kinds == ["kept"] * len(traces) + ["trace"] * len(traces)


# Gemini CLI


def test_gemini_rewinds_are_inactive_but_a_failed_request_is_not(synced):
    trace = Gemini(1).turn("One", "1").ask("Two")
    second = trace.last
    trace.answer("2").rewind(second).ask("Three")
    history = synced(trace.rewind(trace.last).turn("Four", "4"))
    assert timeline(history, columns="text", where="NOT active") == [("Two",), ("2",)]
    assert outcomes(history) == ["completed", "completed", "failed", "completed"]
    assert one(history, TOKENS) == (3330, 60)


def test_gemini_copies_after_a_compaction_are_witnesses_that_can_be_rewound_to(synced):
    trace = Gemini(1).turn("One", "1").turn("Two", "2")
    old = [message["id"] for message in trace.messages()]
    trace.ask("<state_snapshot>So far</state_snapshot>")
    trace.message("gemini", [{"text": "Got it. Thanks for the additional context!"}])
    copy = trace.ask("Two").last
    trace.message("gemini", [{"text": "2"}]).add(**{"$patch": {"removeIds": old}})
    history = synced(trace.rewind(copy).turn("Two", "again"))
    said = timeline(history, None, "text, json_array_length(record_ids), active", "loop_id")
    assert said == [
        ("One", 1, 1),
        ("1", 1, 1),
        ("Two", 2, 0),
        ("2", 2, 0),
        ("Two", 1, 1),
        ("again", 1, 1),
    ]


def test_a_gemini_document_is_rewritten_and_then_migrated_without_doubling(synced, home):
    trace = Gemini(1).turn("One", "1", "ls", "files")
    path = trace.write(home).rename((home / trace.place()).with_suffix(".json"))
    for data in (trace.document()[:400], trace.document(), trace.turn("Two", "2").document()):
        path.write_bytes(data)
        history = synced()
    assert one(history, "SELECT count(*), sum(missing) FROM sources") == (1, 0)
    before = timeline(history)
    assert timeline(synced(trace.turn("Three", "3")))[:-2] == before
    assert (len(before), one(history, TOKENS)) == (6, (4440, 80))


@pytest.mark.parametrize("builder", [Gemini, OpenCode])
@pytest.mark.parametrize(
    "save",
    [
        lambda data: codecs.BOM_UTF8 + data.replace(b"\n", b"\r\n") + b"\r\n",
        lambda data: json.dumps(json.loads(data), sort_keys=True).encode(),
    ],
    ids=["from Windows", "sorted on one line"],
)
def test_a_document_reads_the_same_however_it_was_saved(builder, save, history, tmp_path):
    trace = builder(1).turn("One", "1", "ls", "files")
    data = save(trace.document() if builder is Gemini else trace.data())
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "any name.json").write_bytes(data)
    assert history.sync(tmp_path / "in").odd_records == {}
    assert (len(timeline(history)), one(history, TOKENS)) == (4, (2220, 40))
    history.restore(all=True, to=tmp_path / "out")
    assert list(files_under(tmp_path / "out").values()) == [data]


@pytest.mark.parametrize("builder", [Gemini, OpenCode])
def test_an_odd_field_in_every_message_costs_a_document_only_that(builder, history, tmp_path):
    trace = builder(1)
    for _ in range(100):
        trace.turn("Go", "Done")
    data = trace.document() if builder is Gemini else trace.data()
    (tmp_path / "t.json").write_bytes(re.sub(rb'("model(ID)?": )("[^"]*")', rb"\1[\3]", data))
    assert history.sync(tmp_path / "t.json").odd_records == {"partial": 1}
    assert (len(timeline(history)), one(history, TOKENS)) == (200, (111_000, 2000))


@pytest.mark.parametrize("builder", [Claude, Gemini, Pi])
def test_a_number_of_thousands_of_digits_costs_nothing(builder, synced, home):
    path, digits = builder(1).turn("One", "1", "ls", "MANY").write(home), "9" * 5000
    path.write_text(re.sub('"[^"]*MANY[^"]*"', digits, path.read_text()))
    assert timeline(synced(), columns="text") == [("One",), ("ls",), (digits,), ("1",)]


@pytest.mark.parametrize("builder", [Gemini, Cursor])
def test_a_subagent_is_known_by_its_folder(builder, synced):
    parent = builder(1).turn("Ask", "Done")
    child = builder(2, parent=parent.id).turn("Task", "Did")
    history = synced(parent, child)
    assert parents(history, "delegated_from") == {child.id: (parent.id, "structural")}
    assert timeline(history, child)[0] == ("agent.delegation", "Task")


# Antigravity


def test_antigravitys_full_transcript_replaces_the_short_one(synced):
    history = synced(Antigravity(1, short=True).turn("Ask", "Cut…", 'echo "a"'))
    assert timeline(history, columns="text")[1::2] == [('echo "a"',), ("Cut…",)]
    synced(Antigravity(1).turn("Ask", "Whole", '"./my tool"'))
    assert timeline(history, columns="text")[1::2] == [('"./my tool"',), ("Whole",)]


def test_an_antigravity_subagent_is_linked_by_its_parents_word_in_either_order(tmp_path):
    child, parent = Antigravity(2).turn("Task", "Did"), Antigravity(1).ask("Ask")
    named = json.dumps({"conversationId": child.id})
    parent.use("invoke_subagent", named, Subagents=[{"Prompt": "Task"}])
    found = []
    for name, order in (("a", (parent, child)), ("b", (child, parent))):
        with History(tmp_path / name) as history:
            for trace in order:
                history.sync(trace.write(tmp_path))
            assert parents(history, "delegated_from") == {child.id: (parent.id, "structural")}
            found.append(contents(history))
    assert found[0] == found[1]


# Copilot CLI and Cursor


@pytest.mark.parametrize("carried_over", [True, False])
def test_copilots_totals_count_once_across_a_resume(carried_over, synced):
    trace = Copilot(1).turn("One", "1").shut_down().event("session.resume")
    trace.responses *= carried_over
    trace.ask("Two").run("ls").ask("Also", "steering").answer("2").shut_down()
    trace.lines += trace.copied_lines()
    history = synced(trace)
    assert column(history, "SELECT usage ->> 'input' FROM loops ORDER BY loop_id") == [1110, 2220]
    assert timeline(history, where="role = 'human.steering'") == [("human.steering", "Also")]


def test_cursors_only_times_are_in_the_prompt(synced):
    written = "<timestamp>Sunday, Aug 2, 2026, 12:51 AM (UTC+5:30)</timestamp>\n"
    history = synced(Cursor(1).ask("Ask", written).answer("Done"))
    query = "SELECT datetime(created_at / 1000, 'unixepoch') FROM sessions"
    assert one(history, query) == "2026-08-01 19:21:00"
    assert timeline(history, columns="text") == [("Ask",), ("Done",)]
