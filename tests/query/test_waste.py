import pytest
from builders import Claude

# Of one of the builder's responses.
USUAL_COST = (10 * 3 + 1000 * 0.3 + 100 * 3.75 + 20 * 15) / 1e6


def waste(history, **filters):
    found = history.stats(**filters).waste
    return {each.kind: (each.count, pytest.approx(each.cost_usd)) for each in found if each.count}


def tokens(read, written):
    return {"cache_read_input_tokens": read, "cache_creation_input_tokens": written}


def test_a_cache_is_wasted_only_if_a_pause_lost_it(synced, cli):
    trace = Claude(1).ask("Go")
    for at, read, written in (
        ("10:00", 0, 50_000),
        ("10:01", 0, 50_000),  # No pause.
        ("10:30", 50_000, 30_000),  # Kept, and what is written is new.
        ("12:00", 0, 85_000),
        ("14:00", 0, 9000),  # Compacted.
    ):
        trace.reply("On", tokens=tokens(read, written), timestamp=f"2026-06-01T{at}:00Z")
    history = synced(trace, trace.fork(2, named=True))
    ((count, usd),) = [(w.count, w.cost_usd) for w in history.stats().waste if w.count]
    assert (count, usd) == (1, pytest.approx(80_000 * (3.75 - 0.3) / 1e6, rel=1e-3))
    assert [each.session for each in history.stats().waste[0].sessions] == [trace.id]
    assert waste(history, since="2026-06-01T13:00Z") == waste(history, project="other") == {}
    assert "cache rewritten: $0.28, 1 time in 1 Session\nEstimated as" in cli("stats").stdout


def test_a_failure_is_repeated_only_if_nothing_changed(synced):
    trace = Claude(1).ask("Go")
    for _ in range(3):
        trace.run("make", "no", 2).run("ls")
    trace.use("Edit", "ok", file_path="Makefile").run("make", "no", 2)
    trace.run("make").run("make", "no", 2).run("make test", "no", 2)
    trace.run("sed -i s/a/b/ Makefile").run("make", "no", 2)
    trace.run("rm -r build").run("make", "no", 2)
    assert waste(synced(trace)) == {"repeated_failures": (2, 2 * USUAL_COST)}


def test_a_huge_output_costs_until_the_context_shrinks(synced):
    trace = Claude(1).ask("Go").run("ls", "a " * 9000).run("cat log", "log " * 20_000)
    for read, written in ((0, 30_000), (30_000, 10), (30_000, 10), (1000, 10)):
        trace.reply("On", tokens=tokens(read, written))
    (huge,) = [each for each in synced(trace).stats().waste if each.count]
    assert (huge.kind, huge.count) == ("huge_outputs", 1)
    assert huge.cost_usd == pytest.approx(20_000 * (3.75 + 2 * 0.3) / 1e6, rel=1e-3)


def test_an_abandoned_branch_costs_its_own_calls(synced):
    trace = Claude(1).turn("First", "Done")
    kept = trace.leaf
    trace.ask("Wrong").run("make").answer("Oops").leaf = kept
    assert waste(synced(trace.turn("Right", "Done"))) == {"abandoned_branches": (1, 2 * USUAL_COST)}


def test_waste_without_a_price_is_not_free(synced):
    trace = Claude(1)
    trace.model = "house-model"
    found = synced(trace.ask("Go").run("make", "", 1).run("make", "", 1)).stats().waste
    assert [(w.count, w.cost_usd, w.unpriced) for w in found if w.count] == [(1, None, 1)]


def test_a_costly_loop_says_that_its_cost_is_a_lower_bound(synced, cli):
    trace = Claude(1).ask("Go").reply("Done", tokens={"service_tier": "unheard-of"})
    assert synced(trace).stats().costliest_loops[0].lower_bound_calls == 1
    assert "$0.0010+" in cli("stats").stdout
