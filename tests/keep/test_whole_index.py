"""No question is answered from part of an index as if it were the whole."""

import pytest
from builders import Claude, Pi
from support.queries import contents

from tracekeep import History, Ledger, NoIndexError
from tracekeep.runtimes.registry import runtimes
from tracekeep.sync import index_scheduler, workers


@pytest.fixture
def history(history, monkeypatch, home):
    """Its syncs commit after each Session."""
    monkeypatch.setattr(workers, "JOB_TASKS", 1)
    monkeypatch.setattr(index_scheduler, "_COMMIT_SECONDS", -1)
    for seed in range(6):
        (Claude, Pi)[seed % 2](seed).turn("Ask", "Done").write(home)
    with Ledger() as ledger:
        ledger.cycle("ada", "c1").reflecting("A thought")
    history.sync()
    history.warn_behind = False
    return history


@pytest.mark.parametrize(("runtime", "sessions"), [("claude", 3), ("ledger", 1), ("codex", 0)])
def test_a_new_reader_reads_its_own_sessions_again_and_no_total_dips(
    runtime, sessions, history, monkeypatch
):
    before, total, seen = contents(history), history.usage().total, []
    monkeypatch.setattr(type(runtimes()[runtime]), "version", 99)
    with History() as reader:
        reader.warn_behind = False
        report = history.sync(progress=lambda *_: seen.append(reader.usage().total))
    assert (report.sessions, report.rebuilt, contents(history)) == (sessions, False, before)
    assert seen and all(each == total for each in seen)
    assert history.sync().sessions == 0


def test_reading_again_goes_on_where_it_ran_out_of_time(history, monkeypatch):
    total = history.usage().total
    monkeypatch.setattr(type(runtimes()["claude"]), "version", 99)
    assert not history.catch_up(0).complete
    assert (history.usage().total, history.freshness().behind) == (total, True)
    assert (history.sync().sessions, history.freshness().behind) == (2, False)


def test_an_index_that_is_being_built_answers_nothing(history, cli):
    total = history.usage().total
    (history.folder / "index.db").unlink()
    assert not history.catch_up(0).complete
    for question in (history.usage, history.sessions, lambda: history.sql("SELECT 1 FROM items")):
        with pytest.raises(NoIndexError, match="not built yet"):
            question()
    assert "not built yet" in cli("export", "--all", code=1).stderr
    history.sync()
    assert history.usage().total == total
