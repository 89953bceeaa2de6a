"""A page that is kept never outlives what it shows."""

from ledger.support import behind_its_back
from web.support import text_of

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
