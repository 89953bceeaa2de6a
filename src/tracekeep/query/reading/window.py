"""One page of a Session. Its size and its cost do not depend on the Session's length."""

from typing import Any

import msgspec
from msgspec import Struct

from tracekeep.errors import NotFoundError
from tracekeep.index.relations import OWN
from tracekeep.index.schema import OUTPUT_REACH, STRAY_OUTPUT
from tracekeep.model import roles
from tracekeep.model.ids import STRIDE, id_range
from tracekeep.model.text import BYTES_A_TOKEN, estimated_tokens
from tracekeep.query.connection import IndexReader
from tracekeep.query.reading.order import sections_in_order
from tracekeep.query.reading.transcript import (
    ITEM_COLUMNS,
    Item,
    Transcript,
    item_from_row,
    read_loops,
)
from tracekeep.query.sessions import Session, select_sessions, session_with_id

ROWS = 50
_ROWS_BEFORE_TARGET = 5
# In characters: of a message, and of anything that is folded.
_LONGEST_MESSAGE, _LONGEST_FOLDED = 12_000, 3_000
_LONGEST_ARGUMENTS = 16_000


class Window(Struct):
    """The page's Items, without model calls. An Item that lacks some text has `tokens_cut`."""

    transcript: Transcript
    # The ids of its first and last row, and whether the Session has more on that side.
    first: int = 0
    last: int = 0
    earlier: bool = False
    later: bool = False
    # Whether it is a subagent's first page, which passes over what was copied from its parent.
    skips_inherited: bool = False


def read_window(
    db: IndexReader,
    session: Session,
    *,
    after: int | None = None,
    before: int | None = None,
    around: int | None = None,
    loop: int | None = None,
    end: bool = False,
) -> Window:
    """The first rows, or those after, before or around an Item. A row is a call with its outputs.

    A subagent's first rows are its own. An output that went well is not read, unless it is
    the Item asked for.
    """
    low, high = id_range(session.session_id)
    around = around if loop is None else _first_item_of_loop(db, session, loop)
    before = high + 1 if end else before
    start = _first_own_item(db, session) if session.delegated_from else low

    def rows(start: int, stop: int, order: str = "", limit: int = ROWS) -> list[int]:
        query = f"""SELECT item_id FROM _items WHERE item_id BETWEEN ? AND ?
            AND call_item_id IS NULL ORDER BY item_id {order} LIMIT ?"""
        return sorted(
            row for (row,) in db.execute(query, (max(start, low), min(stop, high), limit))
        )

    if before is not None:
        chosen = rows(low, before - 1, "DESC") or rows(low, high)
    elif around is not None:
        query = "SELECT coalesce(call_item_id, item_id) FROM _items WHERE item_id = ?"
        if (row := db.execute(query, (around,)).get) is None or not low <= row <= high:
            raise NotFoundError(f"{session.short_id} has no Item {around}")
        if row not in (chosen := rows(start, high)):
            chosen = rows(rows(low, row, "DESC", _ROWS_BEFORE_TARGET)[0], high)
    else:
        chosen = rows(start if after is None else after + 1, high) or rows(low, high, "DESC")
    window = Window(Transcript(session, [], [], [], None))
    if chosen:
        first, last = window.first, window.last = chosen[0], chosen[-1]
        window.earlier = bool(rows(low, first - 1, "DESC", 1))
        window.later = bool(rows(last + 1, high, "", 1))
        window.skips_inherited = window.earlier and first == start
        where = f"""item_id IN (
            SELECT item_id FROM main._items
            WHERE item_id BETWEEN {first} AND {min(last + OUTPUT_REACH, high)}
                AND coalesce(call_item_id, item_id) BETWEEN {first} AND {last}
            UNION ALL SELECT item_id FROM main._items
            WHERE {STRAY_OUTPUT} AND +call_item_id BETWEEN {first} AND {last})"""
        _arrange(db, window.transcript, _read(db, window.transcript, where, around))
    return window


def _first_own_item(db: IndexReader, session: Session) -> int:
    low, high = id_range(session.session_id)
    query = f"""SELECT min(item_id) FROM main._items
        WHERE item_id BETWEEN ? AND ? AND inherited = {OWN} AND call_item_id IS NULL"""
    return db.execute(query, (low, high)).get or low


def _first_item_of_loop(db: IndexReader, session: Session, position: int) -> int:
    query = "SELECT min(item_id) FROM _items WHERE loop_id = ?"
    loop_id = session.session_id * STRIDE + position
    found: int | None = db.execute(query, (loop_id,)).get if position < STRIDE else None
    if found is None:
        raise NotFoundError(f"{session.short_id} has no Loop {position} with an Item")
    return found


def read_item(db: IndexReader, item_id: int) -> tuple[Session, Item]:
    """With all of its text."""
    for *row, block_id, start, size, _, _ in _select(db, f"item_id = {item_id:d}"):
        item = item_from_row(row)
        item.text = db.text(block_id, start, size)
        return session_with_id(db, item_id // STRIDE), item
    raise NotFoundError(f"there is no Item {item_id}")


def read_arguments(db: IndexReader, item_id: int) -> Any:
    """None unless it is a tool's call that has some."""
    query = """SELECT block_id, text_start, text_bytes, detail_bytes FROM _items
        WHERE item_id = ? AND role = ? AND detail_bytes"""
    place = db.execute(query, (item_id, roles.TOOL_CALL)).get
    return place and db.arguments(*place)


def _select(db: IndexReader, where: str) -> list[Any]:
    return db.execute(
        f"""SELECT {ITEM_COLUMNS.format("NULL")}, block_id, text_start, text_bytes, detail_bytes,
            duration_ms FROM _items WHERE {where} ORDER BY item_id"""
    ).fetchall()


def _read(db: IndexReader, transcript: Transcript, where: str, wanted: int | None) -> list[Item]:
    items = []
    for *row, block_id, start, size, detail_size, duration in _select(db, where):
        items.append(item := item_from_row(row))
        if duration is not None:
            transcript.durations[item.item_id] = duration
        if item.call_item_id and size and not item.failed and item.item_id != wanted:
            item.tokens_cut = size // BYTES_A_TOKEN + 1
            continue
        # It is masked whole and only then cut, so that no cut leaves half a secret.
        text = item.text = db.text(block_id, start, size)
        spoken = item.role in roles.CONVERSATION or item.is_input
        if text and len(text) > (longest := _LONGEST_MESSAGE if spoken else _LONGEST_FOLDED):
            item.text, item.tokens_cut = text[:longest] + "…", estimated_tokens(text[longest:]) or 1
        if item.role == roles.TOOL_CALL and 0 < (detail_size or 0) <= _LONGEST_ARGUMENTS:
            transcript.arguments[item.item_id] = db.arguments(block_id, start, size, detail_size)
    return items


def _arrange(db: IndexReader, transcript: Transcript, items: list[Item]) -> None:
    ids = [item.loop_id for item in items if item.loop_id is not None]
    loops = {loop.loop_id: loop for _, loop in read_loops(db, (min(ids), max(ids)))} if ids else {}
    transcript.sections = sections_in_order(items, loops)
    if named := list({item.other_session for item in items} - {None}):
        among = "runtime = ? AND native_id IN (SELECT value FROM json_each(?))"
        found = select_sessions(
            db, among, transcript.session.runtime, msgspec.json.encode(named).decode()
        )
        transcript.subagents = [Transcript(each, [], [], [], None) for each in found]
