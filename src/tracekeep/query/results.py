"""What came of tool calls."""

from collections.abc import Iterable
from typing import NamedTuple

import apsw

from tracekeep.index.relations import IS_REFUSED
from tracekeep.model.ids import STRIDE, id_range

# An output may be written a little before its call.
_EARLY = 2000


class Result(NamedTuple):
    failed: bool
    refused: bool
    output_ids: list[int]


def results_of(db: apsw.Connection, call_ids: Iterable[int]) -> dict[int, Result]:
    """For those of the calls that have an output. Each Session's Items are passed over once."""
    calls = sorted(call_ids, reverse=True)
    firsts = {call // STRIDE: call for call in calls}
    spans = [[first - _EARLY, id_range(session)[1]] for session, first in firsts.items()]
    rows = db.execute(
        f"""SELECT call_item_id, max(failed), max({IS_REFUSED}), group_concat(item_id)
        FROM json_each(?) CROSS JOIN main._items ON item_id BETWEEN value ->> 0 AND value ->> 1
        WHERE +call_item_id IN (SELECT value FROM json_each(?)) GROUP BY 1""",
        (str(spans), str(calls)),
    )
    return {
        call: Result(bool(failed), bool(refused), sorted(map(int, outputs.split(","))))
        for call, failed, refused, outputs in rows
    }
