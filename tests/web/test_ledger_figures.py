"""The ledger's pages give the worst case of what was erased, and numbers as they were signed."""

from decimal import Decimal

from tracekeep.ledger import Ledger, LedgerAdmin

LONG = "0.123456789012345678901"


def test_the_headline_is_the_worst_case_and_no_number_is_rounded(serve):
    with Ledger() as ledger, ledger.cycle("ada") as cycle, LedgerAdmin() as admin:
        cycle.forecast("A?", 0.9)
        cycle.resolve("A?", True)
        cycle.forecast("B?", 0.64)
        admin.erase([cycle.resolve("B?", False).record_id])
        cycle.tool_calling("quote", {"at": Decimal(LONG)}, {"price": Decimal(LONG)})
        act = cycle.acting("order.place", "Buy", {"price": Decimal(LONG)})
    served = serve()
    tiles, _, rest = served.get("/ledger/ada/score").text.partition("</dl>")
    assert "0.505" in tiles and "Brier score, at worst" in tiles and "0.010" not in tiles
    assert "a Brier score of 0.010" in rest
    page = served.get(f"/ledger/records/{act.record_id}").text
    assert page.count(LONG) == page.count(LONG[:12]) > 5
