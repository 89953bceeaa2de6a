"""Applying batches of rows to the index. The caller holds the transaction."""

from bisect import bisect
from collections.abc import Iterable

import apsw

from tracekeep.evidence.store import Evidence
from tracekeep.index import lineage
from tracekeep.index.batch import ITEM_COLUMNS, LOOP_COLUMNS, Batch, Row
from tracekeep.index.prices import Prices, price_table
from tracekeep.model.ids import id_range


def _insert(table: str, columns: Iterable[str]) -> str:
    names = list(columns)
    return f"INSERT INTO {table} ({', '.join(names)}) VALUES ({', '.join('?' * len(names))})"


def _upsert(table: str, columns: Iterable[str]) -> str:
    names = list(columns)
    updates = ", ".join(f"{name} = excluded.{name}" for name in names[1:])
    return f"{_insert(table, names)} ON CONFLICT ({names[0]}) DO UPDATE SET {updates}"


_CALL_COLUMNS = (
    "call_id session_id loop_id step record_id occurred_at model input output cached cache_write "
    "cache_write_1h reasoning cost_usd"
)
_SESSION_COLUMNS = (
    "session_id runtime key native_id identity_record_id rule name working_directory opening "
    "created_at last_active_at loops items forked_key forked_record_id forked_rule "
    "forked_heuristic delegated_key delegated_record_id delegated_rule delegated_heuristic"
)
_ITEMS = _insert("_items", ITEM_COLUMNS)
_LOOPS = _upsert("_loops", LOOP_COLUMNS)
_CALLS = _upsert("_model_calls", _CALL_COLUMNS.split())
_SESSIONS = _upsert("_sessions", _SESSION_COLUMNS.split())
_SEARCH = "INSERT INTO item_search (rowid, text) VALUES (?, ?)"
_WITNESS = """
UPDATE _items SET witnesses = concat(witnesses, ',', ?4)
WHERE item_id BETWEEN ?1 AND ?2 AND step = coalesce(?3, step)
    AND NOT instr(concat(',', record_id, witnesses, ','), concat(',', ?4, ','))
"""
_COST = "cost(occurred_at, model, input, output, cached, cache_write, cache_write_1h)"


