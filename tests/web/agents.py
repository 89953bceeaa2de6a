"""Agents whose cycles go every way that a page must tell apart."""

from types import SimpleNamespace

from tracekeep.ledger import tool


@tool
def quote(market):
    return {"home": 2.1}


@tool
def research(market):
    return quote(market)


def eventful_trader(ledger):
    """One cycle that closed, with a failure and a rejection, and one that broke off."""
    with ledger.cycle("scout", "tips") as cycle:
        tip = cycle.thinking("Home is underpriced", confidence=0.7)
    with ledger.cycle("trader", "match/1") as cycle:
        cycle.observing("The odds moved", {"home": 2.1}, source="feed")
        research("match 1")
        cycle.thinking("The scout is right", alternatives=["Stay out"], cites=tip)
        placed = cycle.acting("bet.place", "10 on home", status="pending", execution_id="b1")
        failed = cycle.acting("bet.place", "10 on home", status="failed", execution_id="b1")
        rejected = cycle.attesting("risk desk", "reject", reason="Over the limit")
    cycle = ledger.cycle("trader", "match/2")
    waiting = cycle.acting("bet.place", "5 on away", status="pending", execution_id="b2")
    began = cycle.other("tracekeep.call_began", {"call": "unended", "tool": "confirm"})
    return SimpleNamespace(
        tip=tip, placed=placed, failed=failed, rejected=rejected, waiting=waiting, began=began
    )


def careless_forecaster(ledger):
    with ledger.cycle("oracle", "monday") as cycle:
        replaced = cycle.forecast("Will it rain in the northern valleys on 2026-07-19?", 0.5)
        counted = cycle.forecast("Will it rain in the northern valleys on 2026-07-19?", 0.12)
    with ledger.cycle("oracle", "tuesday") as cycle:
        cycle.resolve("Will it rain in the northern valleys on 2026-07-19?", False)
        conflicting = cycle.resolve("Will it rain in the northern valleys on 2026-07-19?", True)
        late = cycle.forecast("Will it rain in the northern valleys on 2026-07-19?", 0.01)
        cycle.observing("Line-ups", {"injured": 2})
        unresolved = cycle.forecast("Who wins match 17?", 0.6, "home")
    return SimpleNamespace(
        replaced=replaced,
        counted=counted,
        conflicting=conflicting,
        late=late,
        unresolved=unresolved,
    )
