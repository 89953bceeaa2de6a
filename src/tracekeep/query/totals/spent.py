"""What single Sessions cost, each with its subagents, as `usage` counts them."""

from msgspec import Struct

from tracekeep.index.summaries import CHUNK
from tracekeep.model.ids import STRIDE
from tracekeep.query.connection import IndexReader

_CHUNKS = STRIDE // CHUNK


class Spent(Struct):
    """By a Session's model calls, and those of its subagents at any depth."""

    # Of its own calls.
    models: list[str]
    input: int
    output: int
    # Of the calls that have a price. None if none has.
    cost_usd: float | None
    # The subagents' part of that.
    subagents_usd: float | None
    unpriced_calls: int
    # Whether the provider may have billed more, as it has for any call without a price.
    lower_bound: bool


def read_spent(db: IndexReader, session_ids: list[int]) -> dict[int, Spent]:
    rows = db.execute(
        f"""WITH RECURSIVE family (top, member) AS (SELECT value, value FROM json_each(?)
            UNION SELECT top, child.session_id FROM family
            JOIN main._sessions AS parent ON parent.session_id = member
            JOIN main._sessions AS child ON child.delegated_key = parent.key
                AND child.runtime = parent.runtime)
        SELECT top, group_concat(DISTINCT iif(member = top, model, NULL)),
            sum(unpriced_calls + lower_bound_calls), sum(input), sum(output), sum(cost_usd),
            sum(cost_usd) FILTER (WHERE member != top), sum(unpriced_calls)
        FROM family CROSS JOIN _spending
            ON chunk BETWEEN member * {_CHUNKS} AND (member + 1) * {_CHUNKS} - 1 GROUP BY top""",
        (str(session_ids),),
    )
    return {
        each: Spent(models.split(",") if models else [], given, output, usd, theirs, none, low > 0)
        for each, models, low, given, output, usd, theirs, none in rows
    }