class IndexWriter:
    def __init__(self, db: apsw.Connection, evidence: Evidence) -> None:
        self.db, self.evidence = db, evidence
        self.items_added = 0
        self._unlinked: set[int] = set()
        self._renamed: set[str] = set()
        outdated = db.execute("SELECT price_table FROM _progress").get != price_table()
        if outdated:
            db.execute("DELETE FROM _prices")
        self._prices = Prices(db)
        if outdated:
            db.create_scalar_function("cost", self._prices.cost)  # type: ignore[arg-type]
            db.execute(f"UPDATE _model_calls SET cost_usd = {_COST}")
            db.execute("UPDATE _progress SET price_table = ?", (price_table(),))

    def apply(self, batch: Batch) -> None:
        run = self.db.executemany
        for session_id in batch.cleared_sessions:
            self.clear_session(session_id)
        self.clear_sources(batch.cleared_sources)
        run("INSERT INTO _records VALUES (?, ?, ?, ?, ?, ?, ?)", batch.records)
        run("INSERT INTO _oddities VALUES (?, ?, ?)", batch.oddities)
        run("DELETE FROM _loops WHERE loop_id = ?", zip(batch.dropped_loops))
        run(_LOOPS, batch.loops)
        run(_ITEMS, batch.items)
        run("INSERT INTO _texts VALUES (?, ?)", batch.texts)
        run("INSERT INTO _details VALUES (?, ?)", batch.details)
        run(_SEARCH, batch.search)
        cost = self._prices.cost
        run(_CALLS, [(*row, cost(*row[5:12])) for row in batch.model_calls])
        self._amend(batch)
        run("INSERT INTO _marks VALUES (?, ?)", batch.marks)
        run("INSERT OR IGNORE INTO _kin VALUES (?, ?)", batch.kin)
        run(_SESSIONS, batch.sessions)
        run("INSERT OR REPLACE INTO _states VALUES (?, ?, ?)", batch.states)
        self.add_sources(batch.sources)
        self._unlinked.update(row[0] for row in batch.sessions)
        self._renamed.update(row[3] for row in batch.sessions if row[2] != row[3])
        self.items_added += len(batch.items)

    def add_sources(self, rows: list[Row]) -> None:
        self.db.executemany(f"INSERT OR REPLACE INTO _sources VALUES ({', '.join('?' * 10)})", rows)

    def _amend(self, batch: Batch) -> None:
        db = self.db
        for table, row_id, values in batch.amendments:
            settings = ", ".join(f"{name} = ?" for name in values)
            db.execute(
                f"UPDATE _{table} SET {settings} WHERE rowid = ?", (*values.values(), row_id)
            )
        for item_id, kept, words in batch.new_texts:
            db.execute("DELETE FROM item_search WHERE rowid = ?", (item_id,))
            db.execute("INSERT OR REPLACE INTO _texts VALUES (?, ?)", (item_id, kept))
            db.execute(_SEARCH, (item_id, words))
        db.executemany(_WITNESS, batch.witnesses)
        for session_id, ranges in batch.abandoned:
            self._abandon(session_id, ranges)

    def _abandon(self, session_id: int, ranges: list[tuple[int, int]]) -> None:
        # A step is abandoned if an odd number of the ranges' edges lie at or before it.
        edges = sorted(edge for first, last in ranges for edge in (first, last + 1))
        self.db.create_scalar_function("on_path", lambda step: bisect(edges, step) % 2 == 0)
        for table in ("_items", "_loops"):
            self.db.execute(
                f"UPDATE {table} SET active = NOT active"
                " WHERE rowid BETWEEN ? AND ? AND active != on_path(step)",
                id_range(session_id),
            )

    def clear_session(self, session_id: int) -> None:
        db, ids = self.db, id_range(session_id)
        present = db.execute(
            "SELECT EXISTS (SELECT 1 FROM _sessions WHERE session_id = ?1)"
            " OR EXISTS (SELECT 1 FROM _items WHERE session_id = ?1)"
            " OR EXISTS (SELECT 1 FROM _loops WHERE session_id = ?1)"
            " OR EXISTS (SELECT 1 FROM _model_calls WHERE session_id = ?1)"
            " OR EXISTS (SELECT 1 FROM _marks WHERE session_id = ?1)",
            (session_id,),
        ).get
        if not present:
            return
        self._unlinked |= lineage.relatives(db, session_id)
        with_text = db.execute("SELECT item_id FROM _texts WHERE item_id BETWEEN ? AND ?", ids)
        db.executemany("DELETE FROM item_search WHERE rowid = ?", with_text)
        for table in ("_items", "_texts", "_details", "_loops", "_model_calls"):
            db.execute(f"DELETE FROM {table} WHERE rowid BETWEEN ? AND ?", ids)
        for table in ("_states", "_marks", "_kin"):
            db.execute(f"DELETE FROM {table} WHERE session_id = ?", (session_id,))
        for (key,) in db.execute(
            "DELETE FROM _sessions WHERE session_id = ? RETURNING key", (session_id,)
        ):
            self._renamed.add(key.partition("@")[0])

    def clear_sources(self, source_ids: list[int]) -> None:
        records = "FROM _records WHERE source_id = ?"
        for statement in (
            f"DELETE FROM _oddities WHERE record_id IN (SELECT record_id {records})",
            f"DELETE {records}",
            "DELETE FROM _sources WHERE source_id = ?",
        ):
            self.db.executemany(statement, zip(source_ids))

    def settle(self) -> None:
        """Bring what spans Sessions up to date. Call it before each commit."""
        archive = self.evidence.db
        any_forgotten = archive.execute("SELECT EXISTS (SELECT 1 FROM forgotten_marks)").get

        def was_forgotten(mark: str) -> bool:
            return bool(
                archive.execute("SELECT 1 FROM forgotten_marks WHERE mark = ?", (mark,)).get
            )

        lineage.link(self.db, self._unlinked, was_forgotten if any_forgotten else None)
        # A scoped id is shown whole only where strangers share its first part.
        self.db.executemany(
            "UPDATE _sessions AS own SET native_id = iif((SELECT count(*) FROM _sessions"
            " WHERE key BETWEEN ?1 || '@' AND ?1 || 'A' AND runtime = own.runtime) > 1, key, ?1)"
            " WHERE key > ?1 || '@' AND key < ?1 || 'A'",
            zip(self._renamed),
        )
        self._prices.save()
        self._unlinked.clear()
        self._renamed.clear()
