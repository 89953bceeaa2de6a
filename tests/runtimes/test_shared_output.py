"""One file that holds the saved output of several Sessions."""

from itertools import chain, zip_longest
from random import Random

import pytest
import zstandard
from builders import ClaudeStream, CodexExec
from support.invariants import check_invariants
from support.queries import contents, files_under, one, rows, timeline
from support.remains import files_holding

from tracekeep import History

ANSWERS = """SELECT s.native_id, text, usage ->> 'input' FROM items JOIN loops USING (loop_id)
    JOIN sessions AS s ON s.session_id = items.session_id ORDER BY text"""


def runs():
    """Three Sessions of two runtimes, and then the first one resumed."""
    traces = [CodexExec(1), ClaudeStream(2), CodexExec(3)]
    data = b"".join(trace.turn("", f"Answer {n}").data() for n, trace in enumerate(traces))
    traces[0].lines.clear()
    return traces, data + traces[0].turn("", "Answer 3").data()


@pytest.mark.parametrize("name", ["run.jsonl", "run.jsonl.zst"])
def test_each_is_a_session_with_its_own_lines(name, history, tmp_path):
    (traces, data), path = runs(), tmp_path / name
    path.write_bytes(zstandard.compress(data) if name.endswith("zst") else data)
    assert (history.sync(path).new, history.sync(path).sessions) == (3, 0)
    check_invariants(history)
    assert rows(history, ANSWERS) == [(traces[n % 3].id, f"Answer {n}", 1110) for n in range(4)]
    assert (history.audit().notes, history.status().skipped) == ([], [])
    history.restore(all=True, to=tmp_path / "out")
    restored = b"".join(files_under(tmp_path / "out").values())
    assert sorted(restored.splitlines()) == sorted(data.splitlines())
    path.unlink()
    assert history.sync().missing == 3


@pytest.mark.parametrize("seed", range(5))
def test_it_may_be_synced_at_any_moment(seed, history, tmp_path):
    data, path = runs()[1], tmp_path / "run.jsonl"
    for size in [*sorted(Random(seed).sample(range(len(data)), 6)), len(data)]:
        path.write_bytes(data[:size])
        assert history.sync(path).failed == []
    with History(tmp_path / "fresh") as fresh:
        fresh.sync(path)
        assert contents(history) == contents(fresh)
    assert (one(history, "SELECT sum(missing) FROM sources"), history.audit().notes) == (0, [])


def test_parallel_claude_runs_are_told_apart(history, tmp_path):
    traces = [ClaudeStream(n).turn("", f"Answer {n}") for n in range(2)]
    lines = chain(*zip_longest(*(trace.data().splitlines(True) for trace in traces)))
    (tmp_path / "run.jsonl").write_bytes(b"".join(lines))
    history.sync(tmp_path / "run.jsonl")
    assert rows(history, ANSWERS) == [(traces[n].id, f"Answer {n}", 1110) for n in range(2)]


def test_forgetting_one_leaves_the_others(history, tmp_path):
    (traces, data), path = runs(), tmp_path / "run.jsonl"
    path.write_bytes(data)
    history.sync(path)
    assert history.forget(traces[0].id).remaining_files == [str(path)]
    history.forget(secret="Answer 1")
    path.write_bytes(data + ClaudeStream(4).turn("", "Answer 4").data())
    history.sync(path)
    assert [text for _, text in timeline(history)] == ["Answer 2", "Answer 4"]
    assert not any(files_holding(history.folder, f"Answer {n}") for n in (0, 1, 3))


@pytest.mark.parametrize("sessions", [1, 2])
def test_saving_over_it_loses_nothing(sessions, history, tmp_path):
    (traces, data), path = runs(), tmp_path / "run.jsonl"
    path.write_bytes(data)
    history.sync(path)
    for trace in traces:
        trace.lines.clear()
    path.write_bytes(b"".join(trace.turn("", "Later").data() for trace in traces[:sessions]))
    history.sync(path)
    check_invariants(history)
    assert len(timeline(history)) == 4 + sessions
    assert one(history, "SELECT count(*) FROM sources WHERE NOT missing") == sessions
    assert history.audit().ok
