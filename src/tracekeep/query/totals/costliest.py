"""The costliest models, projects and Sessions. Three reports of `usage` take twice as long."""

from typing import Any

import apsw
from msgspec import Struct

from tracekeep.query.scope import Scope
from tracekeep.query.sessions import Session, sessions_by_id
from tracekeep.query.totals.usage import KEYS, spending_in

_SUMMED = ("input", "output", "cost_usd", "unpriced_calls")


class Share(Struct):
    # A model's name, a folder, or a Session's id.
    key: Any
    input: int
    output: int
    cost_usd: float | None
    unpriced_calls: int
    session: Session | None = None


def read_costliest(
    db: apsw.Connection, scope: Scope, model: str | None, pages: dict[str, range]
) -> dict[str, list[Share]]:
    """For "model", "project" or "session", the rows of `usage` that have these places."""
    rows, bindings = spending_in(db, scope, model)
    sums = ", ".join(f"sum({name}) AS {name}" for name in _SUMMED)
    # A Session's rows are added up once, however many keys are then asked of it.
    sources = (
        f"WITH spent AS NOT MATERIALIZED {rows},"
        f" owners AS MATERIALIZED (SELECT owner, {sums} FROM spent GROUP BY chunk)"
    )
    rankings = (
        f"""SELECT * FROM (SELECT '{by}', {KEYS[by]}, {sums}
        FROM {"spent" if by == "model" else "owners"} GROUP BY 2
        ORDER BY sum(cost_usd) DESC, sum(input + output) DESC, 2
        LIMIT {len(places)} OFFSET {places.start})"""
        for by, places in pages.items()
    )
    found: dict[str, list[Share]] = {by: [] for by in pages}
    ranked: list[Any] = db.execute(f"{sources} {' UNION ALL '.join(rankings)}", bindings).fetchall()
    for by, *row in ranked:
        found[by].append(Share(*row))
    sessions = sessions_by_id(db, (share.key for share in found.get("session", [])))
    for share in found.get("session", []):
        share.session = sessions[share.key]
    return found
