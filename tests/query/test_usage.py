import json
import random
import time
from collections import Counter
from datetime import UTC, datetime

import pytest
from builders import Claude, Codex, Pi
from make_history import make_history

from tracekeep.cli import fresh
from tracekeep.index.summaries import CHUNK
from tracekeep.query.totals.usage import KEYS


@pytest.fixture
def in_kathmandu(monkeypatch):
    with monkeypatch.context() as zone:
        zone.setenv("TZ", "NPT-5:45")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.skipif(not hasattr(time, "tzset"), reason="Windows cannot change a process's zone")
def test_periods_are_local(synced, in_kathmandu):
    sunday_night = datetime(2026, 5, 31, 18, 14, 56, tzinfo=UTC)
    history = synced(Claude(1, start=sunday_night).turn("A", "B").turn("C", "D"))
    keys = {by: [row.key for row in history.usage(by).rows] for by in ("day", "week", "month")}
    assert keys == {
        "day": ["2026-05-31", "2026-06-01"],
        "week": ["2026-05-25", "2026-06-01"],
        "month": ["2026-05", "2026-06"],
    }


@pytest.mark.parametrize("by", KEYS)
def test_every_row_opens_down_to_its_records(by, synced, home):
    make_history(home)
    history = synced()
    usage = history.usage(by)
    assert (
        usage.total.calls == history.sql("SELECT count(*) AS n FROM model_calls").rows[0]["n"] == 17
    )
    for row in usage.rows:
        calls = history.model_calls(by, row.key).calls
        assert (len(calls), sum(call.input for call in calls)) == (row.calls, row.input)
        assert sum(call.cost_usd for call in calls) == pytest.approx(row.cost_usd)
        assert history.record(calls[0].record_id).session == calls[0].session


def test_a_project_is_opened_by_its_name(synced, cli):
    synced(*(Pi(cwd, cwd).turn("A", "B") for cwd in ("/a/shop", "/a/lib", "/b/lib")))
    assert cli("usage", "--by", "project").stdout.splitlines()[2].split()[::7] == [
        "shop",
        "/a/shop",
    ]
    assert len(cli("usage", "--by", "project", "--records", "shop").stdout.splitlines()) == 2
    assert "several folders" in cli("usage", "--by", "project", "--records", "lib", code=1).stderr


def test_a_session_counts_with_its_subagents_and_cache_tiers_apart(synced):
    parent = Claude(1).ask("Go")
    child = parent.delegate("Look", "Seen").answer("Seen")
    (row,) = synced(parent, child).usage("session").rows
    assert (row.key, row.calls, row.cached, row.cache_write) == (parent.id, 2, 2000, 200)
    assert row.cost_usd == pytest.approx(2 * (10 * 3 + 1000 * 0.3 + 100 * 3.75 + 20 * 15) / 1e6)


def test_an_unknown_model_is_unpriced_and_a_terminal_gets_bars(synced, cli, monkeypatch):
    odd = Claude(2)
    odd.model = "house-model"
    usage = synced(Claude(1).turn("A", "B"), odd.turn("A", "B")).usage("model")
    assert [(row.key, row.cost_usd is None) for row in usage.rows] == [
        ("claude-sonnet-4-5", False),
        ("house-model", True),
    ]
    assert (usage.total.unpriced_calls, usage.unpriced_models) == (1, ["house-model"])
    shown = cli("usage", "--by", "model")
    assert [line.split()[-1] for line in shown.stdout.splitlines()] == [
        "Cost",
        "$0.0010",
        "unpriced",
        "$0.0010+",
    ]
    assert "1 call with no known price: house-model" in shown.stderr
    assert len(json.loads(cli("usage", "--records", "--json").stdout)["calls"]) == 2
    assert "unpriced" in cli("usage", "--by", "model", "--records", "house-model").stdout
    monkeypatch.setattr(fresh, "on_terminal", lambda: True)
    assert "█" * 10 in cli("usage").stdout


