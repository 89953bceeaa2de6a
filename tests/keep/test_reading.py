"""Files as they really are: damaged, odd, or saved by an editor."""

import json

import pytest
from builders import Claude, Codex, Pi
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.invariants import check_invariants
from support.queries import column, one, rows, timeline

from tracekeep import History

every_runtime = pytest.mark.parametrize("runtime", [Claude, Codex, Pi])
CLEAN = [("human.request", "alpha"), ("agent.final_answer", "beta")]


@pytest.fixture
def sync_bytes(synced, home):
    def sync(trace, data):
        trace.write(home).write_bytes(data)
        return synced()

    return sync


@every_runtime
@pytest.mark.parametrize(
    "saved",
    [
        lambda data: b"\xef\xbb\xbf" + data,
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: b"\n" + data.replace(b"\n", b"\n \n"),
        lambda data: data[:-1],
        lambda data: data.replace(b"\n", b"\r\n")[:-2],
    ],
    ids=["byte order mark", "CRLF", "blank lines", "no final newline", "CRLF and no final newline"],
)
def test_an_editors_changes_make_no_difference(runtime, saved, sync_bytes):
    trace = runtime(1).turn("alpha", "beta")
    history = sync_bytes(trace, saved(trace.data()))
    assert timeline(history) == CLEAN
    assert history.status().odd_records == []


@pytest.mark.parametrize(
    "written",
    [
        "2026-03-02T09:00:00Z",
        "2026-03-02 10:00:00+01:00",
        "2026-03-02t09:00:00.0009z",
        "2026-03-02T09:00",
        1772442000000,
    ],
)
def test_spellings_of_a_time(written, synced):
    trace = Pi(1).ask("Go")
    trace.lines[1]["timestamp"] = written
    assert one(synced(trace), "SELECT occurred_at FROM items") == 1772442000000


@every_runtime
@pytest.mark.parametrize(
    "junk",
    [b"", b"\0\0\0", b'{"type":"user","message":{"content":[{"a":1},"cut sh'],
    ids=["glued", "NULs", "cut"],
)
def test_whole_objects_are_recovered_from_a_damaged_line(runtime, junk, sync_bytes):
    trace = runtime(1).turn("alpha", "beta")
    *lines, before, last, _ = trace.data().split(b"\n")
    data = b"\n".join([*lines, before + junk + last, b""])
    history = sync_bytes(trace, data)
    assert timeline(history) == CLEAN
    (odd,) = history.status().odd_records
    assert (odd.status, odd.line) == ("recovered", len(lines) + 1)
    assert history.record(odd.record_id).content == before + junk + last


@every_runtime
def test_what_is_not_understood_is_kept_counted_and_shown(runtime, sync_bytes, cli):
    trace = runtime(1).turn("alpha", "beta")
    trace.lines += [{"type": "hologram"}] * 2
    history = sync_bytes(trace, b"not json\n" + trace.data() + b"[1]\n")
    assert timeline(history) == CLEAN
    assert {(o.status, o.kind, o.count) for o in history.status().odd_records} == {
        ("malformed", None, 2),
        ("unknown", "hologram", 2),
    }
    assert "hologram" in cli("status").stdout


def test_a_field_of_another_type_costs_only_that_field(synced):
    trace = Claude(1).turn("alpha", "beta")
    trace.lines[1]["message"]["usage"]["cache_read_input_tokens"] = 10**30
    trace.lines[1]["cwd"] = {"now": "an object"}
    history = synced(trace)
    assert timeline(history) == CLEAN
    assert rows(history, "SELECT input, cached FROM model_calls") == [(110, None)]
    assert column(history, "SELECT status FROM records") == ["ok", "partial"]


def test_surrogates_nul_and_bad_bytes_stay_in_evidence_and_out_of_text(sync_bytes):
    trace = Claude(1).turn("a LONE b\0c", "d BAD e")
    data = trace.data().replace(b"LONE", b"\\ud83d").replace(b"BAD", b"\xff")
    history = sync_bytes(trace, data)
    assert [text for _, text in timeline(history)] == ["a \ufffd b\ufffdc", "d \ufffd e"]
    assert [history.record(number).content for number in (1, 2)] == data.splitlines()


def test_a_line_nested_too_deeply_is_archived_and_reported(sync_bytes):
    trace = Claude(1).turn("alpha", "beta")
    deep = b'{"type":"user","content":' + b"[" * 100_000 + b"]" * 100_000 + b"}"
    history = sync_bytes(trace, deep + b"\n" + trace.data())
    assert timeline(history) == CLEAN
    (odd,) = history.status().odd_records
    assert (odd.status, history.record(odd.record_id).content) == ("too_deep", deep)


def test_files_that_yield_nothing_are_shown_and_stop_no_other(history, home, tmp_path, cli):
    native = Claude(1).turn("alpha", "beta").write(home).parent
    (native / "junk.jsonl").write_text("not json\n")
    (native / "summary.jsonl").write_text('{"type":"summary","summary":"Hi","leafUuid":"x"}\n')
    (native / "broken.jsonl.zst").write_bytes(b"not zstd")
    Codex(1).write(home)
    other = tmp_path / "other"
    other.mkdir()
    (other / "empty.jsonl").touch()
    (other / "dataset.jsonl").write_text('{"question": "not a trace"}\n')
    (other / "wide.jsonl").write_text(Pi(1).data().decode(), encoding="utf-16")
    assert "broken.jsonl.zst" in cli("sync", home, other, code=1).stderr
    status = history.status()
    assert timeline(history) == CLEAN
    assert (len(status.without_items), len(status.failed)) == (3, 1)
    assert [note.problem for note in status.skipped] == [
        "not a trace of a known runtime",
        "empty",
        "saved as UTF-16, where traces are UTF-8",
    ]


def _mutate(value, random, odd):
    if isinstance(value, dict):
        return {
            key: _mutate(each, random, odd) for key, each in value.items() if random.random() > 0.02
        }
    if isinstance(value, list) and random.random() > 0.05:
        return [_mutate(each, random, odd) for each in value]
    return random.choice(odd) if random.random() < 0.06 else value


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(random=st.randoms(use_true_random=True), runtime=st.sampled_from([Claude, Codex, Pi]))
def test_no_shape_of_line_breaks_the_sync_or_the_model(random, runtime, tmp_path_factory):
    trace = (
        runtime(1)
        .turn("a", "b", "ls | wc")
        .ask("c")
        .run("x", "y", 1)
        .steer("d")
        .interrupt()
        .fork(2)
        .turn("e", "f")
    )
    odd = [None, "", "x", -1, 2**70, 1.5, True, [], [None], [[1]], {}, {"text": 1}]
    lines = [
        trace.lines[0],
        *(_mutate(line, random, odd) for line in trace.lines[1:] if random.random() > 0.1),
    ]
    folder = tmp_path_factory.mktemp("fuzz")
    (folder / "t.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    with History(folder / "data") as history:
        assert history.sync(folder / "t.jsonl").failed == []
        assert one(history, "SELECT count(*) FROM records") == len(lines)
        check_invariants(history)
