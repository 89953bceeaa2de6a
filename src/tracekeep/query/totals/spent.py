"""What single Sessions cost."""

from msgspec import Struct

from tracekeep.index.summaries import CHUNK
from tracekeep.model.ids import STRIDE
from tracekeep.query.connection import IndexReader

_CHUNKS = STRIDE // CHUNK


class Spent(Struct):
    """By a Session's own model calls."""

    models: list[str]
    input: int
    output: int
    # None unless all have a price.
    cost_usd: float | None
    # Whether the provider may have billed more.
    lower_bound: bool


def read_spent(db: IndexReader, session_ids: list[int]) -> dict[int, Spent]:
    rows = db.execute(
        f"""SELECT value, group_concat(DISTINCT model), sum(input), sum(output),
            iif(sum(unpriced_calls), NULL, sum(cost_usd)), sum(lower_bound_calls)
        FROM json_each(?) CROSS JOIN _spending
            ON chunk BETWEEN value * {_CHUNKS} AND (value + 1) * {_CHUNKS} - 1 GROUP BY value""",
        (str(session_ids),),
    )
    return {
        each: Spent(models.split(",") if models else [], given, output, usd, bool(low))
        for each, models, given, output, usd, low in rows
    }
