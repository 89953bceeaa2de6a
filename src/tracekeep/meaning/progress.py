"""How far the vectors are behind the index."""

import apsw

from tracekeep.index.schema import VERSION
from tracekeep.index.title_search import TITLE
from tracekeep.model.ids import FIRST_LEDGER_SESSION

# The lock of the one process that embeds.
EMBEDDER = "embedder.lock"


def index_state(index: apsw.Connection) -> str:
    state = index.execute(
        "SELECT store_id, begun, finished, readers, sequence, leaf_hash"
        " FROM main._progress, main._ledger_progress"
    ).get
    return ascii((VERSION, state))


def session_stamps(index: apsw.Connection, salt: int) -> dict[int, str]:
    """For every Session, the latest first, a hash that changes when its text may have."""
    from xxhash import xxh3_64_hexdigest

    store_id = index.execute("SELECT store_id FROM main._progress").get
    rows = index.execute(
        f"""SELECT session_id, items, {TITLE}, iif(session_id < {FIRST_LEDGER_SESSION},
            (SELECT total(revision) || ' ' || total(reader) FROM main._sources
                WHERE session_id = s.session_id),
            (SELECT total(digest) FROM main._items WHERE session_id = s.session_id))
        FROM main._sessions AS s ORDER BY last_active_at DESC"""
    )
    return {
        row[0]: xxh3_64_hexdigest(ascii((store_id, VERSION, row)).encode(), salt) for row in rows
    }


def embedded_share(index: apsw.Connection, store: apsw.Connection) -> float:
    """From 0 to 1, by Items."""
    if store.execute("SELECT index_state FROM header").get == index_state(index):
        return 1.0
    done = store.execute("SELECT total(items) FROM sessions").get
    total = index.execute("SELECT total(items) FROM main._sessions").get
    return float(min(done / total, 1)) if total else 1.0
