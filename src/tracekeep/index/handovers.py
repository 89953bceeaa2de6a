"""What only a parent's and a child's Records tell together."""

from collections.abc import Callable, Mapping

import apsw
from msgspec.structs import replace

from tracekeep.model.facts import Header, Usage
from tracekeep.runtimes.reader import usage_beyond

# Gives a Session's running total other tokens, which may be too few.
Recount = Callable[[int, Usage, bool], None]


def name_children(db: apsw.Connection, headers: Mapping[str, Header]) -> None:
    """Pair each call that names no subagent with the one that has its clue and began next."""
    for key, header in headers.items():
        if not header.open_launches:
            continue
        children = sorted(
            (child.own_time or child.first_time or 0, child_key, child.launch_clue)
            for child_key, child in headers.items()
            if child.delegated_from and child.delegated_from.key == key
        )
        found: dict[int, str | None] = {item_id: None for _, item_id, _ in header.open_launches}
        for began, child_key, clue in children:
            calls = [
                (at > began, abs(began - at), item_id)
                for wanted, item_id, at in header.open_launches
                if wanted == clue and found[item_id] is None
            ]
            if calls:
                found[min(calls)[2]] = child_key
        db.executemany(
            "UPDATE _items SET other_session = ?2 WHERE item_id = ?1 AND other_session IS NOT ?2",
            found.items(),
        )


def share_folder(
    db: apsw.Connection, session_id: int, header: Header, headers: Mapping[str, Header]
) -> None:
    """Give it the folder of the nearest ancestor that names one."""
    if header.working_directory or not header.shares_folder:
        return
    for _ in headers:  # Links may form a circle.
        parent = header.delegated_from or header.forked_from
        if header.working_directory or parent is None or parent.key not in headers:
            break
        header = headers[parent.key]
    change = "UPDATE _sessions SET working_directory = ? WHERE session_id = ?"
    db.execute(change, (header.working_directory, session_id))


def count_own_share(
    session_id: int, header: Header, headers: Mapping[str, Header], recount: Recount
) -> None:
    """Take its parent's tokens out of a running total that began with them."""
    if not (header.continues_totals and header.forked_from and "" in header.totals):
        return
    total, parent = header.totals[""], headers.get(header.forked_from.key)
    if parent is None or "" not in parent.totals:
        recount(session_id, total, False)
        return
    # A parent that was resumed since has a larger total than it handed over.
    went_on = (parent.last_time or 0) > (header.first_time or 0)
    handed_over = _uncached(parent.totals[""])
    if parent.last_response and parent.last_response[0] > (header.first_time or 0):
        handed_over = usage_beyond(handed_over, _uncached(parent.last_response[1]))
    share = usage_beyond(_uncached(total), handed_over)
    recount(session_id, replace(share, input=share.input + _cached(share)), went_on)


def _cached(usage: Usage) -> int:
    return (usage.cached or 0) + (usage.cache_write or 0)


def _uncached(usage: Usage) -> Usage:
    """With counts that do not overlap, no difference has more cached input than input."""
    return replace(usage, input=usage.input - _cached(usage))
