"""When agents were at work, in local days."""

from collections.abc import Iterable, Iterator
from datetime import date
from typing import Any, NamedTuple

import apsw

from tracekeep.model import roles
from tracekeep.model.ids import FIRST_LEDGER_SESSION, STRIDE
from tracekeep.query.conditions import Conditions

# A longer silence inside a Loop is taken for a wait, as for a person's approval.
_IDLE_MS = 15 * 60_000
# Items are read in slots of time. Midnight is between two of them in every time zone.
_SLOT_MS = 5 * 60_000
# Every step of a cycle is its agent's work, also one that only observes or reports an error.
_FIRST_CYCLE_LOOP = FIRST_LEDGER_SESSION * STRIDE


class Stretch(NamedTuple):
    """Of one Loop, within one day. Its times are None where the runtime records none."""

    loop_id: int
    start: int | None
    end: int | None


def day_of(at: int | None) -> str | None:
    return None if at is None else date.fromtimestamp(at // 1000).isoformat()


def stretches(db: apsw.Connection, items: Conditions) -> Iterator[Stretch]:
    """Each Loop's, in order of time. `items` are conditions on the rows `i` of `main._items`."""
    rows: Iterable[Any] = db.execute(
        f"""SELECT loop_id, min(occurred_at), max(occurred_at) FROM main._items AS i
        WHERE {items} AND +loop_id NOT NULL
            AND (role NOT IN {roles.RUNTIME} OR +loop_id >= {_FIRST_CYCLE_LOOP})
        GROUP BY +loop_id, occurred_at / {_SLOT_MS} ORDER BY 1, 2 NULLS LAST""",
        items.bindings,
    )
    last_loop, last_end = None, 0
    for loop_id, start, end in rows:
        if loop_id == last_loop and start is None:
            continue
        if loop_id == last_loop and start - last_end <= _IDLE_MS:
            while (edge := (last_end // _SLOT_MS + 1) * _SLOT_MS) <= start:
                yield Stretch(loop_id, last_end, edge)
                last_end = edge
            yield Stretch(loop_id, last_end, end)
        else:
            yield Stretch(loop_id, start, end)
        last_loop, last_end = loop_id, end


def active_ms(worked: Iterable[Stretch]) -> int:
    """Time in which several Loops ran counts once."""
    total = reached = 0
    for start, end in sorted((each.start, each.end) for each in worked if each.start and each.end):
        total += max(end - max(start, reached), 0)
        reached = max(reached, end)
    return total
