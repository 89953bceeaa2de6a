"""Applying batches of rows to the index. The caller holds the transaction."""

from bisect import bisect
from collections.abc import Sequence
from typing import Any

import apsw

from tracekeep.database import insert_rows
from tracekeep.evidence.store import Evidence
from tracekeep.evidence.tombstones import forgotten_history
from tracekeep.index import lineage
from tracekeep.index.openings import Openings
from tracekeep.index.pricing.stored import KEEP_RATES, StoredCosts
from tracekeep.index.projects import Projects
from tracekeep.index.relations import OWN
from tracekeep.index.rows import LOOP_COLUMNS, Batch, Row, SessionRow, SourceRow
from tracekeep.index.search_writer import SearchWriter
from tracekeep.index.side_facts import SideFacts
from tracekeep.index.summaries import Summaries
from tracekeep.index.title_search import TitleSearch
from tracekeep.model.ids import id_range, native_id_of
from tracekeep.pricing.prices import StoredRates


def _upsert(db: apsw.Connection, table: str, columns: tuple[str, ...], rows: Sequence[Row]) -> None:
    updates = ", ".join(f"{name} = excluded.{name}" for name in columns[1:])
    then = f"ON CONFLICT ({columns[0]}) DO UPDATE SET {updates}"
    insert_rows(db, f"INSERT INTO {table} ({', '.join(columns)})", rows, then=then)


_FACTS = """INSERT INTO _session_facts VALUES (?1, ?2, ?3, ?4, ?5, ?6,
    coalesce((SELECT max(position) + 1 FROM _session_facts WHERE session_id = ?1), 0))"""
_HAS_ROWS = "SELECT " + " OR ".join(
    f"EXISTS (SELECT 1 FROM {table} WHERE session_id = ?1)"
    for table in ("_sessions", "_items", "_loops", "_model_calls", "_history", "_session_facts")
)
_CLEAR_ODDITIES = """DELETE FROM _oddities
WHERE record_id IN (SELECT record_id FROM _records WHERE source_id = ?)"""
_ADD_RECORD_TO_ITEMS = """
UPDATE _items SET witnesses = concat(witnesses, ',', ?4)
WHERE item_id BETWEEN ?1 AND ?2 AND step = coalesce(?3, step)
    AND NOT instr(concat(',', record_id, witnesses, ','), concat(',', ?4, ','))
"""