def test_stats(synced, home, cli):
    parent, *_ = make_history(home)
    history = synced()
    stats = history.stats()
    assert (stats.loops, stats.interrupted, stats.steering, stats.tool_calls) == (7, 1, 1, 11)
    assert [(t.name, t.count, t.failed, t.mean_ms) for t in stats.programs[:2]] == [
        ("pytest", 3, 1, 1000),
        ("alembic", 2, 1, 250),
    ]
    assert [each.name for each in stats.files] == ["/work/shop/src/gateway.py"]
    assert (stats.costliest_loops[0].session, stats.costliest_loops[0].calls) == (parent.id, 5)
    assert [each.name for each in history.stats(runtime="codex").tools] == ["exec_command"]
    assert "7 Loops in 5 Sessions: 6 completed, 1 interrupted" in cli("stats").stdout


def test_sums_equal_the_rows_through_appends_late_parents_and_forgetting(synced, home):
    chance = random.Random(2)
    traces = [Claude(1), Codex(1), Pi(1)]

    def check(history):
        times = [
            row["occurred_at"] for row in history.sql("SELECT occurred_at FROM items", limit=0).rows
        ]
        for since, until in [(None, None), *(sorted(chance.sample(times, 2)) for _ in range(4))]:
            span = f"occurred_at >= {since or 0} AND occurred_at < {until or 2**62}"
            calls = history.sql(f"SELECT input FROM model_calls WHERE {span}", limit=0).rows
            assert history.usage(since=since, until=until).total.input == sum(
                c["input"] for c in calls
            )
            ran = history.sql(
                f"""SELECT programs ->> 0 AS name, item_id IN (SELECT call_item_id FROM items WHERE failed) IS 1 AS bad
                FROM items WHERE programs NOT NULL AND NOT inherited AND {span}""",
                limit=0,
            ).rows
            counts, failures = (
                Counter(r["name"] for r in ran),
                Counter(r["name"] for r in ran if r["bad"]),
            )
            tallies = history.stats(since=since, until=until, limit=0).programs
            assert {t.name: (t.count, t.failed or 0) for t in tallies} == {
                n: (counts[n], failures[n]) for n in counts
            }

    for turns in (3, 520, 2):  # Past a chunk of ids.
        for trace in traces:
            for _ in range(turns if trace is traces[0] else 3):
                trace.turn("Go", "Done", chance.choice(["ls", "make"]), "x", chance.randint(0, 1))
        check(synced(*traces))
    pending = traces[0].ask("More").tool_use("Bash", command="sleep 1")
    check(synced(traces[0].reply(pending, stop="tool_use")))
    check(synced(traces[0].result(pending, "Exit code 1", True)))
    late = Claude(7).turn("Go", "Done", "private-tool", "x")
    synced(late.fork("early").turn("On", "Done", "ls", "x"))
    check(history := synced(late))
    history.forget(traces[1].id, traces[0].id)
    check(history)


def test_a_models_whole_name_is_that_model_alone(synced):
    dated = Claude(2)
    dated.model += "-20250929"
    history = synced(Claude(1).turn("Go", "Done"), dated.turn("Go", "Done"))
    counts = [len(history.usage("model", model=name).rows) for name in (Claude.model, "claude")]
    assert counts == [1, 2]


def test_a_failure_written_before_its_call_is_counted_across_chunks(synced):
    trace = Claude(9).ask("Go.")
    for _ in range(CHUNK - 2):
        trace.reply("Working.", stop="tool_use")
    call = trace.tool_use("Bash", command="make")
    trace.result(call, "Exit code 2", failed=True).reply(call, stop="tool_use")
    synced(trace)
    for answer in ("Failed.", "Still."):  # The second is read from the saved state.
        (tool,) = synced(trace.answer(answer).run("ls")).stats().tools
        assert tool.failed == 1
