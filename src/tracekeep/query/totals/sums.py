"""Reading the index's running sums for some Sessions and some time, exactly."""

from collections.abc import Callable
from typing import Any

import apsw

from tracekeep.index.summaries import CHUNK, QUARTER_MS
from tracekeep.model.ids import STRIDE, id_range
from tracekeep.query.conditions import Conditions
from tracekeep.query.scope import Scope

SESSION_OF_CHUNK = f"chunk / {STRIDE // CHUNK}"


def summed(
    db: apsw.Connection, table: str, afresh: Callable[[str], str], scope: Scope
) -> tuple[str, list[Any]]:
    """A query for the rows of `table` that lie in the scope, and its bindings.

    A quarter of an hour that the scope's start or end cuts is summed `afresh`.
    """
    sessions, (since, until) = scope.sessions(db), scope.span()
    whole = Conditions()
    whole.of_sessions(SESSION_OF_CHUNK, sessions)
    whole.within("quarter", (since and -(-since // QUARTER_MS), until and until // QUARTER_MS))
    query = f"SELECT * FROM {table} WHERE {whole}"
    cut = [edge // QUARTER_MS for edge in (since, until) if edge and edge % QUARTER_MS]
    if not cut:
        return query, whole.bindings
    busy = Conditions()
    busy.among("quarter", cut)
    busy.of_sessions(SESSION_OF_CHUNK, sessions)
    found = db.execute(
        f"SELECT DISTINCT {SESSION_OF_CHUNK} FROM {table} WHERE {busy}", busy.bindings
    )
    spans = str([list(id_range(session_id)) for (session_id,) in found])
    exact = Conditions()
    exact.among(f"occurred_at / {QUARTER_MS}", cut)
    exact.within("occurred_at", (since, until))
    return (
        f"{query} UNION ALL SELECT * FROM ({afresh(str(exact))})",
        [*whole.bindings, spans, *exact.bindings],
    )