class IndexWriter:
    def __init__(
        self, db: apsw.Connection, evidence: Evidence, for_questions: bool = True, threads: int = 1
    ) -> None:
        self.db, self.evidence, self._for_questions = db, evidence, for_questions
        self.items_added = 0
        # The keys of the Sessions that have a copy of forgotten history, by id.
        self.forgotten_copies: dict[int, str] = {}
        self._search = SearchWriter(db, threads)
        self._summaries = Summaries(db)
        self._costs = StoredCosts(db, evidence.path.parent)
        self._side_facts = SideFacts(db)
        self._openings = Openings(db)
        self._titles = TitleSearch(db)
        self._projects = Projects(db)
        self._unlinked: set[int] = set()
        self._renamed: set[str] = set()

    def current_rates(self) -> list[StoredRates]:
        """The rates that the index keeps. A change of prices first prices all calls anew."""
        return self._costs.update()

    def apply(self, batch: Batch) -> None:
        write = self.db.executemany
        for session_id in batch.cleared_sessions:
            self.clear_session(session_id)
        self.clear_sources(batch.cleared_sources)
        self._make_way(batch)
        insert_rows(self.db, "INSERT INTO _records", batch.records)
        write("REPLACE INTO _oddities VALUES (?, ?, ?)", batch.oddities)
        write("DELETE FROM _loops WHERE loop_id = ?", zip(batch.dropped_loops))
        _upsert(self.db, "_loops", LOOP_COLUMNS, batch.loops)
        insert_rows(self.db, "INSERT INTO _items", batch.items, rest=f",{OWN},1")
        write("INSERT INTO _blocks VALUES (?, ?)", [(b.block_id, b.data) for b in batch.blocks])
        self._search.remove([a.row_id for a in batch.amendments if "block_id" in a.values])
        if self._for_questions:
            self._search.add(batch)
        for table, by_call in (("_edits", batch.edits), ("_commits", batch.commits)):
            write(f"DELETE FROM {table} WHERE item_id = ?", zip(by_call))
            rows = [row for rows in by_call.values() for row in rows]
            insert_rows(self.db, f"INSERT INTO {table}", rows)
        # A later sample replaces an earlier one. If that was inherited, lineage says so again.
        calls = self._costs.at_own_prices(batch.model_calls)
        insert_rows(self.db, "REPLACE INTO _model_calls", calls, rest=f",{OWN}")
        write(KEEP_RATES, batch.rates)
        self._summaries.touch(items=batch.first_changed_items, calls=batch.first_changed_calls)
        self._amend(batch)
        insert_rows(self.db, "INSERT INTO _history", batch.history)
        insert_rows(self.db, "INSERT OR IGNORE INTO _family_keys", batch.family_keys)
        _upsert(self.db, "_sessions", SessionRow._fields, batch.sessions)
        write(_FACTS, batch.session_facts)
        insert_rows(self.db, "REPLACE INTO _states", batch.states)
        imports = "_imports (session_id, imported_through, retells)"
        write(f"REPLACE INTO {imports} VALUES (?, ?, ?)", batch.imports)
        self._side_facts.add(batch)
        self.add_sources(batch.sources)
        self._unlinked.update(row.session_id for row in batch.sessions)
        self._renamed.update(row.native_id for row in batch.sessions if row.key != row.native_id)
        self.items_added += len(batch.items)

    def _make_way(self, batch: Batch) -> None:
        """Remove what has changed of the Sessions that were read again."""
        write = self.db.executemany
        for session_id in batch.reread_sessions:
            self._clear_description(session_id)
        write(_CLEAR_ODDITIES, zip(batch.reread_sources))
        write(
            "DELETE FROM _records WHERE source_id = ? AND source_position >= ?", batch.cut_sources
        )
        for stretch in batch.stale:
            self._clear(*stretch)
        write("UPDATE _items SET record_id = ? WHERE item_id BETWEEN ? AND ?", batch.citations)

    def add_sources(self, rows: list[SourceRow]) -> None:
        insert_rows(self.db, "REPLACE INTO _sources", rows)

    def _amend(self, batch: Batch) -> None:
        db = self.db
        for change in batch.amendments:
            settings = ", ".join(f"{name} = ?" for name in change.values)
            update = f"UPDATE _{change.table} SET {settings} WHERE rowid = ?"
            db.execute(update, (*change.values.values(), change.row_id))
        db.executemany(_ADD_RECORD_TO_ITEMS, batch.witnesses)
        for session_id, ranges in batch.abandoned:
            self._abandon(session_id, ranges)

    def _abandon(self, session_id: int, ranges: list[tuple[int, int]]) -> None:
        # A step is abandoned if an odd number of the ranges' edges lie at or before it.
        edges = sorted(edge for first, last in ranges for edge in (first, last + 1))
        on_path: Any = lambda step: bisect(edges, step) % 2 == 0  # noqa: E731
        self.db.create_scalar_function("on_path", on_path)
        for table in ("_items", "_loops"):
            self.db.execute(
                f"UPDATE {table} SET active = NOT active"
                " WHERE rowid BETWEEN ? AND ? AND active != on_path(step)",
                id_range(session_id),
            )

    def clear_session(self, session_id: int) -> None:
        db, ids = self.db, id_range(session_id)
        if not db.execute(_HAS_ROWS, (session_id,)).get:
            return
        for table in ("_items", "_loops", "_model_calls"):
            self._clear(table, *ids)
        self._clear_description(session_id)
        deleted = db.execute(
            "DELETE FROM _sessions WHERE session_id = ? RETURNING key", (session_id,)
        )
        self._renamed.update(native_id_of(key) for (key,) in deleted)

    def _clear(self, table: str, *ids: int) -> None:
        """Remove the rows from one id to another, and all that belongs to them."""
        db = self.db
        if table == "_model_calls":
            self._summaries.touch(items=(), calls=ids[:1])
        elif table == "_items":
            items = "FROM _items WHERE item_id BETWEEN ? AND ?"
            answered = db.execute(f"SELECT min(call_item_id) {items}", ids).get
            self._summaries.touch(items=(ids[0], answered or ids[0]), calls=())
            with_text = db.execute(f"SELECT item_id {items} AND text_bytes", ids)
            self._search.remove([item_id for (item_id,) in with_text])
            db.execute("DELETE FROM _blocks WHERE block_id BETWEEN ? AND ?", ids)
            for of_calls in ("_edits", "_commits"):
                db.execute(f"DELETE FROM {of_calls} WHERE item_id BETWEEN ? AND ?", ids)
        db.execute(f"DELETE FROM {table} WHERE rowid BETWEEN ? AND ?", ids)

    def _clear_description(self, session_id: int) -> None:
        self._unlinked |= lineage.relatives(self.db, session_id)
        for table in (
            "_states",
            "_history",
            "_family_keys",
            "_session_facts",
            "_subjects",
            "_imports",
        ):
            self.db.execute(f"DELETE FROM {table} WHERE session_id = ?", (session_id,))

    def clear_sources(self, source_ids: list[int]) -> None:
        self._side_facts.withdraw(source_ids)
        for statement in (
            _CLEAR_ODDITIES,
            "DELETE FROM _records WHERE source_id = ?",
            "DELETE FROM _sources WHERE source_id = ?",
        ):
            self.db.executemany(statement, zip(source_ids))

    def settle(self) -> None:
        """Bring what spans Sessions up to date. Call it before each commit."""
        self._search.flush()
        self._unlinked |= self._side_facts.update(self._unlinked)
        was_forgotten = forgotten_history(self.evidence)
        self.forgotten_copies |= lineage.link(
            self.db, self._unlinked, was_forgotten, self._costs.recount
        )
        self._openings.update()
        self._titles.update()
        self._projects.update()
        # An id with a scope is shown whole only if another Session has the same id in another.
        self.db.executemany(
            "UPDATE _sessions AS own SET native_id = iif((SELECT count(*) FROM _sessions"
            " WHERE key BETWEEN ?1 || '@' AND ?1 || 'A' AND runtime = own.runtime) > 1, key, ?1)"
            " WHERE key > ?1 || '@' AND key < ?1 || 'A'",
            zip(self._renamed),
        )
        if self._for_questions:
            self._summaries.update()
        self._unlinked.clear()
        self._renamed.clear()
