"""A page that is kept never outlives what it shows."""

from ledger.support import behind_its_back
from web.support import links, text_of

from tracekeep.ledger import Ledger, LedgerAdmin


def test_the_ledgers_pages_follow_appends_and_erasures_at_once(synced, serve):
    with Ledger() as ledger:
        cycle = ledger.cycle("ada", "one")
        first = cycle.acting("a.b", "Regrettable")
        synced()
        served = serve()

        def pages():
            return [text_of(served.get(f"/ledger/ada{path}")) for path in ("", "/0", "/score")]

        assert pages() == pages()
        assert "Regrettable" in pages()[1]
        cycle.thinking("On second thoughts")
        assert all("2 records" in page or "2 steps" in page for page in pages())
    with LedgerAdmin() as admin:
        admin.erase([first.record_id])
    assert not any("Regrettable" in page for page in pages())


def test_no_kept_page_outlives_damage(synced, serve):
    with Ledger() as ledger:
        ledger.cycle("ada", "one").acting("a.b", "Bought")
    history, served = synced(), serve()
    paths = [f"/ledger/ada{path}" for path in ("", "/0", "/score")]
    for path in paths:
        served.get(path)
    damage = "UPDATE entries SET body = CAST(replace(body, 'Bought', 'Sold') AS BLOB)"
    behind_its_back(history.folder, damage)
    assert all("damaged" in served.get(path, 500).text for path in paths)


def test_what_is_pending_follows_the_trace_as_it_grows_and_is_erased(serve):
    def check(count):
        found = ledger.pending("ada")
        listed = [url[-36:] for url in links(served.get("/ledger/ada/pending"), "data-row")]
        assert sorted(listed) == sorted(step.record_id for step in found.actings + found.cycles)
        assert len(listed) == count

    with Ledger() as ledger, LedgerAdmin() as admin:
        with ledger.cycle("ada", "one") as cycle:
            cycle.acting("a.b", "Sent", status="pending", execution_id="x")
        served = serve()
        check(1)
        with ledger.cycle("ada", "two") as cycle:
            answer = cycle.acting("a.b", "Arrived", execution_id="x")
            check(1)
        check(0)
        admin.erase([answer.record_id])
        check(1)
        check(1)
